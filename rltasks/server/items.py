"""Making one numbered item of a reasoning-gym dataset. This runs in the workers, so it imports little."""

from collections.abc import Mapping
from typing import Any

from rltasks.errors import ConfigError
from rltasks.problems.entries import Ladder
from rltasks.server.limits import MAX_PROBLEM_CHARACTERS
from rltasks.sources.gym import GymTask
from rltasks.task import Problem, Task

METADATA = "dataset_metadata"  # the key of a problem's `data` that holds reasoning-gym's own metadata


def gym_of(task: Task) -> GymTask | None:
    inner = task.rungs[0] if isinstance(task, Ladder) else task
    return inner if isinstance(inner, GymTask) else None


def make_item(task: Task, config: Mapping[str, Any], seed: int, index: int) -> Problem | None:
    """Return None for an item that is broken."""
    gym = gym_of(task)
    assert gym is not None
    problem, metadata = item = gym.entry(config, seed, index)
    if len(str(item)) > MAX_PROBLEM_CHARACTERS:
        raise ConfigError(f"a problem can have at most {MAX_PROBLEM_CHARACTERS:,} characters.")
    if problem:
        problem.data = {**problem.data, METADATA: metadata}
    return problem
