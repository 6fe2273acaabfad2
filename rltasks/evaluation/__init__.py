"""Evaluating a model on an environment, and reporting on runs. Public names load on first use."""

from rltasks.utils.imports import lazy_names

_HOMES = {
    "Result": "evaluator",
    "compare": "comparison",
    "evaluate": "evaluator",
    "profile": "profiling",
    "rescore": "rescoring",
    "write_report": "report",
}
__all__ = sorted(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
