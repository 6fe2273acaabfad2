"""Reasoning environments, trustworthy rewards and curricula for TRL's GRPO.

Public names load on first use, so importing the package loads neither torch nor a source.
"""

from rltasks.imports import lazy_names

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
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
