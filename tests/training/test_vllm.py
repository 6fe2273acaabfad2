"""Training and evaluation on a real vLLM. These run wherever it imports, which includes its CPU build."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.tiny import SMOL
from tests.support.trainers import lines

pytestmark = pytest.mark.skipif(not find_spec("vllm"), reason="needs vLLM")

TASK = ["--tasks", "[chain_sum]", "--stop", '["e", "a"]', "--max_completion_length", "48"]


def run(*words):
    """Each engine gets a process of its own, since vLLM doesn't give its memory back."""
    done = subprocess.run([sys.executable, "-m", "rltasks", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]


def test_training_stops_at_a_stop_string(tmp_path):
    options = "--max_steps 1 --eval_size 4 --num_generations 4 --per_device_train_batch_size 4 --max_turns 2 --use_peft"
    options += " --use_vllm --vllm_mode colocate --vllm_max_model_length 256 --vllm_gpu_memory_utilization 0.15"
    run("train", *TASK, *options.split(), "--output_dir", tmp_path)
    assert not any(set(line["completion"]) & set("ea") for line in lines(tmp_path / "samples.jsonl"))
    assert lines(tmp_path / "steps.jsonl")[0]["mean_length"] < 48
    assert [line["n"] for line in lines(tmp_path / "evals.jsonl")] == [4, 4]


def test_evaluation_stops_at_a_stop_string(tmp_path):
    (tmp_path / "recipe.yaml").write_text("tasks: [chain_sum]\nstop: [e, a]\nmax_completion_length: 48\n")
    options = f"--model {SMOL} --backend vllm --size 4"
    run("eval", tmp_path / "recipe.yaml", *options.split(), "--output", tmp_path / "out")
    records = lines(tmp_path / "out/samples.jsonl")
    assert len(records) == 4 and not any(set(record["completion"]) & set("ea") for record in records)
    assert any(not record["truncated"] for record in records)
