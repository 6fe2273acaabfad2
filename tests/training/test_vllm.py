"""Training and evaluation on a real vLLM. These run wherever it imports, which includes its CPU build."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from importlib.util import find_spec

import psutil
import pytest
import torch
import yaml
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import rltasks
from tests.support import cpu_kernel
from tests.support.tiny import SMOL, tiny_model
from tests.support.trainers import ENVIRONMENT, kill_at, lines

pytestmark = pytest.mark.skipif(not find_spec("vllm"), reason="needs vLLM")

GPU = torch.cuda.is_available()
EAGER = {
    **ENVIRONMENT,
    "TORCH_COMPILE_DISABLE": "1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
STOPS = ["e", "a"]
RECIPE = {"tasks": ["tests.support.training_tasks:Lucky"], "stop": STOPS, "max_completion_length": 6, "eval_size": 4}
RECIPE |= {"rewards": ["tests.support.training_tasks:coin"], "curriculum": "adaptive", "max_turns": 2}
RECIPE |= {"num_generations": 4, "learning_rate": 1e-3, "logging_steps": 1, "use_peft": True, "bf16": False}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A random model of the smallest shape that vLLM's kernels take."""
    folder, tokenizer = tmp_path_factory.mktemp("model"), AutoTokenizer.from_pretrained(SMOL)
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "eos_token_id": 2}
    sizes = {"hidden_size": 128, "intermediate_size": 128, "head_dim": 64, "num_attention_heads": 2}
    tiny_model(**tokens, **sizes, initializer_range=0.05, max_position_embeddings=512).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = f"serve {model} --host 127.0.0.1 --port {port} --logprobs-mode processed_logprobs --enforce-eager"
    words += " --enable-lora --max-lora-rank 16 --max-loras 6 --max-model-len 256 --gpu-memory-utilization 0.15"
    variables = {**EAGER, "VLLM_SERVER_DEV_MODE": "1", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
    url, log = f"http://127.0.0.1:{port}", tmp_path_factory.mktemp("server") / "log.txt"
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", *words.split()]
    with log.open("w") as output, psutil.Popen(command, env=variables, stdout=output, stderr=output) as process:
        try:
            while not answers(url):
                assert process.poll() is None, log.read_text()[-4000:]
                time.sleep(1)
            yield url
        finally:
            for one in [*process.children(recursive=True), process] if process.poll() is None else []:
                one.kill()


def answers(url):
    with suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=5):
        return True


def command_for(folder, command, keys, *words):
    (folder / "recipe.yaml").write_text(yaml.safe_dump({**RECIPE, **keys}))
    program = ["-m", "rltasks"] if GPU else [cpu_kernel.__file__]
    return [sys.executable, *program, command, folder / "recipe.yaml", *words]


def run(*given):
    """Each engine gets a process of its own, since vLLM doesn't give its memory back."""
    done = subprocess.run(command_for(*given), env=EAGER, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]


def train(folder, steps, **keys):
    """Run a recipe, and check that it trained on the tokens that vLLM sampled and stopped at the stop strings."""
    run(folder, "train", {"max_steps": steps, "save_steps": steps, "output_dir": str(folder / "run"), **keys})
    state = json.loads((folder / f"run/checkpoint-{steps}/trainer_state.json").read_text())
    history = [entry for entry in state["log_history"] if "grad_norm" in entry]
    assert history[0]["grad_norm"] > 0 and history[0]["sampling/sampling_logp_difference/mean"] < 0.05
    assert not any(set(line["completion"]) & set(STOPS) for line in lines(folder / "run/samples.jsonl"))
    assert [line["step"] for line in lines(folder / "run/evals.jsonl")] == [0, steps]


COLOCATED = {"use_vllm": True, "vllm_max_model_length": 256, "vllm_gpu_memory_utilization": 0.15}


def test_colocated_with_replay(model, tmp_path):
    train(tmp_path, 4, model_name_or_path=model, replay=1, **COLOCATED)


@pytest.mark.skipif(not GPU, reason="vLLM's CPU build returns no candidates")
def test_colocated_with_top_k_evaluates_greedily(model, tmp_path):
    train(tmp_path, 1, model_name_or_path=model, top_k=5, **COLOCATED)


def test_a_server_takes_a_held_out_set_of_more_than_1024(model, server, tmp_path):
    keys = {"use_vllm": True, "vllm_mode": "server", "vllm_server_base_url": server, "eval_size": 1030}
    train(tmp_path, 2, model_name_or_path=model, **keys)
    assert lines(tmp_path / "run/evals.jsonl")[0]["n"] == 1030


def test_an_asynchronous_run_that_is_killed_resumes_on_the_same_server(model, server, tmp_path):
    keys = {"asynchronous": True, "vllm_server_base_url": server, "max_concurrent_rollouts": 16, "bf16": GPU}
    keys |= {"model_name_or_path": model, "output_dir": str(tmp_path / "run")}
    command = command_for(tmp_path, "train", keys | {"max_steps": 6, "save_steps": 2})
    assert kill_at(tmp_path / "run/checkpoint-2", command, EAGER) == []
    train(tmp_path, 6, resume_from_checkpoint=str(tmp_path / "run/checkpoint-2"), **keys)


def test_evaluating_an_adapter_in_process(model, tmp_path):
    adapter = LoraConfig(target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    get_peft_model(AutoModelForCausalLM.from_pretrained(model), adapter).save_pretrained(tmp_path / "adapter")
    options = f"--model {tmp_path}/adapter --backend vllm --gpu-memory-utilization 0.15 --output {tmp_path}/out"
    run(tmp_path, "eval", {}, *options.split())
    records = lines(tmp_path / "out/samples.jsonl")
    assert len(records) == 4 and not any(set(record["completion"]) & set(STOPS) for record in records)
    assert any(not record["truncated"] for record in records)


def test_a_parameter_that_the_server_rejects_stops_an_evaluation(model, server):
    with pytest.raises(rltasks.ConfigError, match="rejects the parameter `top_k`"):
        rltasks.evaluate("chain_sum", model, base_url=f"{server}/v1", max_completion_length=4, extra_body={"top_k": -5})
