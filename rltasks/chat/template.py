"""Applying a tokenizer's chat template, and finding where a reply ends. A tokenizer with no template works too."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from rltasks.chat.transcript import Reply
from rltasks.errors import ConfigError
from rltasks.scoring.reading import CHANNEL_TOKENS, opening_of
from rltasks.scoring.stopping import cut_at_stop
from rltasks.task import Message

_PROBE = "rltasks probe"
_EXCHANGE = ({"role": "user", "content": "?"}, {"role": "assistant", "content": _PROBE})
_CUT = "rltasks0cut0here"  # a marker to find in rendered text, and to split it at
_CLOSING_TOKENS = 8  # the most tokens that any template uses to close a turn


def load_tokenizer(name: str, revision: str | None = None, trust_remote_code: bool = False) -> Any:
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
    except Exception as error:  # the library and its HTTP client share no base class
        reason = str(error).strip().partition("\n")[0]
        raise ConfigError(f"Could not load the tokenizer of {name}: {reason:.300}") from error


class Template:
    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any] | None = None, stop: Sequence[str] = ()) -> None:
        """`stop` holds the user's stop strings. The text that starts the next turn is always a stop string too."""
        self._stop = stop
        self._may_stop: dict[int, bool] = {}  # for each token seen, whether it could complete a stop string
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

    def tokenize(self, text: str) -> list[int]:
        """Tokenize text without adding special tokens."""
        return self.tokenizer.encode(text, add_special_tokens=False)

    def decode(self, tokens: Sequence[int]) -> str:
        """Return a reply's text. Special tokens are left out, except those that mark its reasoning or answer."""
        return self._decode_all([token for token in tokens if token not in self._hidden_tokens])

    def finish(self, sampled: Sequence[int], limit: int) -> Reply:
        """Turn generated tokens into a `Reply` that ends at its first stop string, even if generation went on."""
        if (count := self._tokens_until(sampled, self.stop_strings)) is None:
            cut_off = len(sampled) >= limit and sampled[-1] not in self.stop_tokens
            return Reply(self.decode(sampled), cut_off, tokens=list(sampled))
        text = cut_at_stop(self._decode_all(sampled[:count]), self.stop_strings)
        for token in self._hidden_tokens.intersection(sampled):
            text = text.replace(self._decode_all([token]), "")
        return Reply(text, tokens=list(sampled[:count]))

    def has_stopped(self, sampled: Sequence[int]) -> bool:
        """Whether the last token of a reply completed a stop string. It is quick enough to ask after every token."""
        if (token := sampled[-1]) not in self._may_stop:
            text = self._decode_all([token]).strip()  # some tokenizers drop the space at the start of a lone token
            ends = (stop[at:].strip() for stop in self.stop_strings for at in range(len(stop)))
            within = any(stop.strip() in text for stop in self.stop_strings)
            self._may_stop[token] = within or not text.strip("\ufffd") or any(map(text.startswith, ends))
        if not self._may_stop[token]:
            return False
        tail = self._decode_all(sampled[-1 - max((len(stop.encode()) for stop in self.stop_strings), default=0) :])
        return any(stop in tail for stop in self.stop_strings)

    def also_stop_at(self, tokens: int | Sequence[int] | None) -> None:
        """Add the EOS ids of a model's generation config to `stop_tokens`."""
        given = [tokens] if isinstance(tokens, int) else tokens or []
        self.stop_tokens = list(dict.fromkeys([*self.stop_tokens, *given]))

    def after_reply(self, messages: Sequence[Message], generation_prompt: bool = True) -> str:
        """Return what the template writes after a reply's text, when these messages follow it.

        It renders a placeholder reply, because some templates would rewrite the real one, or earlier turns.
        """
        _, found, rest = self.render([*_EXCHANGE, *messages], generation_prompt).partition(_PROBE)
        if not found:
            raise ConfigError("The chat template leaves out the assistant's replies, so it can't hold a conversation.")
        return rest

    def text_between(self, messages: Sequence[Message], opening: str) -> str:
        """The text from the end of one reply, through these messages, to the end of the next reply's `opening`."""
        text = self.after_reply(messages)
        return text + opening.removeprefix(opening_of(text))

    def tokens_between(self, messages: Sequence[Message], opening: str) -> list[int]:
        """The tokens of `text_between`. A control token inside a message is tokenized as ordinary characters."""
        cut = [{**one, "content": self._control_starts.sub(rf"\g<0>{_CUT}", one["content"])} for one in messages]
        return [token for piece in self.text_between(cut, opening).split(_CUT) for token in self.tokenize(piece)]

    def join(self, sampled: Sequence[int], following: list[int]) -> list[int]:
        """Return `following`, without any turn-closing tokens at its start that the model has already generated."""
        for start in self.turn_starts[:1]:  # if the reply ended with the start of a user turn, don't repeat that
            tail = sampled[-1 - len(start.encode()) :]
            opened = self._decode_all(tail).count(start) > self._decode_all(tail[:-1]).count(start)
            if opened and (count := self._tokens_until(following, [start])):
                return following[count:]
        closing = following[:_CLOSING_TOKENS]
        for count in range(len(closing), 0, -1):
            if list(sampled[-count:]) == closing[:count]:
                return following[count:]
        if sampled and sampled[-1] in self.stop_tokens and sampled[-1] in closing:
            count = closing.index(sampled[-1]) + 1
            if not self.decode(closing[:count]).strip():  # it skipped only spaces and other special tokens
                return following[count:]
        return following

    @cached_property
    def has_system_role(self) -> bool:
        """False if the template raises on a system message, or silently drops it."""
        return _shows_probe(self._apply, [{"role": "system", "content": _PROBE}, _EXCHANGE[0]])

    @cached_property
    def stop_tokens(self) -> list[int]:
        """The tokens that end a reply: the tokenizer's EOS, and the special token that closes the template's turn."""
        stops = [] if self.tokenizer.eos_token_id is None else [self.tokenizer.eos_token_id]
        with suppress(ConfigError):  # a template that can't show a reply has no such token
            # Some templates close a turn only by opening the next, and some close the reasoning as they do the reply.
            closing = self.after_reply([], generation_prompt=False).strip() or self.after_reply(_EXCHANGE[:1])
            thought = self.render([_EXCHANGE[0], {**_EXCHANGE[1], "reasoning_content": _CUT}], generation_prompt=False)
            within = self.tokenize(thought.partition(_CUT)[2].partition(_PROBE)[0])
            first = [token for token in self.tokenize(closing) if token not in within][:1]
            stops += [token for token in first if token in self._hidden_tokens and token not in stops]
        return stops

    @cached_property
    def turn_starts(self) -> list[str]:
        """The strings that start another turn, the user's first. A base model may write one in place of an EOS."""
        if not self.source:
            return ["\nUser:", "\nAssistant:"]
        with suppress(ConfigError):  # a template that can't show a reply has no next turn
            between, found, _ = self.after_reply([{"role": "user", "content": _CUT}], False).partition(_CUT)
            start = between.removeprefix(self.after_reply([], generation_prompt=False)).strip()
            if found and any(map(str.isalpha, start)):
                on_new_line = self._is_plain(start) and between.rstrip().endswith(f"\n{start}")
                return ["\n" * on_new_line + start]
        return []

    @cached_property
    def stop_strings(self) -> list[str]:
        return list(dict.fromkeys([*self._stop, *self.turn_starts]))

    @cached_property
    def text_turn_starts(self) -> list[str]:
        """Those of `turn_starts` that survive decoding, and so can be found in a reply's text."""
        return [start for start in self.turn_starts if not self.source or self._is_plain(start)]

    @cached_property
    def text_stop_strings(self) -> list[str]:
        """Those of `stop_strings` that a server can look for in the text that it decodes."""
        return list(dict.fromkeys([*self._stop, *self.text_turn_starts]))

    def _is_plain(self, text: str) -> bool:
        return not self._control_starts.search(text)

    def _decode_all(self, tokens: Sequence[int]) -> str:
        """Decode tokens, including the special ones."""
        return self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)

    def _tokens_until(self, tokens: Sequence[int], stops: Sequence[str]) -> int | None:
        """Return the number of tokens up to the end of the first of `stops`, or None if there is none."""

        def completes(count: int) -> bool:
            text = self._decode_all(tokens[:count])
            return any(stop in text for stop in stops)

        return bisect_left(range(len(tokens)), True, key=completes) if stops and completes(len(tokens)) else None

    @cached_property
    def marks(self) -> frozenset[int]:
        """The special tokens that mark a reply's reasoning or answer."""
        texts = {at: token.content for at, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        return frozenset(
            at for at, text in texts.items() if text in CHANNEL_TOKENS or opening_of(text.replace("/", ""))
        )

    @cached_property
    def _hidden_tokens(self) -> frozenset[int]:
        return frozenset(at for at, token in self.tokenizer.added_tokens_decoder.items() if token.special) - self.marks

    @cached_property
    def _control_starts(self) -> re.Pattern[str]:
        """Matches the first character of a control token. Some tokenizers don't flag their role markers as special."""
        added = self.tokenizer.added_tokens_decoder.values()
        controls = [token.content for token in added if token.special or token.content in (self.source or "")]
        return re.compile(f"(?={'|'.join(re.escape(text) for text in controls if text.strip()) or '(?!)'}).", re.DOTALL)

    @cached_property
    def _needs_parts(self) -> bool:
        """True for the vision templates that read content only as a list of parts, and drop it if it is plain text."""
        return not _shows_probe(self._call_template, [{"role": "user", "content": _PROBE}])

    def _apply(self, messages: Sequence[Message], generation_prompt: bool) -> str:
        if self._needs_parts:
            messages = [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in messages]
        return self._call_template(messages, generation_prompt)

    def _call_template(self, messages: Sequence[Message], generation_prompt: bool) -> str:
        return self.tokenizer.apply_chat_template(
            list(messages),
            chat_template=self.source,
            tokenize=False,
            add_generation_prompt=generation_prompt,
            **self.arguments,
        )


def _shows_probe(render: Callable[[Sequence[Message], bool], str], messages: Sequence[Message]) -> bool:
    try:
        return _PROBE in render(messages, True)
    except Exception:  # a template can raise anything
        return False
