"""Evaluating a model on an environment, and reporting on runs. Public names load on first use."""

from typing import TYPE_CHECKING

from rltasks.utils.imports import lazy_names

if TYPE_CHECKING:  # for editors, which don't run `__getattr__`
    from rltasks.evaluation.comparison import compare as compare
    from rltasks.evaluation.evaluator import Result as Result
    from rltasks.evaluation.evaluator import evaluate as evaluate
    from rltasks.evaluation.profiling import profile as profile
    from rltasks.evaluation.report import write_report as write_report
    from rltasks.evaluation.rescoring import rescore as rescore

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


def __dir__() -> list[str]:
    return __all__
