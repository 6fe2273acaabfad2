"""The Reasoning Gym paper's rule: each task trains at one level, and moves up or down on its recent accuracy."""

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
        return {Arm(task.label, self.state[task.label]["level"]): task.weight for task in self.tasks}

    def update(self, groups: Sequence[Group]) -> None:
        for group in groups:
            state, levels = self.state[group.task], self.levels[group.task]
            if group.level != state["level"]:
                continue
            recent = state["recent"] = [*state["recent"], group.accuracy][-self.window :]
            at = levels.index(group.level) + (fmean(recent) > self.up) - (fmean(recent) < self.down)
            if len(recent) == self.window and 0 <= at < len(levels) and levels[at] != group.level:
                state.update(level=levels[at], recent=[])
