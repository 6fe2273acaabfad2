"""The items of a mix: each a task with its label, weight and levels."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rltasks import workers
from rltasks.curriculum.base import Arm, WeightedTask, level_range
from rltasks.errors import ConfigError, check_near_misses, check_number
from rltasks.sources import load_task
from rltasks.task import FiniteTask, Problem, Split, Task, Turn

MAX_TASKS = 2000
_TASK_SETTINGS = (
    *("name", "generate_timeout", "score_timeout", "scratch", "global_random", "shows_output", "threads"),
    *("reads", "concurrency"),
)
_ENTRY_KEYS = ("name", "label", "weight", "levels")


@dataclass
class Entry:
    label: str  # unique in its mix; the `task` column and the logs show it
    task: Task
    weight: float  # 0 for a task that is only evaluated
    levels: tuple[int, ...]
    options: dict[str, Any] = field(default_factory=dict)  # as given, to tell whether a resumed run has the same tasks
    name: Any = None  # as given; a user's own task has an import path here, and its class name in `task.name`
    evaluated: bool = True
    climbs: bool = False  # it has its levels because of the curriculum, and not because the user gave `levels`

    def __post_init__(self) -> None:
        # A task that is prepared in this process may no longer pickle afterwards.
        if self.task.threads or self.task.is_async or not workers.worker_count():
            self.handle  # noqa: B018

    @property
    def finite(self) -> bool:
        return isinstance(self.task, FiniteTask)

    def spread(self, weight: float) -> dict[Arm, float]:
        return WeightedTask(self.label, weight, self.levels, self.finite).spread()

    @cached_property
    def weighted(self) -> WeightedTask:
        """The task as a curriculum sees it, with only the levels that have training problems."""
        levels = self.levels
        if isinstance(self.task, FiniteTask):
            levels = tuple(np.intersect1d(levels, self.task.row_levels("train")).tolist())
        return WeightedTask(self.label, self.weight, levels, self.finite)

    @cached_property
    def handle(self) -> workers.Handle:
        return workers.Handle(self.task)

    def leave_ladder(self) -> None:
        """Become the task that the same options give without a curriculum."""
        self.task, self.climbs = load_task(self.name, self.options), False
        self.levels = tuple(range(self.task.levels))
        for cached in ("weighted", "handle"):
            vars(self).pop(cached, None)


class Ladder(Task):
    """Levels that the user spells out as a list of configs."""

    def __init__(self, rungs: Sequence[Task]) -> None:
        self.rungs = rungs
        self.levels = len(rungs)
        for setting in _TASK_SETTINGS:
            setattr(self, setting, getattr(rungs[0], setting))

    @property
    def is_async(self) -> bool:
        return self.rungs[0].is_async

    def prepare(self) -> None:
        for rung in self.rungs:
            rung.prepare()

    def generate(self, rng: random.Random, level: int) -> Problem | None:
        return self.rungs[level].generate(rng, 0)

    def score(self, answer: str, problem: Problem) -> float:
        return self.rungs[problem.level].score(answer, problem)

    def quick_score(self, answer: str, problem: Problem) -> float | None:
        return self.rungs[problem.level].quick_score(answer, problem)

    def respond(self, answers: Sequence[str], problem: Problem) -> Turn | None:
        return self.rungs[problem.level].respond(answers, problem)

    def for_split(self, split: Split) -> Task | None:
        rungs = [own for rung in self.rungs if (own := rung.for_split(split))]
        return Ladder(rungs) if len(rungs) == self.levels else None


def load_entries(tasks: Any, eval_tasks: Any, climbing: bool) -> list[Entry]:
    """With `climbing`, a training task given without levels gets its whole ladder."""
    specs, held_out = task_specs(tasks), task_specs(eval_tasks, "eval_tasks")
    if not 0 < len(specs) + len(held_out) <= MAX_TASKS:
        raise ConfigError(f"`tasks` must list from 1 to {MAX_TASKS:,} tasks, not {len(specs) + len(held_out):,}.")
    entries: dict[str, Entry] = {}

    def add(spec: Mapping[str, Any], climbing: bool) -> Entry:
        entry = _load_entry(spec, climbing)
        if "label" in spec and entry.label in entries:
            raise ConfigError(f"Two tasks have the label {entry.label!r}.")
        base, copies = entry.label, 1
        while entry.label in entries:
            copies += 1
            entry.label = f"{base}#{copies}"
        return entries.setdefault(entry.label, entry)

    for spec in specs:
        entry = add(spec, climbing)
        entry.evaluated = not (held_out and entry.weight)
    for spec in held_out:  # a bare label stands for that training task
        named = entries.get(spec["name"]) if len(spec) == 1 and isinstance(spec["name"], str) else None
        (named or add({**spec, "weight": 0}, False)).evaluated = True
    return list(entries.values())


def task_specs(tasks: Any, key: str = "tasks") -> list[dict[str, Any]]:
    """The value of a recipe's `key`, in any form that it may take, as a mapping for each task."""
    items = tasks if isinstance(tasks, list | tuple) else [] if tasks is None else [tasks]
    specs = [dict(item) if isinstance(item, Mapping) else {"name": item} for item in items]
    for spec in specs:
        if "name" not in spec:
            raise ConfigError(f"Each item of `{key}` needs a `name`, as in {{name: chain_sum, weight: 2}}; got {spec}.")
    return specs


def _load_entry(spec: Mapping[str, Any], climbing: bool) -> Entry:
    check_near_misses(f"option of {spec['name']}", spec, _ENTRY_KEYS)
    options = {key: value for key, value in spec.items() if value is not None or key == "name"}
    name, label = options.pop("name"), options.pop("label", None)
    weight, levels = options.pop("weight", 1), options.pop("levels", None)
    check_number("weight", weight)
    config = options.get("config", {})
    if not isinstance(config, Mapping):
        raise ConfigError(f"The `config` of {name} must be a mapping, not {config!r}.")
    climbs = climbing and weight > 0 and levels is None
    if isinstance(levels, list | tuple) and levels and all(isinstance(level, Mapping) for level in levels):
        rungs = [load_task(name, {**options, "config": {**config, **level}}) for level in levels]
        if isinstance(rungs[0], FiniteTask):
            raise ConfigError(f"{name} has stored rows: take its levels from a column, not from a list of configs.")
        task: Task = Ladder(rungs)
        options["levels"], levels = levels, None
    else:
        task = load_task(name, options, ladder=levels is not None or climbs)
    chosen = level_range(task.name, levels, range(task.levels))
    return Entry(str(label or task.name), task, float(weight), chosen, options, name, climbs=climbs)
