"""Tokens and masks under every real chat template."""

import random

import pytest
from jinja2 import TemplateError

from rltasks import ChatEnvironment
from rltasks.chat.template import Template
from rltasks.errors import ConfigError
from tests.support.toy_tokenizers import TEMPLATES, TEXT_TEMPLATES, ids, spelled_out, under

PIECES = [
    "one",
    " two",
    "3.14",
    "\n",
    "\n\n",
    "  ",
    "é",
    "数学",
    "🙂",
    "{{ x }}",
    '"',
    "\\boxed{4}",
    "<answer>4</answer>",
]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 5))) + rng.choice(["x", "x ", "x\n"])


def conversation(rng):
    messages = [{"role": "system", "content": text(rng)}] * rng.randint(0, 1)
    for turn in range(rng.randint(1, 6)):
        thought = f"<think>{text(rng)}</think>" * (turn % 2) * rng.randint(0, 1)
        messages.append({"role": ("user", "assistant")[turn % 2], "content": thought + text(rng)})
    return messages


def whole(tokenizer, messages, **options):
    try:
        return tokenizer.apply_chat_template(messages, return_dict=False, **options)
    except TemplateError:  # it has no system role
        system, first, *rest = messages
        return whole(tokenizer, [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest], **options)


def test_the_sweep_finds_the_templates():
    assert len(TEXT_TEMPLATES) > 150


@pytest.mark.parametrize("name", TEXT_TEMPLATES)
def test_tokens_equal_the_template_on_the_whole_conversation(name):
    tokenizer, rng = under(name), random.Random(name)
    for _ in range(4):
        messages = conversation(rng)
        has_system = messages[0]["role"] == "system"
        env = ChatEnvironment(tokenizer, messages[0]["content"] if has_system else None)
        env.reset()
        for count in range(has_system + 1, len(messages) + 1):
            observation = env.step(env.message_to_action(messages[count - 1]))
            assert observation.messages == messages[:count]
            assert observation.tokens == whole(tokenizer, messages[:count])
            assert observation.mask == [0] * len(observation.tokens)
        assert env.generation_prompt() == whole(tokenizer, messages, add_generation_prompt=True)


@pytest.mark.parametrize("name", [*TEMPLATES, None])
def test_sampled_tokens_are_only_appended_to(name):
    tokenizer, rng = under(name), random.Random(name or "base")
    stops = Template(tokenizer).stop_tokens
    env = ChatEnvironment(tokenizer, "Be brief.")
    tokens, mask = [], []
    for turn in range(3):
        env.step({"role": "user", "content": f"question{turn}"})
        prompt = env.generation_prompt()
        assert prompt[: len(tokens)] == tokens
        assert f"question{turn}" in tokenizer.decode(prompt[len(tokens) :])
        sampled = spelled_out(tokenizer, f"<think>hmm</think> reply{turn} ") + rng.choice([[], stops[-1:], stops[:1]])
        observation = env.step(sampled)
        mask += [0] * (len(prompt) - len(tokens)) + [1] * len(sampled)
        tokens = prompt + sampled
        assert (observation.tokens, observation.mask) == (tokens, mask)
        assert observation.messages[-1] == {"role": "assistant", "content": f"<think>hmm</think> reply{turn} "}
    assert tokenizer.decode(tokens).count("Be brief.") == 1
    assert tokens.count(tokenizer.bos_token_id) <= 1


@pytest.mark.parametrize("name", TEXT_TEMPLATES)
def test_what_follows_a_sampled_reply_is_what_the_template_writes(name):
    """Whether the model closed its turn or was cut off, the turn is closed exactly once."""
    tokenizer = under(name)
    first, second = ({"role": "user", "content": content} for content in ("first", "second"))
    messages = [first, {"role": "assistant", "content": "REPLY"}, second]
    rendered = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    following = ids(tokenizer, rendered.partition("REPLY")[2])
    for written in range(3):
        env = ChatEnvironment(tokenizer)
        env.step(first)
        prompt = env.generation_prompt()
        env.step(ids(tokenizer, "REPLY") + following[:written])
        env.step(second)
        assert env.generation_prompt() == prompt + ids(tokenizer, "REPLY") + following


@pytest.mark.parametrize(
    ("name", "stop"),
    [
        ("qwen3", "<|im_end|>"),
        ("llama3_1_v2", "<|eot_id|>"),
        ("gemma3", "<end_of_turn>"),
        ("phi3", "<|end|>"),
        ("gptoss", "<|return|>"),
        ("glm4moe", "<|user|>"),
        ("inkling", "<|content_model_end_sampling|>"),
        ("smolvlm", "<end_of_utterance>"),
    ],
)
def test_stop_tokens(name, stop):
    tokenizer = under(name)
    assert tokenizer.convert_ids_to_tokens(Template(tokenizer).stop_tokens) == ["</s>", stop]


def test_a_template_that_shows_no_replies_serves_for_one_turn_only():
    tokenizer = under(None)
    tokenizer.chat_template = "Q: {{ messages[0].content }} A:"
    template = Template(tokenizer)
    assert template.stop_tokens == [tokenizer.eos_token_id]
    with pytest.raises(ConfigError, match="can't hold a conversation"):
        template.tokens_between([{"role": "user", "content": "No."}], "")


def test_a_stop_token_that_skips_part_of_the_closing_is_not_repeated():
    tokenizer = under("cohere2")
    end = "<|END_OF_TURN_TOKEN|>"
    template = Template(tokenizer)
    template.stop_tokens.append(tokenizer.convert_tokens_to_ids(end))  # the real tokenizer's EOS
    glue = template.join(
        ids(tokenizer, f"four{end}"), template.tokens_between([{"role": "user", "content": "No."}], "")
    )
    assert tokenizer.decode(glue).startswith("<|START_OF_TURN_TOKEN|><|USER_TOKEN|>No.")
