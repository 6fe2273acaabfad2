"""`rltasks.AsyncGRPOTrainer`, with TRL's real rollout process and update, against a server on loopback."""

import json
import random
import subprocess
import sys
import time
import zlib
from collections import Counter

import pytest
import trl
import yaml
from peft import LoraConfig

import rltasks
from rltasks.chat.template import load_tokenizer
from rltasks.cli import main
from rltasks.recipe import Recipe
from tests.support import cpu_kernel
from tests.support.trainers import ENVIRONMENT, kill_at, lines
from tests.support.training_tasks import Lucky
from tests.support.vllm_stand_in import vllm_server

SMALL = {"num_generations": 4, "max_completion_length": 3, "max_concurrent_rollouts": 12, "token_budget": 256}
SMALL |= {"use_cpu": True, "bf16": False, "report_to": "none", "disable_tqdm": True, "learning_rate": 0.01}


@pytest.fixture
def server(tiny_model_path, monkeypatch):
    cpu_kernel.install(monkeypatch.setattr)
    with vllm_server(tiny_model_path) as server:
        yield server


def build(server, folder, env, reward_funcs=None, **options):
    args = trl.AsyncGRPOConfig(str(folder), vllm_server_base_url=server.url, **{**SMALL, "max_steps": 4, **options})
    adapter = LoraConfig(target_modules="all-linear", task_type="CAUSAL_LM")
    return rltasks.AsyncGRPOTrainer(server.path, reward_funcs, args, peft_config=adapter, env=env, eval_size=6)


def test_late_results_reach_their_own_problems_and_the_run_has_its_files(server, tmp_path):
    class Parity(rltasks.Task):  # a local class, which TRL's own trainer couldn't send to its rollout process
        levels = 2

        def generate(self, rng, level):
            return rltasks.Problem(f"Talk of {rng.randrange(10**9)}.")

        def score(self, answer, problem):
            return float(not problem.level and zlib.crc32((problem.question + answer).encode()) % 2)

    scored = []

    async def spy(question, episode, completions, **_):
        scored.append((question[0], episode, completions))
        return [None] * len(question)

    server.before_answering = lambda body: time.sleep(random.Random(str(body["prompt"])).random() / 4)
    env = rltasks.make(Parity, curriculum="adaptive", max_turns=2, stop=["e"], answer_format="plain", extractor=str)
    trainer = build(server, tmp_path, env, spy, eval_strategy="steps", eval_steps=3, weight_sync_steps=2)
    trainer.train()
    for question, episodes, completions in scored:
        assert all(question in trainer.processing_class.decode(one.prompt_ids) for one in episodes)
        assert not any("e" in message["content"] for own in completions for message in own[::2])
    assert {len(one.replies) for _, episodes, _ in scored for one in episodes} == {1, 2}
    groups = [group for line in lines(tmp_path / "steps.jsonl") for group in line["groups"]]
    assert {level for _, level, right, _ in groups if right} == {0} and any(level for _, level, _, _ in groups)
    assert [(line["step"], line["n"]) for line in lines(tmp_path / "evals.jsonl")] == [(0, 6), (3, 6), (4, 6)]
    # Step 3 falls between two of TRL's syncs, so its weights were sent for the evaluation.
    served = [body["model"] for body in server.seen if not body["temperature"]]
    assert list(dict.fromkeys(served)) == ["trl-policy-v1", "trl-policy-v3", "trl-policy-v4"]
    steps = [entry for entry in trainer.state.log_history if "grad_norm" in entry]
    assert all(entry["grad_norm"] > 0 for entry in steps)
    assert steps[0]["sampling/sampling_logp_difference/max"] < 1e-4  # the trainer scores the tokens that were sampled
    logged = {key for entry in trainer.state.log_history for key in entry}
    assert logged >= {"accuracy/Parity", "level/Parity", "groups_with_signal", "rewards/format/mean", "eval_accuracy"}
    assert trainer.evaluate()["eval_accuracy"] == lines(tmp_path / "evals.jsonl")[-1]["accuracy"]


def test_a_shaping_reward_pushes_only_as_hard_as_its_weight(server, tmp_path):
    def first(completions, **_):
        return [float(at == 0) for at in range(len(completions))]

    trainer = build(server, tmp_path, rltasks.make(Lucky, levels=2, rewards={first: 0.1}), max_steps=1)
    advantages, step = [], trainer.training_step
    trainer.training_step = lambda *given: advantages.extend(given[1]["advantages"].flatten().tolist()) or step(*given)
    trainer.train()
    assert max(advantages) == pytest.approx(0.1 * 3**0.5, abs=1e-4)


def test_a_failure_of_ours_ends_the_run_with_its_own_error(server, tmp_path):
    def broken(completions, **_):
        return [float("inf")] * len(completions)

    with pytest.raises(rltasks.TaskError, match="`broken` returned an infinite reward"):
        build(server, tmp_path, rltasks.make(Lucky), broken).train()


