"""One client's conversation."""

from typing import Any

from openenv.core.env_server.interfaces import Environment as OpenEnvironment
from openenv.core.env_server.types import EnvironmentMetadata

from rltasks.chat import environment as chat
from rltasks.chat.template import Template
from rltasks.errors import ConfigError, check_names
from rltasks.server.limits import MAX_CHAT_TOKENS, checked_episode_id
from rltasks.server.models import ChatAction, ChatObservation, ChatState
from rltasks.task import Message

_CONTENT = "rltasks0content"


class MessageRecogniser:
    """Recognises a message that a client has put under the template alone, as OpenEnv's chat client does."""

    def __init__(self, tokenizer: Any) -> None:
        self._template = Template(tokenizer)
        self._size = len(self._template.tokenizer)
        self._frames: dict[str, tuple[str, str]] = {}
        for role in ("user", "assistant", "system") if self._template.source else ():
            try:
                text = self._template.render([{"role": role, "content": _CONTENT}], generation_prompt=False)
            except ConfigError:  # then no client can send one either
                continue
            before, found, after = text.partition(_CONTENT)
            if before and found:
                self._frames[role] = (before, after)

    def message(self, tokens: list[Any]) -> Message | None:
        flat = tokens[0] if len(tokens) == 1 and isinstance(tokens[0], list) else tokens
        tokenizer = self._template.tokenizer
        if not 0 < len(flat) <= MAX_CHAT_TOKENS or not all(type(at) is int and 0 <= at < self._size for at in flat):
            return None
        text = tokenizer.decode(flat, clean_up_tokenization_spaces=False)
        # Longest first: where the template adds a system prompt, a user's frame begins with the system's.
        for role, (before, after) in sorted(self._frames.items(), key=lambda pair: -len(pair[1][0])):
            if text.startswith(before) and text[len(before) :].endswith(after):
                content = text[len(before) :].removesuffix(after)
                return None if after.strip() and after in content else {"role": role, "content": content}
        return None


class ChatSession(OpenEnvironment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, tokenizer: Any, system_prompt: str | None, recogniser: MessageRecogniser) -> None:
        super().__init__()
        self._chat = chat.ChatEnvironment(tokenizer, system_prompt, max_tokens=MAX_CHAT_TOKENS)
        self._recogniser = recogniser
        self._ends: list[int] = []  # the conversation's length after each message
        self.reset()

    def reset(self, seed: int | None = None, episode_id: str | None = None, **others: Any) -> ChatObservation:
        check_names("reset argument", others, ("seed", "episode_id"))
        return self._observe(self._chat.reset(seed, checked_episode_id(episode_id)))

    def step(self, action: ChatAction, **_: Any) -> ChatObservation:
        if action.message is not None:
            return self._observe(self._chat.step(self._chat.message_to_action(action.message)))
        if action.tokens is None:
            raise ConfigError("An action needs `tokens` or a `message`.")
        return self._observe(self._chat.step(self._recogniser.message(action.tokens) or action.tokens))

    @property
    def state(self) -> ChatState:
        state = self._chat.state
        cuts = zip([0, *self._ends], self._ends, strict=False)
        return ChatState(**vars(state) | {"history_tokens": [state.history_tokens[start:end] for start, end in cuts]})

    def get_metadata(self) -> EnvironmentMetadata:
        return EnvironmentMetadata(name="chat", description="A conversation, kept as both messages and tokens.")

    def _observe(self, seen: chat.ChatObservation) -> ChatObservation:
        count, length = len(seen.messages), len(seen.tokens)
        self._ends = [*(min(end, length) for end in self._ends[: count - 1]), length] if count else []
        return ChatObservation(**vars(seen))
