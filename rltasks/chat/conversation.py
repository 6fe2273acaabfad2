"""A conversation, kept as both messages and tokens.

Until the model has spoken, the tokens are the template's rendering of all the messages. A sampled reply fixes them up
to its own end, since they are what the model saw and wrote; only the messages after it are ever rendered again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rltasks.chat.template import Template
from rltasks.errors import ConfigError
from rltasks.task import Message


@dataclass(frozen=True)
class Conversation:
    """Adding a turn returns a new conversation, so one that is refused changes nothing."""

    template: Template
    messages: tuple[Message, ...] = ()
    tokens: list[int] = field(default_factory=list)
    _fixed_mask: list[int] = field(default_factory=list)  # of the tokens up to the end of the last sampled reply
    _fixed_messages: int = 0

    @property
    def mask(self) -> list[int]:
        """1 on each token that the model sampled, and 0 on the rest."""
        return self._fixed_mask + [0] * (len(self.tokens) - len(self._fixed_mask))

    def generation_prompt(self) -> list[int]:
        """The tokens from which to sample the next reply."""
        return self._render(self.messages, generation_prompt=True)

    def with_message(self, message: Message) -> "Conversation":
        messages = (*self.messages, message)
        return replace(self, messages=messages, tokens=self._render(messages, generation_prompt=False))

    def with_sampled(self, tokens: Sequence[int]) -> "Conversation":
        """Add a reply that was sampled from `generation_prompt()`."""
        prompt = self.generation_prompt()
        messages = (*self.messages, {"role": "assistant", "content": self.template.decode(tokens)})
        mask = self._fixed_mask + [0] * (len(prompt) - len(self._fixed_mask)) + [1] * len(tokens)
        return Conversation(self.template, messages, [*prompt, *tokens], mask, len(messages))

    def _render(self, messages: Sequence[Message], generation_prompt: bool) -> list[int]:
        template = self.template
        if fixed := self.tokens[: len(self._fixed_mask)]:
            text = template.after_reply(messages[self._fixed_messages :], generation_prompt)
            return fixed + template.join(fixed, template.tokenize(text))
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
