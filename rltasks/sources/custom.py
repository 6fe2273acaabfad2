"""Users' own tasks: a `Task` object, a subclass, or the import path of either."""

import copy
from collections.abc import Mapping
from typing import Any

from rltasks.errors import ConfigError, call_with, check_names, check_number
from rltasks.task import Task
from rltasks.utils.imports import import_object

ASYNC_TIMEOUT = 300.0  # seconds for one call of an `async def score`, unless the task sets its own


def load(name: Any, ladder: bool, *, config: Mapping[str, Any] | None = None) -> Task:
    """`config` holds the arguments of the task's constructor."""
    found = import_object(name) if isinstance(name, str) else name
    if isinstance(found, type) and issubclass(found, Task):
        task = call_with(found, config or {}, f"config of {found.__name__}")
    elif not isinstance(found, Task):
        raise ConfigError(f"{name!r} is not a task. Give a task's name, or a subclass of rltasks.Task.")
    elif config:
        raise ConfigError(f"`config` needs a class to construct, but {name!r} is already an object.")
    else:
        task = copy.copy(found)
    task.name = task.name or type(task).__name__
    task.shows_output = True
    check_number(f"{task.name}.levels", task.levels, least=1, most=10_000, whole=True)
    check_number(f"{task.name}.concurrency", task.concurrency, least=1, most=10_000, whole=True)
    check_names(f"value of {task.name}.reads", [task.reads], ("answer", "reply"))
    if task.is_async and not any(
        "score_timeout" in vars(one) for one in (task, *type(task).__mro__) if one is not Task
    ):
        task.score_timeout = ASYNC_TIMEOUT
    return task
