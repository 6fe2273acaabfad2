import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import transformers

import rltasks
from rltasks.chat.template import Template
from rltasks.episodes.tokens import TokenPolicy
from rltasks.errors import ConfigError
from rltasks.evaluation import local
from rltasks.evaluation.runner import attempts_at, run_attempts
from rltasks.rollouts import play
from tests.support import SHARED_DATA
from tests.support.fake_endpoint import endpoint
from tests.support.tiny import SMOL
from tests.support.toy_tasks import Sums

GSM8K = SHARED_DATA / "gsm8k"
SHORT = {"size": 5, "max_completion_length": 6, "dtype": "float32"}


@pytest.fixture(scope="module")
def env():
    return rltasks.make(Sums())


@pytest.fixture(scope="module")
def tokenizer(tiny_model_path):
    return transformers.AutoTokenizer.from_pretrained(tiny_model_path)


def one_by_one(model, tokenizer, env):
    texts = []
    for sample in env.held_out(5):
        inputs = tokenizer.apply_chat_template(sample.prompt, add_generation_prompt=True, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=6, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        texts.append(tokenizer.decode(tokens, skip_special_tokens=True))
    return texts


def completions(result):
    return [record.completion for record in result.records]


def test_a_checkpoint_a_loaded_model_and_an_adapter_match_generate(env, tokenizer, tiny_model_path, tmp_path):
    from peft import LoraConfig, get_peft_model

    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model_path)
    expected = one_by_one(model, tokenizer, env)
    result = rltasks.evaluate(env, tiny_model_path, batch_size=2, **SHORT)
    assert completions(result) == completions(rltasks.evaluate(env, model, **SHORT)) == expected
    assert (result.summary["truncated"], result.summary["completion_tokens"]) == (1, 30)

    torch.manual_seed(0)
    adapted = get_peft_model(model, LoraConfig(target_modules="all-linear", init_lora_weights=False)).eval()
    adapted.save_pretrained(tmp_path)
    assert completions(rltasks.evaluate(env, tmp_path, **SHORT)) == one_by_one(adapted, tokenizer, env) != expected


def test_sampling_is_seeded_and_leaves_the_callers_generator_alone(env, tiny_model_path):
    state = torch.get_rng_state()
    first, again, other = (rltasks.evaluate(env, tiny_model_path, k=3, seed=seed, **SHORT) for seed in (0, 0, 1))
    assert completions(first) == completions(again) != completions(other)
    assert torch.equal(state, torch.get_rng_state())


def test_a_resumed_evaluation_draws_new_attempts_and_a_finished_one_loads_no_model(
    env, tiny_model_path, tmp_path, monkeypatch
):
    model = shutil.copytree(tiny_model_path, tmp_path / "model")
    options = {**SHORT, "size": 1, "k": 4, "batch_size": 2, "output": tmp_path / "out"}
    real, calls = local.generate_completions, []

    def interrupted(*args):
        calls.append(args)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*args)

    monkeypatch.setattr(local, "generate_completions", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rltasks.evaluate(env, model, **options)
    result = rltasks.evaluate(env, model, **options)
    assert (len(calls), len(set(completions(result)))) == (3, 4)

    monkeypatch.delattr(local.LocalModel, "backend")
    assert rltasks.evaluate(env, model, **options).records == result.records
    os.utime(model / "model.safetensors", (1, 1))
    with pytest.raises(ConfigError, match="`weights` was"):
        rltasks.evaluate(env, model, **options)


def test_a_prompt_that_cannot_fit_fails_alone(env, tokenizer):
    template, samples = Template(tokenizer), env.held_out(9, tokenizer)
    lengths = [len(tokens) for tokens in template.encode([sample.prompt for sample in samples])]
    policy = TokenPolicy(template, lambda prompts: ([[2]] * len(prompts), None), 4, context=sorted(lengths)[4] + 4)
    errors = {record.question: record.error for record in run_attempts(env, attempts_at(samples), policy)}
    assert [bool(errors[sample.problem.question]) for sample in samples] == [n > sorted(lengths)[4] for n in lengths]


def test_turns_give_the_model_the_tokens_that_training_does(tokenizer):
    env, template = rltasks.make(Sums(), max_turns=3, prefill="<answer>"), Template(tokenizer)
    samples, seen = env.held_out(4, tokenizer), []

    def generate(prompts):
        seen.append(sorted(prompts))
        return [[*template.tokenize("1</answer>"), *[2] * (len(prompt) % 2)] for prompt in prompts], None

    records = list(run_attempts(env, attempts_at(samples), TokenPolicy(template, generate, 20)))
    prompts = template.encode([sample.prompt for sample in samples])
    play(env.grader, template, [sample.problem for sample in samples], prompts, generate, 3, 20)
    assert seen[:3] == seen[3:]
    assert {(record.extracted, len(record.earlier)) for record in records} == {("1", 2)}


def test_an_endpoint_takes_a_prefill_as_text(tokenizer):
    env = rltasks.make(Sums(), prefill="<answer>")
    answers = {sample.prompt: sample.problem.answer for sample in env.held_out(3, tokenizer)}
    with endpoint(lambda prompt, *_: {"choices": [{"text": f"{answers[prompt]}</answer>"}]}) as server:
        with pytest.raises(ConfigError, match="--tokenizer"):
            rltasks.evaluate(env, "toy", base_url=server.url, size=3)
        assert rltasks.evaluate(env, "toy", base_url=server.url, size=3, tokenizer=tokenizer).summary["accuracy"] == 1
    assert {path for path, _, _ in server.seen} == {"/v1/completions"}


def test_a_folder_without_a_model(env, tmp_path):
    with pytest.raises(ConfigError, match="Could not load"):
        rltasks.evaluate(env, tmp_path, size=1)


@pytest.mark.slow
@pytest.mark.skipif(not GSM8K.exists(), reason="needs GSM8K in ../shared/data")
def test_smollm2_writes_the_same_here_and_behind_transformers_serve():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", SMOL, "--host", "127.0.0.1"]
    server = subprocess.Popen([*command, "--port", str(port), "--dtype", "float32"])
    try:
        env = rltasks.mix(["chain_sum", "leg_counting", f"hf:{GSM8K}"], answer_format="plain")
        options = {"size": 6, "max_completion_length": 16, "dtype": "float32"}
        here = rltasks.evaluate(env, SMOL, **options)
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(1)
        for route in ({}, {"tokenizer": SMOL}):
            served = rltasks.evaluate(env, SMOL, base_url=f"http://127.0.0.1:{port}/v1", **options, **route)
            assert completions(served) == completions(here)
            assert json.dumps(served.summary) == json.dumps(here.summary)
    finally:
        server.terminate()
        server.wait()
