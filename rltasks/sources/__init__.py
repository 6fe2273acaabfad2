"""Loading a `Task` by its name.

Each source module has `load(name, ladder, *, options...) -> Task`, and is imported only when a task needs it. With
`ladder`, a generated task has all its difficulty levels. Without it, it has the one level that its config describes.
"""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from rltasks.errors import ConfigError, call_with
from rltasks.sources.balancing import balanced
from rltasks.sources.skews import SHARE_KEYS
from rltasks.task import FiniteTask, Task

_PREFIXES = ("core", "hf", "openenv")


def source_kind(name: object) -> str:
    """One of "gym", "core", "hf", "openenv" and "custom"."""
    if not isinstance(name, str):
        return "custom"
    prefix, colon, _ = name.partition(":")
    return "gym" if not colon else prefix if prefix in _PREFIXES else "custom"


def _module(kind: str) -> ModuleType:
    return import_module(f"rltasks.sources.{kind}")


def load_task(name: Any, options: Mapping[str, Any], *, ladder: bool = False) -> Task:
    kind = source_kind(name)
    bare = name.removeprefix(f"{kind}:") if kind in _PREFIXES else name
    task = call_with(_module(kind).load, options, f"option of {name}", bare, ladder)
    generated = kind in ("gym", "core") and not isinstance(task, FiniteTask)
    return balanced(task) if generated and SHARE_KEYS.isdisjoint(options.get("config") or ()) else task


def load_scorer(name: str) -> Task:
    """Load the scorer that a dataset row names. Only built-in ones load, so a row can't run code or call a server."""
    kind = source_kind(name)
    if not name or kind in ("custom", "openenv"):
        raise ConfigError(
            f"A row comes from the task {name!r}, which this environment doesn't have. Add it to the mix."
        )
    return _module(kind).load_scorer(name.removeprefix(f"{kind}:"))


def list_tasks() -> list[str]:
    """Return the names of the built-in generated tasks: reasoning-gym's, and reasoning-core's if it is installed.

    Each works in `make` with no further options, and without a network.

    Example:
        >>> env = rltasks.mix([name for name in rltasks.list_tasks() if "sum" in name])
    """
    core = [f"core:{name}" for name in _module("core").names()] if find_spec("reasoning_core") else []
    return [*_module("gym").names(), *core]
