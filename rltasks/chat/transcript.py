"""A conversation as both messages and tokens. Episodes and `ChatEnvironment` each keep theirs in a `Transcript`."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from rltasks.task import Message


class Reply(NamedTuple):
    """One turn of the model. An evaluation stores these fields in this order."""

    text: str = ""
    truncated: bool = False  # it ran into its token limit
    prompt_tokens: int = 0
    completion_tokens: int = 0
    reasoning: str | None = None  # if a server returns it apart from the text
    error: str | None = None  # why the request for this reply failed
    tokens: Sequence[int] = ()  # as sampled, through any stop string, if the policy gives tokens
    logprobs: Sequence[Any] | None = None  # one for each token, if the policy gives them


class Transcript(NamedTuple):
    """The model's replies, and the context around them: a prompt, feedback or any other messages.

    `contexts[i]` holds the messages just before `replies[i]`, and the last context follows the last reply. Each context
    is tokenized once, and a reply keeps the tokens that were sampled. So the model is trained on exactly what it saw
    and wrote, even under a template that rewrites earlier turns. Every change returns a new transcript.
    """

    replies: tuple[Reply, ...] = ()
    contexts: tuple[tuple[Message, ...], ...] = ((),)
    context_ids: tuple[Sequence[int], ...] = ()  # of the contexts that are tokenized so far

    def with_reply(self, reply: Reply) -> "Transcript":
        return Transcript((*self.replies, reply), (*self.contexts, ()), self.context_ids)

    def with_last_context(self, *messages: Message) -> "Transcript":
        """Set the messages that follow the last reply."""
        return Transcript(self.replies, (*self.contexts[:-1], messages), self.context_ids[: len(self.replies)])

    def tokenized(self, encode: Callable[[Reply | None, Sequence[Message]], Sequence[int]]) -> "Transcript":
        """Tokenize the contexts that have no tokens yet. `encode` gets the reply before a context, and its messages."""
        pairs = list(zip((None, *self.replies), self.contexts, strict=True))[len(self.context_ids) :]
        return self._replace(context_ids=(*self.context_ids, *(encode(*pair) for pair in pairs)))

    def messages(self, opening: str = "") -> list[Message]:
        """Return every turn as a message. `opening` is the start of each reply that the prompt wrote for the model."""
        replies = [[{"role": "assistant", "content": opening + reply.text}] for reply in self.replies]
        return [one for turn in zip_longest(self.contexts, replies, fillvalue=()) for part in turn for one in part]

    @property
    def tokens(self) -> list[int]:
        return [token for context, reply in self._turns() for token in (*context, *reply.tokens)]

    @property
    def mask(self) -> list[int]:
        """1 on each token that the model sampled, and 0 on the rest."""
        return [own for context, reply in self._turns() for own in [0] * len(context) + [1] * len(reply.tokens)]

    @property
    def logprobs(self) -> list[Any] | None:
        """The policy's entry for each token that the model sampled, and 0.0 for the rest."""
        if any(reply.logprobs is None for reply in self.replies):
            return None
        turns = ((context, () if reply.logprobs is None else reply.logprobs) for context, reply in self._turns())
        return [one for context, own in turns for one in (*[0.0] * len(context), *own)]

    def _turns(self) -> Iterator[tuple[Sequence[int], Reply]]:
        return zip(self.context_ids, (*self.replies, Reply()), strict=False)
