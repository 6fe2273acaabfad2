"""One rollout on one problem, as messages and as tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from rltasks.problems.sampler import Sample
from rltasks.rewards.grader import Grade, Score
from rltasks.scoring.reading import Reading
from rltasks.task import Message


class Reply(NamedTuple):
    """One turn of the model's. An evaluation stores these fields in this order."""

    text: str = ""
    truncated: bool = False  # it ran into its token limit
    prompt_tokens: int = 0
    completion_tokens: int = 0
    reasoning: str | None = None  # where a server returns it apart from the text
    error: str | None = None  # why there is no reply
    tokens: Sequence[int] = ()  # as sampled, where the policy has them
    logprobs: Sequence[Any] | None = None  # one for each token, where the policy has them


@dataclass(eq=False)
class Episode:
    """An episode so far. Reward functions get it in the `episode` column.

    A turn replaces fields and changes none in place, so a shallow copy keeps an earlier state.
    """

    sample: Sample
    prompt_ids: Sequence[int] = ()
    turns: tuple[Reply, ...] = ()
    answers: tuple[str | None, ...] = ()  # as read from each reply
    feedback: tuple[str, ...] = ()  # on each reply after which the episode went on
    feedback_ids: tuple[Sequence[int], ...] = ()  # the same as tokens, with all that the template puts between replies
    grade: Grade = Grade(Reading(None), Score(0.0))  # of the last reply
    credit: float = 1.0  # the share of its score that the last reply earns
    well_formed: bool = True  # every reply was
    truncated: bool = False  # the last reply was cut off, or the model's context had no room for another
    done: bool = False

    @property
    def replies(self) -> list[str]:
        return [reply.text for reply in self.turns]

    def messages(self, opening: str = "") -> list[Message]:
        """The turns after the prompt. `opening` is the start of each reply that was written for the model."""
        messages = []
        for reply, feedback in zip_longest(self.turns, self.feedback):
            messages.append({"role": "assistant", "content": opening + reply.text})
            if feedback is not None:
                messages.append({"role": "user", "content": feedback})
        return messages

    @property
    def tokens(self) -> list[int]:
        """Everything after the prompt. Sampled tokens are never tokenized again, so they stay exactly as sampled."""
        return [token for reply, between in self._spans() for token in (*reply.tokens, *between)]

    @property
    def mask(self) -> list[int]:
        """1 on each of the model's own tokens, and 0 on the rest."""
        return [own for reply, between in self._spans() for own in [1] * len(reply.tokens) + [0] * len(between)]

    @property
    def logprobs(self) -> list[Any] | None:
        """The policy's entry for each of the model's own tokens, and 0.0 for the rest."""
        if any(reply.logprobs is None for reply in self.turns):
            return None
        return [one for reply, between in self._spans() for one in (*(reply.logprobs or ()), *[0.0] * len(between))]

    def _spans(self) -> Iterator[tuple[Reply, Sequence[int]]]:
        return zip(self.turns, (*self.feedback_ids, ()), strict=False)
