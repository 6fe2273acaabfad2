"""Accuracies and their intervals. Attempts at one problem are correlated, so intervals count problems."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist, fmean
from typing import Any, TypeVar

from rltasks.evaluation.records import FORMAT, Record
from rltasks.scoring.shares import share_range

T = TypeVar("T")
K = TypeVar("K", str, int)

Z = NormalDist().inv_cdf(0.975)  # 95% intervals


def summarise(records: Iterable[Record]) -> dict[str, Any]:
    """Return a line for `evals.jsonl`, without `step`: the figures overall, in `tasks`, and in each task's `levels`."""
    records = list(records)
    tasks = {}
    for task, own in by(records, lambda record: record.task).items():
        levels = by(own, lambda record: record.level)
        tasks[task] = {**_figures(own), "levels": {str(level): _figures(some) for level, some in levels.items()}}
    return {"format": FORMAT, **_figures(records), "tasks": tasks}


def by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group the items by `key`, and sort the groups by it."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def tallies(records: Iterable[Record]) -> dict[str, tuple[int, int]]:
    """For each problem, how many attempts were right and how many were graded. A failed request is neither."""
    graded = by((record for record in records if record.error is None), lambda record: record.id)
    return {key: (sum(bool(record.correct) for record in own), len(own)) for key, own in graded.items()}


def pass_at(k: int, right: int, total: int) -> float:
    """The unbiased estimate of the chance that one of `k` attempts is right (Chen et al., 2021)."""
    return 1 - math.comb(total - right, k) / math.comb(total, k)


def interval(counts: Sequence[tuple[int, int]]) -> list[float]:
    """Wilson's interval for the mean accuracy of problems, at their effective sample size.

    With one attempt each, that size is the number of problems. With more, it grows as the variance between problems
    falls below that of a coin flip. Two imaginary problems of full variance keep a small set from underestimating it.
    """
    shares = [right / total for right, total in counts]
    size, mean = float(len(shares)), fmean(shares)
    if coin := mean * (1 - mean):
        variance = (math.fsum((share - mean) ** 2 for share in shares) + 2 * coin) / (size + 2)
        size = min(size * coin / variance, sum(total for _, total in counts))
    low, high = share_range(mean * size, size, Z)
    return [max(low, 0.0) if mean else 0.0, min(high, 1.0) if mean < 1 else 1.0]


def paired_interval(differences: Sequence[float]) -> list[float]:
    """An interval for the mean of per-problem differences.

    As in Agresti and Min (2005), half a gain, half a loss and one tie are added, so that few changes, or none, don't
    give an interval that is too narrow.
    """
    size = len(differences) + 2
    mean = math.fsum(differences) / size
    variance = (math.fsum(difference**2 for difference in differences) + 1) / size - mean**2
    reach = Z * math.sqrt(variance / size)
    return [max(mean - reach, -1.0), min(mean + reach, 1.0)]


def _figures(records: Sequence[Record]) -> dict[str, Any]:
    graded = [record for record in records if record.error is None]
    counts = list(tallies(graded).values())
    k = max((total for _, total in counts), default=0)
    sizes = sorted({k, *(2**power for power in range(k.bit_length()))} - {0})
    return {
        "accuracy": _mean(right / total for right, total in counts),
        "interval": interval(counts) if counts else None,
        "n": len(counts),
        "k": k,
        "pass_at": {
            str(size): fmean(pass_at(size, right, total) for right, total in counts if total >= size) for size in sizes
        },
        "signal": _mean(0 < right < total for right, total in counts if total > 1),
        "mean_score": _mean(record.score or 0.0 for record in graded),
        "samples": len(graded),
        "failed": len(records) - len(graded),
        "truncated": _mean(record.truncated for record in graded),
        "unreadable": _mean(record.unreadable for record in graded),
        "prompt_tokens": sum(record.prompt_tokens for record in records),
        "completion_tokens": sum(record.completion_tokens for record in records),
    }


def _mean(values: Iterable[float]) -> float | None:
    return fmean(values) if (values := list(values)) else None
