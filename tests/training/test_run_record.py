"""What a run keeps: weights that moved, a folder of its own, no secrets, and a true account of each resume."""

import json
import resource
import shutil
import signal
import subprocess
import sys

import peft
import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file

import rltasks
from rltasks.cli import main
from rltasks.evaluation.report.runs import read_run
from rltasks.training import environment_run
from rltasks.utils.redacting import without_secrets
from tests.support.tiny import config, replay, tiny_model
from tests.support.trainers import lines, small_recipe
from tests.support.training_tasks import Lucky

SECRET = "hf_notARealToken0123456789"


def moved(model, before):
    pairs = [(now, before[name]) for name, now in model.named_parameters() if now.requires_grad and "embed" not in name]
    return sum(int((now != old).sum()) for now, old in pairs) / sum(now.numel() for now, _ in pairs)


@pytest.mark.parametrize("bf16", [False, True])
def test_small_updates_reach_a_model_loaded_in_bfloat16(tmp_path, bf16):
    model = tiny_model().to(torch.bfloat16)
    before = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    replay(rltasks.GRPOTrainer, tmp_path, model, optim="adamw_torch", learning_rate=1e-6, bf16=bf16)
    assert moved(model, before) > 0.9


def test_small_updates_reach_a_qlora_adapter(tmp_path):
    pytest.importorskip("bitsandbytes")
    tiny_model(hidden_size=64, intermediate_size=64).save_pretrained(tmp_path / "base")
    quantised = transformers.BitsAndBytesConfig(load_in_4bit=True)
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base", quantization_config=quantised)
    model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False))
    before = {name: weight.detach().to(torch.bfloat16) for name, weight in model.named_parameters()}
    replay(rltasks.GRPOTrainer, tmp_path, model, optim="adamw_torch", learning_rate=1e-5, bf16=True)
    assert moved(model, before) > 0.9


@pytest.mark.parametrize("beta", [0, 0.1])
def test_an_adapter_loaded_with_pefts_defaults_trains(tmp_path, beta):
    lora = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    peft.get_peft_model(tiny_model(), lora).save_pretrained(tmp_path / "adapter")
    model = peft.PeftModel.from_pretrained(tiny_model(), tmp_path / "adapter")
    before = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    replay(rltasks.GRPOTrainer, tmp_path, model, beta=beta)
    assert moved(model, before) > 0.9
    assert {"default" in name for name, weight in model.named_parameters() if weight.requires_grad} == {True}


def test_a_frozen_model_is_refused(tmp_path):
    with pytest.raises(rltasks.ConfigError, match="requires_grad"):
        replay(rltasks.GRPOTrainer, tmp_path, tiny_model().requires_grad_(False))


@pytest.fixture
def train(tiny_model_path, tmp_path, monkeypatch):
    """`rltasks train` on a small recipe, in a fresh working folder. It returns the exit status."""
    monkeypatch.chdir(tmp_path)
    keys = small_recipe(tiny_model_path, max_steps=2, max_completion_length=2, per_device_train_batch_size=8)
    keys |= {"learning_rate": 0.01, "lr_scheduler_type": "constant", "logging_steps": 1, "save_steps": 1}
    (tmp_path / "small.yaml").write_text(yaml.safe_dump({**keys, "gradient_checkpointing": False}))
    return lambda words="": main(["train", "small.yaml", *words.split()])


