"""Where a reply ends: stop strings, the next turn, EOS ids and the model's context."""

import copy
import json
import random

import pytest
import torch
import transformers
import trl

import rltasks
from rltasks.chat.template import Template
from rltasks.engine.generation import generate_completions
from rltasks.rewards.grader import RETRY_WRONG
from tests.support.scripted import batch_of, build
from tests.support.tiny import config, tiny_model
from tests.support.toy_tasks import Sums
from tests.support.toy_tokenizers import TEXT_TEMPLATES, ids, smol, spelled_out, under

RUNS_ON = [" <answer>{}</answer>\n\nUser: And 1 + 1?\n\nAssistant: <answer>2</answer>..."]
RUNS_ON += [" <answer>2</answer>\nUser: Again?\n\nAssistant: <answer>{}</answer>..."]


def base_tokenizer():
    tokenizer = copy.deepcopy(smol())
    tokenizer.chat_template = None
    return tokenizer


def small_model(kind="llama", **options):
    sizes = {"vocab_size": len(smol()), "hidden_size": 16, "eos_token_id": 2, "pad_token_id": 2}
    if kind == "gpt2":
        settings = transformers.GPT2Config(n_layer=1, n_head=2, bos_token_id=2, **sizes, **options)
        return transformers.GPT2LMHeadModel(settings)
    return tiny_model(kind, **sizes, **options)


@pytest.mark.parametrize("kind", ["env", "trl"])
def test_a_base_model_is_graded_on_its_own_turn(tmp_path, kind):
    options = {"tokenizer": base_tokenizer(), "as_text": True, "mask_truncated_completions": kind == "env"}
    trainer = build(kind, small_model(), rltasks.make(Sums), tmp_path, rows=4, **options)
    batch = batch_of(trainer, RUNS_ON)
    assert batch["advantages"].tolist() == pytest.approx([0.866, -0.866] * 2, abs=0.001)
    assert list(trainer._logs["rewards"]["format"]) == pytest.approx([0.2] * 4)
    if kind == "env":
        trained = batch["completion_ids"][1][(batch["completion_mask"] * batch["tool_mask"])[1].bool()]
        assert smol().decode(trained) == " <answer>2</answer>\nUser:"
        assert trainer.state.log_history[0]["completions/clipped_ratio"] == 0


def test_a_stored_row_knows_where_its_turn_ends():
    env = rltasks.make(Sums, rewards=[lambda completions, **_: ["User" in text for text in completions]])
    rows = env.dataset(1, tokenizer=base_tokenizer())[[0, 0]]
    replies = [reply.replace("{}", rows["answer"][0]) for reply in RUNS_ON]
    assert [reward(completions=replies, **rows) for reward in env.reward_funcs()] == [[1, 0], [0, 0]]


def test_feedback_continues_the_turn_that_the_model_opened(tmp_path):
    trainer = build("env", small_model(), rltasks.make(Sums, max_turns=2), tmp_path, 4, base_tokenizer())
    transcript = smol().decode(batch_of(trainer, RUNS_ON[1:])["completion_ids"][0], skip_special_tokens=True)
    assert transcript == f" <answer>2</answer>\nUser: {RETRY_WRONG}\n\nAssistant: <answer>2</answer>\nUser:"


@pytest.mark.parametrize(("stop", "paid"), [("</answer>", 1.2), ("\nQ:", 1.2), ("<answer>", 0)])
def test_a_stop_string_that_closes_the_answer_is_kept(stop, paid):
    env = rltasks.make(Sums, stop=stop)
    env.reset(seed=0)
    answer = env.step("?").answer
    env.reset(seed=0)
    assert env.step(f"<answer>{answer}</answer>\nQ: <answer>0</answer>").reward == pytest.approx(paid)


@pytest.mark.parametrize("stop", [[""], [3], {"\\nUser": None}, ["a"] * 65])
def test_bad_stop_strings_are_refused(stop):
    with pytest.raises(rltasks.ConfigError, match="`stop` must list"):
        rltasks.make(Sums, stop=stop)


@pytest.mark.parametrize("name", [name for name in TEXT_TEMPLATES if not name.endswith("_training")][::3])
def test_a_turn_that_a_chat_model_invents_is_cut_off(name):
    template = Template(under(name))
    closing = template.after_reply([], generation_prompt=False)
    invented = template.after_reply([{"role": "user", "content": "Is it 5?"}]).removeprefix(closing)
    reply = template.finish(template.tokenize(f"It is 4.\n{invented}Yes"), 1000)
    assert reply.text.strip() == "It is 4."


