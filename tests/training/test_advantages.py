"""What a batch teaches: each reward's push, and what reward functions are given."""

import copy
import random
from types import SimpleNamespace

import pytest
import torch
import transformers
import trl

import rltasks
from rltasks.training.advantages import weigh
from tests.support.scripted import batch_of, build
from tests.support.tiny import replay, tiny_model
from tests.support.toy_tasks import Sums
from tests.support.toy_tokenizers import TEMPLATES, smol

RIGHT, WRONG, UNTAGGED = "<answer>{}</answer>", "<answer>0</answer>", "no idea"
ONE_RIGHT, FORMAT_ONLY = [RIGHT, WRONG, WRONG, WRONG], [WRONG, WRONG, WRONG, UNTAGGED]


@pytest.mark.parametrize("kind", ["env", "ours", "trl"])
def test_format_pushes_as_hard_as_its_weight_says(tiny_model_path, tmp_path, kind):
    trainer = build(kind, tiny_model_path, rltasks.make(Sums), tmp_path, rows=16)
    groups = [*ONE_RIGHT, *FORMAT_ONLY, RIGHT, RIGHT, RIGHT, "{}", WRONG, UNTAGGED, UNTAGGED, UNTAGGED]
    expected = [1.5, -0.5, -0.5, -0.5, *[0.1, 0.1, 0.1, -0.3] * 2, 0.3, -0.1, -0.1, -0.1]
    assert batch_of(trainer, groups)["advantages"].tolist() == pytest.approx(expected, abs=0.003)
    assert list(trainer._logs["advantages"]) == pytest.approx(expected, abs=0.003)
    assert trainer.state.log_history[0]["rewards/format/mean"] == pytest.approx(0.2 * 11 / 16)


@pytest.mark.parametrize("kind", ["env", "trl"])
@pytest.mark.parametrize(
    "options",
    [{"multi_objective_aggregation": "normalize_then_sum"}, {"scale_rewards": "batch"}, {"scale_rewards": "none"}],
    ids=str,
)
def test_weights_hold_under_other_ways_to_normalise(tiny_model_path, tmp_path, kind, options):
    trainer = build(kind, tiny_model_path, rltasks.make(Sums), tmp_path, rows=12, **options)
    right, format_only, flat = batch_of(trainer, ONE_RIGHT + FORMAT_ONLY + [WRONG] * 4)["advantages"].view(3, 4)
    assert float(format_only[3] / right[0]) == pytest.approx(-0.2, abs=0.003)
    assert kind == "trl" or not flat.any()


@pytest.mark.parametrize("aggregation", ["sum_then_normalize", "normalize_then_sum"])
@pytest.mark.parametrize("scale", ["group", "batch"])
def test_shaping_alone_never_outgrows_its_weight(aggregation, scale):
    rng = random.Random(0)
    for _ in range(50):
        weight, size = rng.choice([0.01, 0.2, 0.5]), rng.choice([2, 4, 8])
        functions = rltasks.make(Sums, rewards={"format": weight}).reward_funcs()
        rewards = torch.tensor([[1.0, weight * rng.choice([0, 1])] for _ in range(size)])
        normalised = (rewards.sum(1) - rewards.sum(1).mean()) / (rewards.sum(1).std() + 1e-4)
        args = SimpleNamespace(num_generations=size, multi_objective_aggregation=aggregation, scale_rewards=scale)
        weighed = weigh(normalised, rewards, functions, torch.ones(2), args)
        assert weighed.tolist() == pytest.approx((weight * normalised).tolist(), abs=0.02 * weight)


def test_rounding_residues_are_not_trained_on(tmp_path):
    seen = []

    class Watched(rltasks.GRPOTrainer):
        def _generate_and_score_completions(self, inputs):
            batch = super()._generate_and_score_completions(inputs)
            seen.extend(batch["advantages"].tolist())
            return batch

    replay(Watched, tmp_path, tiny_model(), max_steps=6, multi_objective_aggregation="normalize_then_sum")
    assert all(value == 0 or abs(value) > 1e-3 for value in seen)
    assert seen.count(0) >= len(seen) / 2


