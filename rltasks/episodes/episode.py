"""One rollout on one problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rltasks.chat.transcript import Reply, Transcript
from rltasks.problems.sampler import Sample
from rltasks.rewards.grader import Grade


@dataclass(eq=False)
class Episode:
    """A rollout so far: its problem, its transcript and the grade of each reply.

    The transcript's messages start after the prompt, which is in `sample`. A turn replaces fields and changes none in
    place, so a shallow copy keeps an earlier state.
    """

    sample: Sample
    transcript: Transcript = Transcript()
    grades: tuple[Grade, ...] = ()
    credit: float = 1.0  # the share of its score that the last reply earns
    truncated: bool = False  # the last reply was cut off, or the model's context had no room for another
    done: bool = False

    @classmethod
    def from_tokens(cls, sample: Sample, prompt_ids: Sequence[int]) -> "Episode":
        """Start an episode whose prompt is already tokenized."""
        return cls(sample, Transcript(context_ids=(prompt_ids,)))

    @property
    def replies(self) -> tuple[Reply, ...]:
        return self.transcript.replies

    @property
    def grade(self) -> Grade:
        """The grade of the last reply, which decides the episode's correctness."""
        return self.grades[-1]

    @property
    def earned(self) -> float:
        """The last reply's score, less the discount for the turns that it took."""
        return self.grade.score * self.credit

    @property
    def well_formed(self) -> bool:
        return all(grade.well_formed for grade in self.grades)

    @property
    def prompt_ids(self) -> Sequence[int]:
        return self.transcript.context_ids[0]

    @property
    def tokens(self) -> list[int]:
        """The tokens after the prompt. `mask` and `logprobs` have an entry for each."""
        return self.transcript.tokens[len(self.prompt_ids) :]

    @property
    def mask(self) -> list[int]:
        return self.transcript.mask[len(self.prompt_ids) :]

    @property
    def logprobs(self) -> list[Any] | None:
        return (logprobs := self.transcript.logprobs) and logprobs[len(self.prompt_ids) :]
