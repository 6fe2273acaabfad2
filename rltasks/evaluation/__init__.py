"""Evaluating a model on an environment, and reporting on runs. Public names load on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Result": "session",
    "compare": "comparison",
    "evaluate": "session",
    "profile": "profiling",
    "rescore": "rescoring",
    "write_report": "report",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if home := _HOMES.get(name):
        return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
