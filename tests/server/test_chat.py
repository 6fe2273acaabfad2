import pytest

pytest.importorskip("openenv")

from openenv.cli._validation import validate_running_environment
from openenv.core import GenericEnvClient
from transformers import AutoTokenizer

from rltasks.server.app import chat_app
from tests.support.serving import Refused, client, running

SYSTEM = {"role": "system", "content": "Be brief."}


@pytest.fixture(scope="module")
def smol():
    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="module")
def url(smol):
    with running(chat_app(smol, SYSTEM["content"])) as address:
        yield address


def templated(tokenizer, messages, **options):
    return tokenizer.apply_chat_template(messages, tokenize=True, return_dict=False, **options)


def test_messages_sent_as_openenvs_chat_client_sends_them_keep_their_roles(url, smol):
    roles = ["user", "assistant", "user", "system"]
    messages = [{"role": role, "content": f"Turn {at}: é\n 4"} for at, role in enumerate(roles)]
    with GenericEnvClient(base_url=url).sync() as env:
        assert env.reset().observation["messages"] == [SYSTEM]
        for message in messages:
            seen = env.step({"tokens": [templated(smol, [message])], "metadata": {}}).observation
        assert seen["messages"] == [SYSTEM, *messages]
        assert seen["tokens"] == templated(smol, [SYSTEM, *messages])
        state = env.state()
        assert (state["step_count"], state["history_messages"]) == (4, seen["messages"])
        assert len(state["history_tokens"]) == 5 and sum(state["history_tokens"], []) == seen["tokens"]


def test_sampled_tokens_are_kept_as_sampled(url, smol):
    question = {"role": "user", "content": "Hi"}
    sampled = [*(smol.encode(letter)[0] for letter in "Hello"), smol.eos_token_id]
    with client(url) as player:
        player.ask("step", {"message": question})
        seen = player.ask("step", {"tokens": sampled})
    prompt = templated(smol, [SYSTEM, question], add_generation_prompt=True)
    assert (seen["tokens"], seen["mask"]) == (prompt + sampled, [0] * len(prompt) + [1] * len(sampled))
    assert seen["messages"][-1] == {"role": "assistant", "content": "Hello"}


@pytest.mark.parametrize(
    "action",
    [{}, {"tokens": []}, {"tokens": [10**9]}, {"tokens": [-1]}, {"tokens": ["a"]}, {"message": {"role": "user"}}],
)
def test_a_bad_action_changes_no_session(url, action):
    hello = {"role": "user", "content": "Hello"}
    with client(url) as player, client(url) as other:
        other.ask("step", {"tokens": [5]})
        with pytest.raises(Refused, match="token|message"):
            player.ask("step", action)
        assert player.ask("step", {"message": hello})["messages"] == [SYSTEM, hello]


def test_openenv_validates_the_chat_server(url):
    assert validate_running_environment(url, timeout_s=60)["passed"]