def test_length_and_repetition_judge_each_of_the_models_turns(tiny_model_path, tmp_path):
    env = rltasks.make(Sums, max_turns=3, rewards=["length", "repetition"])
    trainer = build("env", tiny_model_path, env, tmp_path, rows=4, max_completion_length=32)
    batch_of(trainer, [WRONG, WRONG, WRONG, " a" * 31 + "..."])
    assert list(trainer._logs["rewards"]["length"]) == pytest.approx([0, 0, 0, -0.2])
    assert list(trainer._logs["rewards"]["repetition"]) == pytest.approx([0, 0, 0, -0.2], abs=0.02)


class Polite:
    async def __call__(self, completions, **_):
        return [float("please" in completion[-1]["content"]) for completion in completions]


def test_extra_rewards_get_messages_and_their_weights(tiny_model_path, tmp_path):
    seen = []

    def spy(prompts, completions, **_):
        seen.extend(zip(prompts, completions, strict=True))
        return [0.0] * len(prompts)

    env = rltasks.make(Sums, max_turns=2, prefill="<think>", rewards={Polite(): 0.5})
    extra = [trl.rewards.think_format_reward, spy]
    trainer = build("env", tiny_model_path, env, tmp_path, rows=4, extra=extra, reward_weights=[0.25, 1])
    batch_of(trainer, ["a</think>please", "b"])
    assert list(trainer._logs["rewards"]["think_format_reward"]) == [1, 0, 1, 0]
    assert list(trainer._logs["rewards"]["Polite"]) == [0.5, 0, 0.5, 0]
    assert trainer.state.log_history[0]["reward"] == pytest.approx(0.375)
    prompt, completion = seen[1]
    assert [message["role"] for message in prompt + completion] == ["user", "assistant"] * 2
    assert completion[0]["content"] == "<think>b"


@pytest.mark.parametrize("templated", [True, False])
def test_a_reward_model_reads_the_conversation_under_its_own_template(tiny_model_path, tmp_path, templated):
    judge = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_model_path, num_labels=1)
    tokenizer, read = copy.deepcopy(smol()), []
    tokenizer.chat_template = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}" if templated else None
    judge.save_pretrained(tmp_path / "judge")
    tokenizer.save_pretrained(tmp_path / "judge")
    trainer = build("env", tiny_model_path, rltasks.make(Sums), tmp_path, rows=4, extra=[str(tmp_path / "judge")])
    embedding = trainer.reward_funcs[-1].get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, inputs: read.extend(tokenizer.batch_decode(inputs[0])))
    batch_of(trainer, [WRONG])
    assert read[0].endswith(("[assistant]" if templated else "\n\nAssistant: ") + WRONG)


@pytest.mark.parametrize("inside", [True, False])
def test_an_infinite_reward_stops_the_run(tiny_model_path, tmp_path, inside):
    def endless(completions, **_):
        return [-float("inf")] + [0.0] * (len(completions) - 1)

    env = rltasks.make(Sums, rewards=[endless] if inside else None)
    trainer = build("trl" if inside else "env", tiny_model_path, env, tmp_path, extra=[] if inside else [endless])
    with pytest.raises(rltasks.TaskError, match="`endless` returned an infinite reward"):
        batch_of(trainer, [WRONG])


@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize("opened", [True, False])
def test_unfinished_reasoning_is_not_paid_where_trl_strips_its_tags(tmp_path, as_text, opened):
    tokenizer = copy.deepcopy(smol())
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    tokenizer.chat_template = TEMPLATES["qwen3_thinking_2507" if opened else "qwen2_5"]
    model = tiny_model(vocab_size=len(tokenizer), hidden_size=16, eos_token_id=tokenizer.eos_token_id)
    trainer = build("trl", model, rltasks.make(Sums), tmp_path, rows=4, tokenizer=tokenizer, as_text=as_text)
    start = "" if opened else "<think>"
    batch_of(trainer, [start + "\\boxed{{}} but...", start + "hm</think>\\boxed{{}}"])
    assert list(trainer._logs["rewards"]["correctness"]) == [0, 1, 0, 1]


def test_own_tasks_are_logged_under_their_own_source():
    env, logged = rltasks.mix([Sums, "chain_sum"]), set()
    rows = [sample.row()["problem"] for sample in env.samples(4)]
    env.reward_funcs()[0](completions=["1"] * 4, problem=rows, log_metric=lambda name, _: logged.add(name))
    assert {name for name in logged if name.startswith("source")} == {"source_accuracy/custom", "source_accuracy/gym"}
