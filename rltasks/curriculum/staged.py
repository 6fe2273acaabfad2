"""A schedule written by the user: tasks, weights and levels that change at a step or on reaching an accuracy."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from rltasks.curriculum.base import Arm, Curriculum, Group, WeightedTask, level_range
from rltasks.errors import ConfigError, check_names, check_number


class _Stage(NamedTuple):
    weights: dict[Arm, float]
    until_step: float
    until_accuracy: float


class Staged(Curriculum):
    def __init__(self, tasks: Sequence[WeightedTask], stages: Sequence[Mapping[str, Any]], window: int = 32) -> None:
        super().__init__(tasks)
        check_number("window", window, least=1, most=100_000, whole=True)
        self.window = window
        self.stages = [self._parse(stage) for stage in _checked(stages)]
        for number, stage in enumerate(self.stages[:-1], 1):
            if stage.until_step == stage.until_accuracy == math.inf:
                raise ConfigError(f"Stage {number} never ends: give it `until_step` or `until_accuracy`.")
        self.state = {"stage": 0, "recent": []}

    def weights(self, step: int) -> dict[Arm, float]:
        while self.state["stage"] + 1 < len(self.stages) and self._is_over(step):
            self.state = {"stage": self.state["stage"] + 1, "recent": []}
        return self.stages[self.state["stage"]].weights

    def update(self, groups: Sequence[Group]) -> None:
        self.state["recent"] = [*self.state["recent"], *(group.accuracy for group in groups)][-self.window :]

    def _is_over(self, step: int) -> bool:
        stage, recent = self.stages[self.state["stage"]], self.state["recent"]
        return step >= stage.until_step or (len(recent) == self.window and fmean(recent) >= stage.until_accuracy)

    def _parse(self, stage: Mapping[str, Any]) -> _Stage:
        check_names("key of a stage", stage, ("tasks", "until_step", "until_accuracy"))
        check_number("until_step", stage.get("until_step", 0), whole=True)
        check_number("until_accuracy", stage.get("until_accuracy", 0), most=1)
        weighted = {task.label: task for task in self.tasks}
        chosen = _tasks_of(stage) or {label: {} for label in weighted}
        check_names("task in a stage", chosen, weighted)
        weights: dict[Arm, float] = {}
        for label, options in chosen.items():
            check_names("option of a stage's task", options, ("weight", "levels"))
            task = weighted[label]
            check_number("weight", weight := options.get("weight", task.weight))
            levels = level_range(label, options.get("levels"), task.levels)
            if weight:
                weights |= WeightedTask(label, weight, levels, task.finite and levels == task.levels).spread()
        if not weights:
            raise ConfigError("Every task of a stage has weight 0.")
        return _Stage(weights, stage.get("until_step", math.inf), stage.get("until_accuracy", math.inf))


def names_levels(stages: Any) -> bool:
    return any("levels" in options for stage in _checked(stages) for options in _tasks_of(stage).values())


def _checked(stages: Any) -> Sequence[Mapping[str, Any]]:
    if not isinstance(stages, list | tuple) or not stages or not all(isinstance(stage, Mapping) for stage in stages):
        raise ConfigError("`stages` must be a list of mappings, such as {tasks: {chain_sum: 1}, until_step: 100}.")
    return stages


def _tasks_of(stage: Mapping[str, Any]) -> dict[Any, Mapping[str, Any]]:
    """Each task's options, from a mapping by name, or from names and items as in a recipe's `tasks`."""
    tasks = stage.get("tasks") or {}
    if isinstance(tasks, Mapping):
        return {
            label: given if isinstance(given, Mapping) else {} if given is None else {"weight": given}
            for label, given in tasks.items()
        }
    listed = tasks if isinstance(tasks, list | tuple) else [tasks]
    items = [dict(item) if isinstance(item, Mapping) else {"name": item} for item in listed]
    return {item.pop("name", None): item for item in items}
