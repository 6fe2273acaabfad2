import numpy as np
import pytest

from rltasks import ChatEnvironment
from rltasks.chat.environment import ChatAction, ChatObservation
from rltasks.chat.template import Template
from rltasks.errors import ConfigError
from rltasks.scoring.reading import Reader
from tests.support.toy_tokenizers import ids, smol, under

HELLO = {"role": "user", "content": "Hello"}


@pytest.fixture
def env():
    env = ChatEnvironment(smol(), "Be brief.")
    env.reset()
    env.step(env.message_to_action(HELLO))
    return env


def test_reset_starts_a_new_episode_from_the_system_prompt(env):
    before = env.state
    observation = env.reset()
    assert observation.messages == [{"role": "system", "content": "Be brief."}]
    assert observation.tokens == smol().apply_chat_template(observation.messages, return_dict=False)
    assert (observation.reward, observation.done) == (None, False)
    assert (before.step_count, env.state.step_count) == (1, 0)
    assert env.state.episode_id != before.episode_id
    env.reset(episode_id="mine")
    assert env.state.episode_id == "mine"


def test_no_system_prompt_starts_empty_and_takes_tokens_at_once():
    env = ChatEnvironment(smol())
    assert env.reset() == ChatObservation()
    assert env.step([500, 501]).tokens == [500, 501]


def test_system_role():
    observation = ChatEnvironment(smol(), "Rules.", system_role="referee").reset()
    assert smol().decode(observation.tokens).endswith("<|im_start|>referee\nRules.<|im_end|>\n")


def test_template_arguments():
    tokenizer = under("qwen3")
    env = ChatEnvironment(tokenizer, chat_template_kwargs={"enable_thinking": False})
    for _ in range(2):
        env.step(HELLO)
        assert tokenizer.decode(env.generation_prompt()).endswith("assistant\n<think>\n\n</think>\n\n")
        env.step([500])


@pytest.mark.parametrize(
    ("name", "thought", "end"),
    [
        ("gptoss", "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>4<|return|>"),
        ("gemma4", "<|channel>thought\n", "<channel|>4<turn|>"),
    ],
)
def test_a_decoded_reply_keeps_its_reasoning_channel(name, thought, end):
    template = Template(under(name))
    replies = [template.decode(template.tokenize(f"{thought}<answer>3</answer>{rest}")) for rest in ("", end)]
    assert [Reader().read(reply).answer for reply in replies] == [None, "4"]


def test_tokens_in_any_container(env):
    import torch

    tokens = ids(smol(), "Hi there<|im_end|>")
    tensor = torch.tensor(tokens)
    for given in (tokens, tuple(tokens), [tokens], np.array(tokens), tensor, tensor[None], list(tensor)):
        for action in (given, ChatAction(given), {"tokens": given}):
            prompt = env.generation_prompt()
            observation = env.step(action)
            assert observation.tokens == prompt + tokens
            assert {type(token) for token in observation.tokens} == {int}
            assert observation.messages[-1] == {"role": "assistant", "content": "Hi there"}


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ([], "non-empty"),
        ("Hello", "token ids"),
        (None, "token ids"),
        ([5, -1], "not -1"),
        ([5, 49152], "from 0 to 49,151"),
        ([1.0], "whole number"),
        ([True], "whole number"),
        ([[1], [2]], "whole number"),
        (ChatAction(None), "token ids"),
        ({"role": "user"}, "'content'"),
        ({"content": "x"}, "'role'"),
        ({"role": "usr", "content": "x"}, "Did you mean 'user'"),
        ({"role": "user", "content": None}, "must be text"),
        ({"role": "user", "content": "\ud800"}, "Unicode"),
    ],
)
def test_an_invalid_action_changes_nothing(env, action, cause):
    before = env.state
    with pytest.raises(ConfigError, match=cause):
        env.step(action)
    assert env.state == before


def test_a_message_that_the_template_rejects_changes_nothing():
    env = ChatEnvironment(under("gemma"))
    env.step(HELLO)
    before = env.state
    with pytest.raises(ConfigError, match="must alternate"):
        env.step(HELLO)
    assert env.state == before


@pytest.mark.parametrize("action", [[500] * 60, [500] * 101, {"role": "user", "content": "word " * 10**6}])
def test_the_token_limit(action):
    env = ChatEnvironment(smol(), max_tokens=100)
    env.step([500] * 60)
    with pytest.raises(ConfigError, match="max_tokens"):
        env.step(action)
    assert env.state.history_tokens == [500] * 60


def test_transforms_change_the_observation_but_not_the_conversation():
    def reward(observation):
        observation.reward = float(len(observation.messages))

    def hide(observation):
        return ChatObservation(reward=observation.reward, done=observation.reward == 2)

    env = ChatEnvironment(smol(), transform=[reward, hide])
    assert env.reset() == ChatObservation(reward=0.0)
    assert env.step(HELLO) == ChatObservation(reward=1.0)
    assert env.step([500]).done
    assert len(env.state.history_messages) == 2


def test_a_failed_transform_changes_nothing():
    env = ChatEnvironment(smol(), transform=lambda observation: 1.0 if observation.messages else None)
    before = env.state
    with pytest.raises(ConfigError, match="must return an observation"):
        env.step(HELLO)
    assert env.state == before


def test_callers_hold_copies(env):
    message = dict(HELLO)
    observation = env.step(message)
    before = env.state
    message["content"] = observation.messages[0]["content"] = env.state.history_messages[1]["content"] = "changed"
    observation.tokens.clear()
    assert env.state == before


def test_bad_arguments():
    with pytest.raises(ConfigError, match="apply_chat_template"):
        ChatEnvironment("HuggingFaceTB/SmolLM2-135M-Instruct")
    with pytest.raises(ConfigError, match="transform"):
        ChatEnvironment(smol(), "Be brief.", "system")
