"""Keeping a shaping reward to its weight under TRL's own `GRPOTrainer`.

GRPO divides a group's rewards by their standard deviation. If all of a group's answers are equally right, a difference
of 0.2 in the format reward then counts as much as a right answer. `rltasks.GRPOTrainer` scales such advantages back.
In TRL's trainer we control only the rewards, but it adds 1e-4 to the deviation. So we move the group's shaping rewards
towards their mean, until that constant shrinks the advantages by the same amount.
"""

import inspect
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

TRL_EPSILON = 1e-4


def allowed_share(spread: float, correctness_weight: float) -> float:
    """Return the share of their normalised size that advantages keep, when their rewards differ by `spread`."""
    return min(1.0, spread / correctness_weight) if correctness_weight else 1.0


def shrink_for_trl(
    trainer: Any, function: Any, values: list[float | None], correctness: Any, earned: Sequence[float]
) -> list[float | None]:
    """Return `values`, this rank's rewards from `function`, shrunk. `earned` are its rewards from `correctness`."""
    each_alone = getattr(trainer, "multi_objective_aggregation", None) == "normalize_then_sum"
    normalises = each_alone or getattr(trainer, "scale_rewards", None) == "group"
    if not normalises or not trainer.model.training or getattr(trainer, "weighs_shaping", False):
        return values
    rows, start, size = list(zip(values, earned, strict=True)), 0, trainer.num_generations
    if len(rows) % size:  # groups span ranks
        if inspect.iscoroutinefunction(function.__call__):  # async rewards finish in any order, so they can't gather
            return values
        from accelerate.utils import gather_object

        start, rows = trainer.accelerator.process_index * len(rows), gather_object(rows)
    weights = {id(each): abs(float(w)) for each, w in zip(trainer.reward_funcs, trainer.reward_weights, strict=True)}
    own, main = (1.0 if each_alone else weights.get(id(each), 1.0) for each in (function, correctness))
    shrunk: list[float | None] = []
    for at in range(0, len(rows), size):
        group, scores = zip(*rows[at : at + size], strict=True)
        tied = each_alone or min(scores) == max(scores)
        shrunk += _shrunk(group, own, main * correctness.weight, each_alone) if tied else group
    return shrunk[start : start + len(values)]


def _shrunk(group: Sequence[Any], weight: float, correctness_weight: float, each_alone: bool) -> list[Any]:
    if not each_alone and any(value is not None for value in group):
        group = [value or 0.0 for value in group]  # as TRL's sum counts a None
    known = [value for value in group if value is not None]
    share = allowed_share(weight * (max(known) - min(known)), correctness_weight) if known else 0
    if not 0 < share < 1:
        return list(group)
    mean, factor = fmean(known), min(1.0, TRL_EPSILON * share / (1 - share) / (weight * stdev(known)))
    return [None if value is None else mean + factor * (value - mean) for value in group]
