"""Making reasoning-gym's numbered items. This runs in the workers, so it imports little."""

import json
import time
from collections.abc import Sequence
from typing import Any

from rltasks import workers
from rltasks.errors import ConfigError
from rltasks.problems.entries import Ladder
from rltasks.server.limits import MAX_PROBLEM_CHARACTERS
from rltasks.sources.gym import GymTask
from rltasks.task import Problem, Task

BATCH_SECONDS = 0.01


def gym_of(task: Task) -> GymTask | None:
    inner = task.rungs[0] if isinstance(task, Ladder) else task
    return inner if isinstance(inner, GymTask) else None


def make_items(
    task: Task, config: str, seed: int, indices: Sequence[int]
) -> list[tuple[Problem | None, dict[str, Any]]]:
    """The first of these items with its metadata, and as many of the rest as can be made in a moment."""
    gym, options, items = gym_of(task), json.loads(config), []
    assert gym is not None
    start = time.process_time()
    for index in indices:
        workers.heartbeat()
        items.append(item := gym.entry(options, seed, index))
        if len(str(item)) > MAX_PROBLEM_CHARACTERS:
            raise ConfigError(f"a problem can have at most {MAX_PROBLEM_CHARACTERS:,} characters.")
        if time.process_time() - start > BATCH_SECONDS:
            break
    return items
