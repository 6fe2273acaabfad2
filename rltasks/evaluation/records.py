"""An evaluation's attempts at problems, and the graded record of each."""

from dataclasses import dataclass, field
from typing import Any

from rltasks.episodes.episode import Episode
from rltasks.problems.sampler import Sample
from rltasks.task import stable_hash

FORMAT = 1  # of every file that an evaluation or a run writes


@dataclass(eq=False, kw_only=True)
class Attempt(Episode):
    """One of the `k` episodes on a problem."""

    id: str  # the problem's id
    number: int

    @property
    def next_turn(self) -> tuple[str, int, int]:
        """The key under which its next reply is stored."""
        return self.id, self.number, len(self.replies)


@dataclass(slots=True)
class Record:
    """One attempt at one problem: a line of `samples.jsonl`."""

    id: str  # the problem's id, which is the same for every model
    attempt: int
    task: str
    level: int
    question: str
    answer: str | None  # the reference
    completion: str = ""
    extracted: str | None = None
    correct: bool | None = None  # None if the request failed
    score: float | None = None
    truncated: bool = False
    unreadable: bool = False  # no answer could be picked out of the completion
    fault: str | None = None  # "runaway" or "error", if the answer made the scorer fail
    error: str | None = None  # why the request failed
    prompt_tokens: int = 0  # both counts are over all turns
    completion_tokens: int = 0
    reasoning: str | None = None
    earlier: list[dict[str, str]] = field(default_factory=list)  # turns before the last: `completion` and `feedback`
    problem: str = ""  # for scoring it again

    def line(self) -> dict[str, Any]:
        return {"format": FORMAT, **{name: getattr(self, name) for name in self.__slots__}}


def problem_id(sample: Sample) -> str:
    problem = sample.problem
    return f"{stable_hash(problem.task, problem.level, problem.variant, problem.answer, sample.position):016x}"
