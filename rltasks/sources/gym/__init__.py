"""reasoning-gym's tasks."""

import random
from collections.abc import Mapping
from typing import Any

from rltasks.errors import check_names
from rltasks.task import Problem, Task


class GymTask(Task):
    scratch = True

    def __init__(self, name: str, configs: list[dict[str, Any]]) -> None:
        self.name, self.configs, self.levels = name, configs, len(configs)

    def prepare(self) -> None:
        import reasoning_gym

        self._datasets = [reasoning_gym.create_dataset(self.name, seed=0, **config) for config in self.configs]

    def generate(self, rng: random.Random, level: int) -> Problem | None:
        item = self._datasets[level][rng.getrandbits(31)]
        return Problem(item["question"], item["answer"])


def names() -> list[str]:
    from reasoning_gym.factory import DATASETS

    return sorted(set(DATASETS) - {"composite"})


def load(name: str, ladder: bool, *, config: Mapping[str, Any] | None = None) -> Task:
    check_names("task", [name], names())
    return GymTask(name, [dict(config or {})])


def load_scorer(name: str) -> Task:
    return load(name, False)
