"""Rendering messages for any tokenizer: with a template, with one that has no system role, or with none."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from rltasks.errors import ConfigError
from rltasks.task import Message

_PROBE = "rltasks probe"


class Template:
    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any] | None = None) -> None:
        self.tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a processor holds its tokenizer
        self.arguments = dict(arguments or {})
        self.source = getattr(tokenizer, "chat_template", None) or self.tokenizer.chat_template
        if isinstance(self.source, dict):
            self.source = self.source.get("default")

    def render(self, messages: Sequence[Message], generation_prompt: bool = True) -> str:
        if not self.source:
            turns = [f"{message['role'].capitalize()}: {message['content']}" for message in messages]
            return "\n\n".join([*turns, "Assistant:"] if generation_prompt else turns)
        if len(messages) > 1 and messages[0]["role"] == "system" and not self.has_system_role:
            system, first, *rest = messages
            messages = [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]
        try:
            return self._apply(messages, generation_prompt)
        except Exception as error:  # a template can raise anything
            raise ConfigError(f"The chat template rejects this conversation: {error}") from error

    def encode(self, prompts: Sequence[str]) -> list[list[int]]:
        """Tokenize rendered prompts as TRL's trainer does: special tokens are added unless the text has its BOS."""
        bos = self.tokenizer.bos_token
        has_bos = bool(prompts and bos and prompts[0].startswith(bos))
        return self.tokenizer(list(prompts), add_special_tokens=not has_bos)["input_ids"] if prompts else []

    @cached_property
    def has_system_role(self) -> bool:
        """False if the template raises on a system message, or silently drops it."""
        try:
            return _PROBE in self._apply(
                [{"role": "system", "content": _PROBE}, {"role": "user", "content": "?"}], True
            )
        except Exception:
            return False

    @cached_property
    def stop_tokens(self) -> list[int]:
        """The tokens that end a reply: the tokenizer's EOS, and the special token that closes the template's turn."""
        stops = [] if self.tokenizer.eos_token_id is None else [self.tokenizer.eos_token_id]
        if self.source:
            turn = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _PROBE}]
            closing = self.render(turn, generation_prompt=False).partition(_PROBE)[2].strip()
            first = self.tokenizer.encode(closing, add_special_tokens=False)[:1]
            added = self.tokenizer.added_tokens_decoder
            stops += [token for token in first if token in added and added[token].special and token not in stops]
        return stops

    def _apply(self, messages: Sequence[Message], generation_prompt: bool) -> str:
        return self.tokenizer.apply_chat_template(
            list(messages),
            chat_template=self.source,
            tokenize=False,
            add_generation_prompt=generation_prompt,
            **self.arguments,
        )
