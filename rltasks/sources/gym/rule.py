"""`Rule`, which holds what rltasks adds to a reasoning-gym task: a scorer, and repairs to its items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from rltasks.scoring.expressions import Unreadable
from rltasks.task import MOST_PARTIAL, Problem


class BrokenItem(Exception):
    """An item has no single right answer, or can't be made. The message says why."""


@dataclass(slots=True)
class GymItem:
    """One of upstream's items. A repair changes it in place, and adds to `data` what its scorer needs."""

    question: str
    answer: Any
    metadata: dict[str, Any]
    dataset: Any
    seed: int  # of this item's own random generator
    data: dict[str, Any] = field(default_factory=dict)

    def add_note(self, note: str) -> None:
        self.question = f"{self.question.rstrip()}\n\n{note}"


class Rule(NamedTuple):
    score: Callable[[str, Problem], float]  # raises `Unreadable` for an answer of the wrong kind
    repair: Callable[[GymItem], None] | None = None  # raises `BrokenItem` to drop the item
    keep: tuple[str, ...] = ()  # the metadata that `score` reads from the problem's data
    slow: bool = False  # `score` imports a library or isn't linear, so only a worker runs it
    verbatim: bool = False  # quotes and backslashes are part of the answer
    no_equations: bool = False  # the question forbids an equals sign, so the answer can't be restated
    unknown: str = ""  # the entry of the data that names the variable to solve for
    note: str = ""  # added to the question, to state a convention that the reference follows
    reword: Callable[[GymItem], None] | None = None  # runs after `repair`, except on items requested by index

    def value(self, answer: str, problem: Problem) -> float:
        try:
            return max(0.0, float(self.score(answer, problem)))
        except Unreadable:
            return 0.0


def require(condition: object, fault: str) -> None:
    """Drop the current item unless `condition` holds. `fault` says what is wrong with it."""
    if not condition:
        raise BrokenItem(fault)


def reference(problem: Problem) -> str:
    assert problem.answer is not None
    return problem.answer


def compared_as(parse: Callable[[str], object]) -> Callable[[str, Problem], float]:
    """Make a scorer that accepts an answer if `parse` reads the same from it as from the reference."""
    return lambda answer, problem: parse(answer) == parse(reference(problem))


def graded(right: bool, share: float | Fraction) -> float:
    """Return 1 if the answer is right, and otherwise `share` as partial credit, kept below 1."""
    return 1.0 if right else min(float(share), MOST_PARTIAL) if share > 0 else 0.0


def by_position(given: Sequence[Any], wanted: Sequence[Any], weight: float = 1.0) -> float:
    """Partial credit for the places that match, if the answer has as many places as the reference."""
    if len(given) != len(wanted) or given == wanted:
        return float(given == wanted)
    return graded(False, weight * sum(a == b for a, b in zip(given, wanted, strict=True)) / len(wanted))
