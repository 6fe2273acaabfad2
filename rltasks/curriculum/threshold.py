"""The Reasoning Gym paper's rule: a task trains on all levels up to a top one, which moves with its recent accuracy."""

from collections.abc import Sequence
from statistics import fmean

from rltasks.curriculum.base import Arm, Curriculum, Group, WeightedTask
from rltasks.errors import check_number


class Threshold(Curriculum):
    def __init__(self, tasks: Sequence[WeightedTask], up: float = 0.7, down: float = 0.1, window: int = 16) -> None:
        super().__init__(tasks)
        check_number("up", up, most=1)
        check_number("down", down, most=up)
        check_number("window", window, least=1, most=100_000, whole=True)
        self.up, self.down, self.window = up, down, window
        self.levels = {task.label: task.levels for task in tasks}
        self.state = {task.label: {"level": task.levels[0], "recent": []} for task in tasks}

    def weights(self, step: int) -> dict[Arm, float]:
        weights: dict[Arm, float] = {}
        for task in self.tasks:
            reached = [level for level in task.levels if level <= self.state[task.label]["level"]]
            weights |= {Arm(task.label, level): task.weight / len(reached) for level in reached}
        return weights

    def update(self, groups: Sequence[Group]) -> None:
        """Every group counts, also one that stands in for a level without problems. A task moves once a batch."""
        moved = set()
        for group in groups:
            if group.task in moved:
                continue
            state, levels = self.state[group.task], self.levels[group.task]
            recent = state["recent"] = [*state["recent"], group.accuracy][-self.window :]
            at = levels.index(state["level"]) + (fmean(recent) > self.up) - (fmean(recent) < self.down)
            if len(recent) == self.window and 0 <= at < len(levels) and levels[at] != state["level"]:
                state.update(level=levels[at], recent=[])
                moved.add(group.task)