def test_a_killed_run_resumes_and_loses_no_row(server, tmp_path):
    (tmp_path / "rows.jsonl").write_text("".join(f'{{"question": "Row {n}?", "answer": "{n}"}}\n' for n in range(400)))
    recipe = {**SMALL, "model_name_or_path": server.path, "vllm_server_base_url": server.url, "asynchronous": True}
    recipe |= {"tasks": [{"name": f"hf:{tmp_path}/rows.jsonl", "use": "train"}], "curriculum": "threshold"}
    recipe |= {"rewards": ["tests.support.training_tasks:coin"], "eval_tasks": ["tests.support.training_tasks:Lucky"]}
    recipe |= {"max_steps": 8, "save_steps": 2, "eval_size": 2, "use_peft": True, "output_dir": str(tmp_path / "run")}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    command = [sys.executable, cpu_kernel.__file__, "train", tmp_path / "recipe.yaml"]
    checkpoint = tmp_path / "run/checkpoint-2"
    assert kill_at(checkpoint, command) == []
    saved = json.loads((checkpoint / "curriculum.json").read_text())
    untrained = [json.loads(problem)["question"] for own in saved["batches"].values() for problem, _, _ in own]
    order = [one.problem.question for one in Recipe.read(tmp_path / "recipe.yaml").environment().stream().draw(400, 0)]
    trained = set(order[: saved["cursors"][0][2]]) - set(untrained)
    assert trained and untrained
    server.seen.clear()
    server.loaded += {"trl-policy-v4", "trl-policy-v5"} - set(server.loaded)  # as if the kill had come a little later
    done = subprocess.run([*command, "--resume_from_checkpoint", checkpoint], env=ENVIRONMENT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-4000:]
    tokenizer = load_tokenizer(server.path)
    texts = [tokenizer.decode(body["prompt"]) for body in server.seen if body["temperature"]]
    played = Counter(question for text in texts for question in order if question in text)
    assert trained.isdisjoint(played) and max(played.values()) == 4
    assert set(played) >= set(untrained) or set(played) <= set(untrained)  # no new row comes before them
    assert [line["step"] for line in lines(tmp_path / "run/evals.jsonl")] == [0, 8]
    assert (tmp_path / "run/report.html").exists() and (tmp_path / "run/adapter_model.safetensors").exists()


def test_what_it_cannot_do_is_refused(tiny_model_path, tmp_path):
    args = trl.AsyncGRPOConfig(str(tmp_path), **SMALL)
    for env, config, words in [
        (rltasks.make(Lucky, replay=1), args, "Set `replay` to 0"),
        (rltasks.make(Lucky), args, "Set `max_steps`"),
        (rltasks.make(Lucky), trl.GRPOConfig(str(tmp_path), use_cpu=True, bf16=False), "trl.AsyncGRPOConfig"),
    ]:
        with pytest.raises(rltasks.ConfigError, match=words):
            rltasks.AsyncGRPOTrainer(tiny_model_path, env=env, args=config)


def test_the_shipped_recipe_trains_a_tiny_model(server, tmp_path):
    words = "--max_steps 1 --eval_size 2 --max_completion_length 3 --token_budget 512 --max_concurrent_rollouts 8"
    words += f" --use_peft --bf16 false --rewards [tests.support.training_tasks:coin] --output_dir {tmp_path}"
    server.context = 512
    places = ["--model_name_or_path", server.path, "--vllm_server_base_url", server.url]
    assert main(["train", "asynchronous", *words.split(), *places]) == 0
    assert [line["step"] for line in lines(tmp_path / "evals.jsonl")] == [0, 1]


def test_two_ranks_train_for_an_epoch(server, tmp_path):
    (tmp_path / "rows.jsonl").write_text("".join(f'{{"question": "Row {n}?", "answer": "{n}"}}\n' for n in range(40)))
    recipe = {**SMALL, "model_name_or_path": server.path, "vllm_server_base_url": server.url, "asynchronous": True}
    recipe |= {"tasks": [f"hf:{tmp_path}/rows.jsonl"], "rewards": ["tests.support.training_tasks:coin"]}
    recipe |= {"num_train_epochs": 1, "use_peft": True, "eval_steps": 2, "output_dir": str(tmp_path / "run")}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe | {"token_budget": 128}))
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command = [sys.executable, *torchrun, cpu_kernel.__file__, "train", tmp_path / "recipe.yaml"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    rows, steps = (
        len(Recipe.read(tmp_path / "recipe.yaml").environment().dataset()),
        lines(tmp_path / "run/steps.jsonl"),
    )
    assert sum(len(line["groups"]) for line in steps) >= rows
    evaluated = [line["step"] for line in lines(tmp_path / "run/evals.jsonl")]
    assert evaluated[0] == 0 and steps[-1]["step"] <= evaluated[-1] < rows
