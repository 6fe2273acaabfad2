"""What a check found, as plain data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rltasks.errors import Error


@dataclass
class Lengths:
    median: int
    longest: int
    over: float  # the share that is over the limit


@dataclass
class LevelReport:
    """What was measured on one level of one task. A value is None if it could not be measured."""

    task: str
    level: int | None  # None for a task that didn't load
    sampled: int = 0
    distinct: int = 0
    train: bool | None = None  # whether the split has problems
    test: bool | None = None
    deterministic: bool | None = None
    generation_ms: float | None = None
    graded: int = 0  # problems on which references and junk were scored
    references: float | None = None  # the share of reference answers that score 1
    junk: float | None = None  # the best score of any junk
    constant: str | None = None
    constant_score: float | None = None
    copy: str | None = None  # the best way to copy from the question
    copy_score: float | None = None
    recurring: float | None = None  # the share of held-out problems that recur in training in another form
    prompt_tokens: Lengths | None = None
    reference_tokens: Lengths | None = None
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def place(self) -> str:
        return self.task if self.level is None else f"{self.task}, level {self.level}"


@dataclass
class Report:
    levels: list[LevelReport] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # of the recipe as a whole
    notes: list[str] = field(default_factory=list)
    memory: list[str] = field(default_factory=list)  # on the GPU memory that a recipe needs

    @property
    def all_faults(self) -> list[str]:
        return self.faults + [f"{level.place}: {fault}" for level in self.levels for fault in level.faults]

    @property
    def ok(self) -> bool:
        return not self.all_faults


@contextmanager
def fault_of(report: Report | LevelReport) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a user's module, constructor, `quick_score` or template can raise anything
        report.faults.append(str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}")
