"""`ChatEnvironment`: a conversation played by `reset` and `step`, with the interface of OpenEnv's chat environment."""

import copy
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rltasks.chat.template import Template
from rltasks.chat.transcript import Reply, Transcript
from rltasks.errors import ConfigError, check_names, check_number
from rltasks.task import Message

ROLES = ("system", "developer", "user", "assistant", "tool")
MAX_TOKENS = 2_000_000  # in a conversation, unless `max_tokens` says otherwise
MAX_CHARACTERS_PER_TOKEN = 16  # a longer message is refused without being tokenized


@dataclass
class ChatAction:
    """A reply as the model sampled it, in a list, array or tensor; or a message, from `message_to_action`."""

    tokens: Any
    message: Message | None = None


@dataclass
class ChatObservation:
    messages: list[Message] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    mask: list[int] = field(default_factory=list)  # 1 on the tokens that the model sampled
    reward: float | None = None
    done: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ChatState:
    episode_id: str
    step_count: int
    history_messages: list[Message]
    history_tokens: list[int]


Transform = Callable[[ChatObservation], ChatObservation | None]


class ChatEnvironment:
    """Keeps a conversation as messages and tokens. A step that raises leaves the state as it was.

    Example:
        >>> chat = rltasks.ChatEnvironment(tokenizer, system_prompt="Be brief.")
        >>> chat.step({"role": "user", "content": "What is the capital of France?"})
        >>> prompt = chat.generation_prompt()
        >>> observation = chat.step(model.generate(torch.tensor([prompt]))[0, len(prompt) :])

    Args:
        tokenizer: The model's tokenizer, whose chat template writes the turns.
        system_prompt: The first message after each reset.
        transform: A function, or a list of them, that edits each observation or returns a new one, such as to set its
            `reward`. It works on a copy, so it can't change the conversation.
        system_role: The role of `system_prompt`.
        chat_template_kwargs: Arguments of the chat template, such as {"enable_thinking": False}.
        max_tokens: The length of the longest conversation.
    """

    def __init__(
        self,
        tokenizer: Any,
        system_prompt: str | None = None,
        transform: Transform | Sequence[Transform] | None = None,
        system_role: str = "system",
        chat_template_kwargs: Mapping[str, Any] | None = None,
        max_tokens: int = MAX_TOKENS,
    ) -> None:
        if not hasattr(tokenizer, "apply_chat_template"):
            raise ConfigError(f"`tokenizer` must be a tokenizer with `apply_chat_template`, not {tokenizer!r:.80}.")
        self.transforms = list(transform) if isinstance(transform, Sequence) else [transform] if transform else []
        if not all(map(callable, self.transforms)):
            raise ConfigError(f"`transform` must be a function of an observation, or a list of them: {transform!r:.80}")
        check_number("max_tokens", max_tokens, least=1, whole=True)
        self.tokenizer = tokenizer
        self.system_prompt = system_prompt
        self.system_role = system_role
        self.max_tokens = max_tokens
        self._template = Template(tokenizer, chat_template_kwargs)
        self._vocabulary_size = len(self._template.tokenizer)
        self._transcript = self._start()
        self._episode_id, self._step_count = str(uuid.uuid4()), 0

    def reset(self, seed: int | None = None, episode_id: str | None = None) -> ChatObservation:
        """Start again from the system prompt. Nothing here is random: `seed` is taken because callers pass one."""
        observation = self._commit(self._start())
        self._episode_id, self._step_count = episode_id or str(uuid.uuid4()), 0
        return observation

    def step(self, action: Any) -> ChatObservation:
        """Add a turn. `action` is a `ChatAction`, or what one would hold: sampled tokens, or a message."""
        if not isinstance(action, Mapping):
            action = getattr(action, "message", None) or getattr(action, "tokens", action)
        elif "tokens" in action and "role" not in action:
            action = action["tokens"]
        if isinstance(action, Mapping):
            transcript = self._with_message(self._transcript, action)
        else:
            tokens = self._checked_tokens(action)
            transcript = self._prompted().with_reply(Reply(self._template.decode(tokens), tokens=tokens))
        observation = self._commit(transcript)
        self._step_count += 1
        return observation

    def message_to_action(self, message: Message) -> ChatAction:
        """The action that adds a message in its own role. Its `tokens` are those of the content alone."""
        message = self._checked_message(message)
        return ChatAction(self._template.tokenize(message["content"]), message)

    def generation_prompt(self) -> list[int]:
        """The tokens from which to sample the next reply."""
        return self._prompted().tokens

    @property
    def state(self) -> ChatState:
        return ChatState(self._episode_id, self._step_count, *_contents(self._transcript))

    def _start(self) -> Transcript:
        if self.system_prompt in (None, ""):
            return Transcript()
        return self._with_message(Transcript(), {"role": self.system_role, "content": self.system_prompt})

    def _with_message(self, transcript: Transcript, message: Any) -> Transcript:
        longer = transcript.with_last_context(*transcript.contexts[-1], self._checked_message(message))
        return longer.tokenized(partial(self._encode, generation_prompt=False))

    def _prompted(self) -> Transcript:
        """The conversation, with the tokens that open the model's next turn."""
        transcript = self._transcript.with_last_context(*self._transcript.contexts[-1])
        return transcript.tokenized(partial(self._encode, generation_prompt=True))

    def _encode(self, before: Reply | None, messages: Sequence[Message], generation_prompt: bool) -> list[int]:
        template = self._template
        if before is not None:
            return template.join(before.tokens, template.tokenize(template.after_reply(messages, generation_prompt)))
        if not messages:
            return []
        try:
            text = template.render(messages, generation_prompt)
        except ConfigError:
            if len(messages) > 1 or messages[0]["role"] not in ("system", "developer"):
                raise
            # Many templates refuse a system prompt until a user has spoken.
            text = template.render([{**messages[0], "role": "user"}], generation_prompt)
        return template.tokenize(text) if template.source else template.encode([text])[0]

    def _commit(self, transcript: Transcript) -> ChatObservation:
        self._check_length(len(transcript.tokens))
        observation = ChatObservation(*_contents(transcript), transcript.mask)
        for transform in self.transforms:
            if (changed := transform(observation)) is not None:
                observation = changed
            if not hasattr(observation, "done"):
                raise ConfigError(f"A transform must return an observation or None, not {observation!r:.80}.")
        self._transcript = transcript
        return observation

    def _checked_message(self, message: Any) -> Message:
        if not isinstance(message, Mapping):
            raise ConfigError(f"A message must be a mapping with a 'role' and a 'content', not {message!r:.80}.")
        for key in ("role", "content"):
            if key not in message:
                raise ConfigError(f"A message must contain a {key!r} key.")
        check_names("role", [message["role"]], {*ROLES, self.system_role})
        if not isinstance(content := message["content"], str):
            raise ConfigError(f"A message's content must be text, not {content!r:.80}.")
        self._check_length(len(content) // MAX_CHARACTERS_PER_TOKEN)
        try:
            content.encode()
        except UnicodeEncodeError as error:
            raise ConfigError(f"A message's content must be valid Unicode: {error}.") from None
        return copy.deepcopy(dict(message))

    def _checked_tokens(self, given: Any) -> list[int]:
        tokens = _plain(given)
        if isinstance(tokens, list | tuple) and len(tokens) == 1 and isinstance(_plain(tokens[0]), list | tuple):
            tokens = _plain(tokens[0])  # a batch of one
        if not isinstance(tokens, list | tuple) or not tokens:
            raise ConfigError(f"An action must be a message or a non-empty sequence of token ids, not {given!r:.80}.")
        self._check_length(len(tokens))
        tokens = [_plain(token) for token in tokens]
        for token in tokens:
            if type(token) is not int or not 0 <= token < self._vocabulary_size:
                last = self._vocabulary_size - 1
                raise ConfigError(f"A token id must be a whole number from 0 to {last:,}, not {token!r:.80}.")
        return tokens

    def _check_length(self, count: int) -> None:
        if count > self.max_tokens:
            raise ConfigError(f"This would make the conversation longer than max_tokens ({self.max_tokens:,}).")


def _contents(transcript: Transcript) -> tuple[list[Message], list[int]]:
    return copy.deepcopy(transcript.messages()), transcript.tokens


def _plain(value: Any) -> Any:
    """Tensors, arrays and their elements, as lists and numbers."""
    return value.tolist() if hasattr(value, "tolist") else value