HOLDER = """
import contextlib, pathlib, sys, filelock
pathlib.Path("runs/small").mkdir(parents=True, exist_ok=True)
with filelock.FileLock("runs/small/_lock"):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_folder_in_use_is_left_to_its_run(train, tiny_model_path, tmp_path, capsys):
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert train("--max_steps 1") == 0
        assert train("--output_dir runs/small") == train("--output_dir runs/small --resume_from_checkpoint") == 1
        with pytest.raises(rltasks.ConfigError, match="Another run is training"):
            rltasks.GRPOTrainer(tiny_model_path, env=rltasks.make(Lucky), args=config("runs/small")).train()
    assert capsys.readouterr().err.count("Another run is training in runs/small") == 2
    assert (tmp_path / "runs/small-2/model.safetensors").exists()
    assert not (tmp_path / "runs/small/recipe.yaml").exists()


class Keyed(Lucky):
    def __init__(self, api_key, url):
        pass


def test_no_secret_reaches_a_runs_files(train, tmp_path):
    task = {"name": f"{__name__}:Keyed", "config": {"api_key": SECRET, "url": f"http://me:{SECRET}@127.0.0.1/"}}
    keys = yaml.safe_load((tmp_path / "small.yaml").read_text())
    keys |= {"tasks": [task], "model_init_kwargs": {"token": SECRET}, "eval_size": 0, "max_steps": 1}
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(keys))
    assert train(f"--hub_token {SECRET}") == 0
    files = [path for path in (tmp_path / "runs").rglob("*") if path.is_file()]
    assert {"training_args.bin", "recipe.yaml", "report.html", "curriculum.json"} <= {path.name for path in files}
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []


def test_a_version_1_curriculum_that_holds_a_key_resumes_under_another(tmp_path):
    def stream(key):
        return rltasks.make(Keyed, {"api_key": key, "url": "here"}).stream()

    stream("old").save(tmp_path)
    saved = json.loads((tmp_path / "curriculum.json").read_text())
    saved["identity"]["task Keyed"] = '{"config": {"api_key": "old", "url": "here"}, "range": [0, 1, 2], "weight": 1.0}'
    (tmp_path / "curriculum.json").write_text(json.dumps({**saved, "draws": 7}))
    (resumed := stream("new")).load(tmp_path)
    assert resumed.draws == 7


def test_the_hub_token_is_still_used(tiny_model_path, tmp_path):
    trainer = rltasks.GRPOTrainer(tiny_model_path, env=rltasks.make(Lucky), args=config(tmp_path, hub_token=SECRET))
    assert trainer.args.hub_token == SECRET


def test_only_credentials_are_taken_for_secrets():
    plain = {"eos_token": "</s>", "max_tokens": 3, "secret": "word", "key": "id", "url": "http://127.0.0.1/a?page=2"}
    secrets = dict.fromkeys(["token", "HF_TOKEN", "apiKey", "X-Api-Key", "Authorization", "client_secret"], SECRET)
    assert without_secrets([{**plain, "nested": secrets}]) == [{**plain, "nested": {}}]


def test_each_changed_key_of_a_resume_takes_effect_or_is_refused(train, tiny_model_path, tmp_path, capsys):
    run = tmp_path / "runs/small"
    assert train() == 0
    weights, steps = (run / "model.safetensors").read_bytes(), (run / "steps.jsonl").read_text()
    assert train("--resume_from_checkpoint") == 0
    assert ((run / "model.safetensors").read_bytes(), (run / "steps.jsonl").read_text()) == (weights, steps)

    shutil.copytree(tiny_model_path, tmp_path / "other")
    refused = {
        "--max_steps 1": "would end at step 1",
        "--model_name_or_path other": "model_name_or_path",
        "--optim sgd": "optim",
        "--use_peft": "use_peft",
        "--seed 5": "seed",
    }
    for words, cause in refused.items():
        assert train(f"--resume_from_checkpoint true {words}") == 1
        assert cause in capsys.readouterr().err
    assert [path.name for path in run.glob("recipe*")] == ["recipe.yaml"]

    changed = "--max_steps 6 --learning_rate 1e-5 --adam_beta2 0.9 --weight_decay 0.1 --save_steps 2 --eval_steps 4"
    assert train(f"--resume_from_checkpoint true {changed} --logging_steps 2") == 0
    history = json.loads((run / "checkpoint-6/trainer_state.json").read_text())["log_history"]
    logged = [(line["step"], line["learning_rate"]) for line in history if "loss" in line]
    assert logged == [(1, 0.01), (2, 0.01), (4, 1e-5), (6, 1e-5)]
    group = torch.load(run / "checkpoint-6/optimizer.pt")["param_groups"][0]
    assert (group["betas"][1], group["weight_decay"]) == (0.9, 0.1)
    assert sorted(path.name[-1] for path in run.glob("checkpoint-*")) == ["1", "2", "4", "6"]
    assert [line["step"] for line in lines(run / "evals.jsonl")] == [0, 2, 4, 6]
    assert yaml.safe_load((run / "recipe-2.yaml").read_text())["learning_rate"] == 1e-5


def test_a_checkpoint_is_resumed_in_its_own_run(train, tmp_path, capsys):
    assert train("--max_steps 1 --eval_size 0") == train("--max_steps 1 --eval_size 0") == 0
    resume = "--eval_size 0 --resume_from_checkpoint runs/small/checkpoint-1"
    assert train(f"{resume} --output_dir runs/small-2") == 1
    assert "is not from it" in capsys.readouterr().err
    assert train(resume) == 0
    assert [path.parent.name for path in tmp_path.glob("runs/*/checkpoint-2")] == ["small"]


def test_the_configs_resume_from_checkpoint_is_obeyed(tiny_model_path, tmp_path):
    def steps_trained(folder, **options):
        args = config(folder, max_completion_length=2, save_strategy="steps", save_steps=1, **options)
        trainer = rltasks.GRPOTrainer(tiny_model_path, env=rltasks.make(Lucky), args=args, eval_size=0)
        trainer.train()
        return [line["step"] for line in lines(folder / "steps.jsonl")]

    assert steps_trained(tmp_path / "a", max_steps=1) == [1]
    assert steps_trained(tmp_path / "b", resume_from_checkpoint=str(tmp_path / "a/checkpoint-1")) == [2]


def test_the_table_and_the_report_describe_the_model_that_is_kept(train, tmp_path, capsys, monkeypatch):
    accuracies, summarise = iter([0.0, 0.25, 0.75, 0.5, 0.25]), environment_run.summarise
    monkeypatch.setattr(environment_run, "summarise", lambda rows: {**summarise(rows), "accuracy": next(accuracies)})
    assert train("--max_steps 4 --eval_steps 1 --save_steps 4 --load_best_model_at_end") == 0
    run, printed = tmp_path / "runs/small", capsys.readouterr().out
    kept, best = (load_file(folder / "model.safetensors") for folder in (run, run / "checkpoint-2"))
    assert all(torch.equal(kept[name], best[name]) for name in best)
    assert "the best one, from step 2" in printed and "75.0" in printed.partition("Held-out accuracy")[2]
    assert read_run(run)["last"][0]["accuracy"] == 0.75
    shutil.rmtree(run / "checkpoint-4")  # as `save_total_limit: 1` would have
    assert train("--max_steps 4 --resume_from_checkpoint") == 1
    assert "no checkpoint of its last step" in capsys.readouterr().err


@pytest.mark.parametrize("room", [1_000_000, 5_000_000], ids=["in the weights", "in the optimizer"])
def test_a_full_disk_is_named_and_the_run_can_go_on(train, tmp_path, capsys, room):
    assert train("--max_steps 1 --eval_size 0") == 0
    limit, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limit[1]))
    try:
        assert train("--eval_size 0 --resume_from_checkpoint") == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)
    error = capsys.readouterr().err
    assert "the disk is full" in error and "resume from runs/small/checkpoint-1" in error
    assert not (tmp_path / "runs/small/checkpoint-2").exists()
