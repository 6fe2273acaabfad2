"""Real processes: two ranks over gloo, and runs that are killed."""

import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
import yaml

from tests.support import ROOT
from tests.support.trainers import ENVIRONMENT, lines, small_recipe

SUPPORT = ROOT / "tests" / "support"


def launcher(processes):
    torchrun = f"-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node={processes}"
    return [sys.executable, *(torchrun.split() if processes > 1 else [])]


def run(command):
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-6000:]
    return done.stdout


def test_two_ranks_match_trls_gradient_balance_their_work_and_resume(tiny_model_path, tmp_path):
    run([*launcher(2), SUPPORT / "two_ranks.py", tmp_path, tiny_model_path])
    assert len(list(tmp_path.glob("passed-*"))) == 2


@pytest.mark.parametrize("processes", [1, 2])
def test_a_killed_script_resumes_onto_the_same_problems(tiny_model_path, tmp_path, processes):
    recipe = small_recipe(tiny_model_path, curriculum="adaptive", max_steps=30, save_steps=4, use_cpu=True)
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    command = [*launcher(processes), ROOT / "scripts/train_grpo.py", "--config", tmp_path / "recipe.yaml"]
    assert "before" in run([*command, "--output_dir", tmp_path / "whole"])
    command += ["--output_dir", tmp_path / "killed"]
    with psutil.Popen(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as victim:
        while not (tmp_path / "killed/checkpoint-8").exists():
            assert victim.poll() is None
            time.sleep(0.01)
        for process in [victim, *victim.children()]:
            process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "killed/report.html").exists()
    run([*command, "--resume_from_checkpoint"])
    for name, key in (("samples.jsonl", "question"), ("steps.jsonl", "groups"), ("evals.jsonl", "step")):
        whole, resumed = ([line[key] for line in lines(tmp_path / folder / name)] for folder in ("whole", "killed"))
        assert whole == resumed != []


@pytest.mark.parametrize("name", ["ddp", "fsdp2", "zero2", "zero3"])
def test_each_launch_config_trains_as_trl_does(tiny_model_path, tmp_path, name):
    """Two ranks, on CPUs if there is no GPU, and sharing one GPU over gloo if there is only one."""
    config = ROOT / "accelerate_configs" / f"{name}.yaml"
    if (kind := yaml.safe_load(config.read_text())["distributed_type"]) == "DEEPSPEED":
        pytest.importorskip("deepspeed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m accelerate.commands.launch --num_processes 2 --mixed_precision no --main_process_port {port}".split()
    run([sys.executable, *launch, "--config_file", config, SUPPORT / "sharded.py", tmp_path, tiny_model_path, kind])
    assert len(list(tmp_path.glob("passed-*"))) == 2
