"""Reasoning environments, trustworthy rewards and curricula for TRL's GRPO.

Public names load on first use, so importing the package loads neither torch nor a source.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "ChatEnvironment": "chat.environment",
    "ConfigError": "errors",
    "CurriculumCallback": "training.callback",
    "EpisodeError": "errors",
    "Environment": "environment",
    "GRPOTrainer": "training.trainer",
    "Problem": "task",
    "Task": "task",
    "TaskError": "errors",
    "Turn": "task",
    "evaluate": "evaluation",
    "list_tasks": "sources",
    "make": "environment",
    "mix": "environment",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rltasks' has no attribute {name!r}")
    return getattr(import_module(f"rltasks.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
