"""Evaluating a model on an environment, and reporting on runs. Public names load on first use."""

from typing import TYPE_CHECKING

from rltasks.utils.imports import lazy_names

if TYPE_CHECKING:  # `lazy_names` reads this list
    from rltasks.evaluation.comparison import compare as compare
    from rltasks.evaluation.evaluator import Result as Result
    from rltasks.evaluation.evaluator import evaluate as evaluate
    from rltasks.evaluation.profiling import profile as profile
    from rltasks.evaluation.report import write_report as write_report
    from rltasks.evaluation.rescoring import rescore as rescore

__all__, __getattr__, __dir__ = lazy_names(__name__)
