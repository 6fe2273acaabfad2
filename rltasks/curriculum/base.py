"""What every curriculum has in common. The base class is the uniform curriculum."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from rltasks.errors import ConfigError

SIGNAL_TOLERANCE = 1e-3


class Arm(NamedTuple):
    task: str  # its label
    level: int | None  # None: a finite task's rows, of whichever level


class WeightedTask(NamedTuple):
    """A task as a curriculum sees it: a label, a weight and levels."""

    label: str
    weight: float
    levels: tuple[int, ...]
    finite: bool = False

    def spread(self) -> dict[Arm, float]:
        """Its weight, evenly over its levels, or over its rows if it is finite."""
        if self.finite:
            return {Arm(self.label, None): self.weight}
        return {Arm(self.label, level): self.weight / len(self.levels) for level in self.levels}


class Group(NamedTuple):
    """The correctness of one problem's rollouts, before any shaping."""

    task: str
    level: int
    scores: Sequence[float]
    question: int = 0  # a hash, to notice repeats
    answer: int | None = None  # a hash of the reference, to notice answers that can be guessed
    row: int | None = None  # in a finite task
    text: str = ""  # the question

    @property
    def accuracy(self) -> float:
        return fmean(self.scores)

    @property
    def has_signal(self) -> bool:
        return max(self.scores) - min(self.scores) > SIGNAL_TOLERANCE

    @property
    def strength(self) -> float:
        """From 0 for a group without signal to 1 for one that is half right."""
        mean = self.accuracy
        return 2 * fmean((score - mean) ** 2 for score in self.scores) ** 0.5


class Curriculum:
    def __init__(self, tasks: Sequence[WeightedTask]) -> None:
        self.tasks = tasks
        self.state: dict[str, Any] = {}  # all that changes, as JSON data

    def weights(self, step: int) -> dict[Arm, float]:
        return {arm: weight for task in self.tasks for arm, weight in task.spread().items()}

    def update(self, groups: Sequence[Group]) -> None:
        """Take the results of training problems."""

    def passes_over(self, row: Group) -> bool:
        """Whether to leave a row of a finite task out of the current epoch. It has no scores yet."""
        return False


def level_range(task: str, levels: Any, available: Sequence[int]) -> tuple[int, ...]:
    """The levels that a user's `levels` names: all, one, or [lowest, highest]."""
    if levels is None or levels == "all":
        return tuple(available)
    ends = list(levels) if isinstance(levels, list | tuple) else [levels]
    valid = 0 < len(ends) <= 2 and all(type(end) is int for end in ends)
    if not (valid and available[0] <= ends[0] <= ends[-1] <= available[-1]):
        raise ConfigError(
            f"{task} has levels {available[0]} to {available[-1]}. `levels` must be one of them, [lowest, highest] or "
            f"`all`, not {levels!r}."
        )
    return tuple(level for level in available if ends[0] <= level <= ends[-1])
