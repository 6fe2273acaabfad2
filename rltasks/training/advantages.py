"""Correcting TRL's advantages, so that each reward's effect on the gradient follows its weight."""

from collections.abc import Sequence
from typing import Any

import torch
from trl.trainer.utils import nanstd

from rltasks.rewards import Correctness
from rltasks.rewards.functions import Weighted
from rltasks.rewards.shaping import TRL_EPSILON, allowed_share

ROUNDING = 1e-6  # an advantage smaller than this is a rounding error


def weigh(
    advantages: torch.Tensor, rewards: torch.Tensor, functions: Sequence[Any], weights: torch.Tensor, args: Any
) -> torch.Tensor:
    """Return the advantages to train on. `rewards` has a row for each rollout and a column for each function.

    Normalising makes any difference in a group as large as that between a right and a wrong answer. So if a shaping
    reward varies, and the totals differ by less than a right answer earns, TRL's advantages shrink by that ratio.
    """
    grouped = rewards.view(-1, args.num_generations, len(functions))
    each_alone = args.multi_objective_aggregation == "normalize_then_sum"
    main = next((at for at, function in enumerate(functions) if isinstance(function, Correctness)), None)
    if main is not None and each_alone:  # normalising cancelled the weight that each of our functions applies
        own = [abs(each.weight) if isinstance(each, Correctness | Weighted) else 1.0 for each in functions]
        normalised = (grouped - grouped.nanmean(1, keepdim=True)) / (nanstd(grouped, dim=1, keepdim=True) + TRL_EPSILON)
        varies = _spread(grouped)[:, None] > 0
        total = (normalised * varies * weights * weights.new_tensor(own)).nansum(-1).flatten()
        advantages = total / (total.std() + TRL_EPSILON)
    if main is not None and (each_alone or args.scale_rewards != "none"):
        weighted = (grouped * weights).nan_to_num()
        spreads = _spread(weighted.sum(-1))
        shaped = (_spread(weighted).index_fill(1, torch.tensor([main]), 0) > 0).any(1)
        if each_alone or args.scale_rewards == "batch":  # one deviation divides the whole batch
            spreads, shaped = spreads.max().expand_as(spreads), shaped.any().expand_as(shaped)
        right_answer = abs(functions[main].weight * float(weights[main]))
        shares = torch.tensor([allowed_share(spread, right_answer) for spread in spreads.tolist()])
        advantages = advantages * shares.where(shaped, 1).repeat_interleave(args.num_generations)
    return advantages * (advantages.abs() > ROUNDING) if each_alone else advantages


def _spread(grouped: torch.Tensor) -> torch.Tensor:
    """Return each group's highest value less its lowest, ignoring NaN."""
    return grouped.nan_to_num(-torch.inf).amax(1) - grouped.nan_to_num(torch.inf).amin(1)