def test_the_quick_check_stops_where_the_full_one_cuts():
    rng = random.Random(0)
    pieces = ["a", " b", "\n", "User", ":", " ", "é", "日本", "</answer>", ">", "<|im_start|>"]
    for _ in range(200):
        stops = ["".join(rng.choices(pieces, k=rng.randint(1, 2))) for _ in range(2)]
        template, text = Template(smol(), stop=stops), "".join(rng.choices(pieces, k=30))
        tokens = rng.choice([ids, spelled_out])(smol(), text)
        ends = (count for count in range(1, len(tokens)) if template.has_stopped(tokens[:count]))
        assert next(ends, len(tokens)) == len(template.finish(tokens, 1000).tokens)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_generation_stops_early_in_training_and_evaluation(tmp_path, kind):
    model, steps = small_model(kind).eval(), []
    model.get_input_embeddings().register_forward_hook(lambda *_: steps.append(1))
    env = rltasks.make(Sums, stop=[*"aeiou:"])
    build("env", model, env, tmp_path, rows=4, tokenizer=smol(), max_completion_length=200).train()
    result = rltasks.evaluate(env, model, tokenizer=smol(), size=4, k=2, max_completion_length=200)
    assert len(steps) < 40
    assert not any(record.truncated or set(record.completion) & set("aeiou") for record in result.records)


def test_evaluation_obeys_the_eos_ids_of_the_generation_config():
    model, env = small_model(), rltasks.make(Sums)
    (problem,) = env.held_out(1, smol())
    greedy = transformers.GenerationConfig(max_new_tokens=3)
    (tokens,) = generate_completions(model, Template(smol()).encode([problem.prompt]), greedy)
    model.generation_config.eos_token_id = [2, tokens[0]]
    (record,) = rltasks.evaluate(env, model, tokenizer=smol(), size=1, max_completion_length=8).records
    assert (record.completion_tokens, record.truncated) == (1, False)


class SometimesLong(Sums):
    def generate(self, rng, level):
        problem = super().generate(rng, 0)
        problem.question = "So " * rng.choice([0, 0, 30, 300]) + problem.question
        return problem


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
@pytest.mark.parametrize("turns", [1, 6, None])
def test_nothing_passes_the_models_context(tmp_path, kind, turns):
    model, env = small_model(kind, max_position_embeddings=160), rltasks.make(SometimesLong, max_turns=turns or 1)
    args = config(tmp_path, max_steps=1, max_completion_length=8, num_generations=2)
    if turns:
        trainer = rltasks.GRPOTrainer(model, env=env, args=args, processing_class=smol(), eval_size=8)
    else:
        own = rltasks.CurriculumCallback(env, args)
        trainer = trl.GRPOTrainer(model, own.reward_funcs, args, own.dataset, processing_class=smol(), callbacks=[own])
    batch = batch_of(trainer, ["0"])
    assert (batch["prompt_mask"].sum(1) + batch["completion_mask"].sum(1)).max() <= 160
    assert trainer.state.log_history[bool(turns)]["skipped/too_long"] > 0
    if turns:
        evaluation = json.loads((tmp_path / "evals.jsonl").read_text().splitlines()[0])
        assert (evaluation["n"], evaluation["failed"], evaluation["truncated"] > 0) == (8, 0, turns > 1)


@pytest.mark.parametrize(("kind", "limit"), [("env", None), ("ours", None), ("env", 2048)])
def test_a_completion_limit_that_cannot_work_is_refused(tmp_path, kind, limit):
    with pytest.raises(rltasks.ConfigError, match="max_completion_length"):
        build(kind, small_model(), rltasks.make(Sums), tmp_path, tokenizer=smol(), max_completion_length=limit)


def test_template_arguments_that_disagree_are_refused(tmp_path):
    env = rltasks.make(Sums, chat_template_kwargs={"enable_thinking": False})
    args = config(tmp_path, chat_template_kwargs={"enable_thinking": True})
    with pytest.raises(rltasks.ConfigError, match="enable_thinking=False .* enable_thinking=True"):
        rltasks.GRPOTrainer(small_model(), env=env, args=args, processing_class=smol())
    with pytest.raises(rltasks.ConfigError, match="Set it in one place"):
        rltasks.CurriculumCallback(env, args, smol())


@pytest.mark.slow
def test_few_shot_distilgpt2_stops_and_is_graded_on_its_own_turn():
    env = rltasks.make(Sums(top=5), levels=0, few_shot=3)
    torch.manual_seed(0)
    records = rltasks.evaluate(env, "distilbert/distilgpt2", size=3, max_completion_length=48).records
    assert not any(record.truncated or "User:" in record.completion for record in records)
    assert all(f"<answer>{record.extracted}</answer>" == record.completion.strip() for record in records)
