"""Comparing two results problem by problem, so that differences in difficulty don't widen the interval."""

import logging
import os
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from rltasks.errors import ConfigError
from rltasks.evaluation.evaluator import Result
from rltasks.evaluation.records import FORMAT
from rltasks.evaluation.statistics import by, paired_interval, tallies

logger = logging.getLogger(__name__)

_CONDITIONS = ("temperature", "top_p", "max_completion_length", "answer_format", "max_turns")


def compare(before: Result | str | os.PathLike[str], after: Result | str | os.PathLike[str]) -> dict[str, Any]:
    """Compare two evaluations on the problems that both of them scored.

    Example:
        >>> change = compare("evals/before", "evals/after")
        >>> print(change["difference"], change["interval"])

    Args:
        before: A `Result`, or the folder of one.
        after: The same for the second evaluation.

    Returns:
        The accuracies "before" and "after" on "n" problems, their "difference" with its 95% "interval", and how many
        problems got "better" and "worse". "tasks" has the same for each task. "unpaired" counts the problems left out.
    """
    first, second = Result.read(before), Result.read(after)
    old, new = (
        {key: right / total for key, (right, total) in tallies(result.records).items()} for result in (first, second)
    )
    if not (shared := [key for key in old if key in new]):
        raise ConfigError("These results have no graded problem in common. Evaluate both on the same tasks.")
    if unpaired := len(old) + len(new) - 2 * len(shared):
        logger.warning(f"{unpaired:,} problems were graded in only one of the results, and are left out.")
    if differing := [name for name in _CONDITIONS if first.settings.get(name) != second.settings.get(name)]:
        logger.warning(f"These evaluations differ in {', '.join(differing)}.")
    task_of = {record.id: record.task for record in first.records}

    def figures(keys: Sequence[str]) -> dict[str, Any]:
        differences = [new[key] - old[key] for key in keys]
        return {
            "n": len(keys),
            "before": fmean(old[key] for key in keys),
            "after": fmean(new[key] for key in keys),
            "difference": fmean(differences),
            "interval": paired_interval(differences),
            "better": sum(difference > 0 for difference in differences),
            "worse": sum(difference < 0 for difference in differences),
        }

    tasks = {task: figures(keys) for task, keys in by(shared, task_of.__getitem__).items()}
    return {"format": FORMAT, **figures(shared), "unpaired": unpaired, "tasks": tasks}
