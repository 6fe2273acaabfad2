"""Regrouping an optimizer step's rollouts into fewer, fuller micro-batches with the same total gradient.

TRL's loss is a sum over rollouts, each divided by a normaliser of its micro-batch. So a rollout can move to any
micro-batch on any rank, or be left out if its advantage is zero, as long as its loss keeps the original normaliser.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from trl.trainer.utils import pad

Batch = dict[str, Any]

ROW_MEAN_LOSSES = ("grpo", "sapo", "dr_grpo", "luspo")  # divided by the micro-batch's rows
TOKEN_MEAN_LOSSES = ("bnpo",)  # divided by the micro-batch's tokens
GLOBAL_LOSSES = ("dapo", "cispo", "vespo")  # divided by the generation batch's tokens
KNOWN_LOSSES = (*ROW_MEAN_LOSSES, *TOKEN_MEAN_LOSSES, *GLOBAL_LOSSES)

# A row whose prompt is shared still holds its own copy of the prompt's keys and values, which take at most this share
# of the memory of a token's activations.
SHARED_PROMPT_COST = 1 / 8

ORIGINS = "rltasks_origins"  # a key in a new micro-batch: for each rollout, the number of the one that it came from

_COMPLETION_PADDING = {
    "completion_ids": 0,
    "completion_mask": 0,
    "tool_mask": 0,
    "old_per_token_logps": 0,
    "ref_per_token_logps": 0,
    "sampling_per_token_logps": 0,
    "sampling_mask": -1,
}
_KNOWN_KEYS = {*_COMPLETION_PADDING, "prompt_ids", "prompt_mask", "advantages", "num_items_in_batch"}


class MicroBatch(NamedTuple):
    inputs: Batch
    loss_scale: float


class _Row(NamedTuple):
    batch: Batch
    origin: int
    place: int
    prompt: tuple[int, ...]
    length: int
    trained: bool


def can_regroup(batch: Batch) -> bool:
    return batch.keys() <= _KNOWN_KEYS and batch["advantages"].dim() == 1


def regroup(
    ranks: Sequence[Sequence[Batch]],
    rank: int,
    loss_type: str,
    *,
    shared: bool,
    skip: bool,
    keep_count: bool,
    twice: bool,
) -> list[MicroBatch] | None:
    """Return this rank's new micro-batches, given every rank's on the CPU, or None if they would need more memory.

    Every rank gets the same number, and none is empty, so that collectives stay in step. With `shared`, a prompt costs
    its tokens once in a micro-batch. `skip` leaves out zero advantages. `keep_count` keeps the number of micro-batches.
    `twice` says that all but a rank's first will need another forward pass, so regrouping may not be worth it.
    """
    batches = [batch for own in ranks for batch in own]
    size = len(batches[0]["advantages"])
    before = [_rows(batch, origin, skip) for origin, batch in enumerate(batches)]
    rows = [row for own in before for row in own]
    if shared:
        budget = max(batch["prompt_ids"].numel() + batch["completion_ids"].numel() for batch in batches)
        groups = defaultdict(list)
        for row in rows:
            groups[row.prompt].append(row)
        rows = [row for group in groups.values() for row in group]
    else:
        budget = size
        rows.sort(key=lambda row: row.length)
    cost = _packed_cost if shared else lambda row, previous: 1
    trained = [row for row in rows if row.trained]
    per_rank = len(ranks[0]) if keep_count else max(1, -(-len(_split(trained, cost, budget)) // len(ranks)))
    bins = _balance(trained, cost, budget, per_rank * len(ranks))
    if per_rank > len(ranks[0]) or bins is None:
        return None
    if twice and _computed(bins) + _computed(bins[len(ranks) :]) / 3 >= _computed(before):
        return None
    spare = sorted((row for row in rows if not row.trained), key=lambda row: (not row.length, cost(row, None)))
    bins += [[row] for row in spare[: per_rank * len(ranks) - len(bins)]]
    return [_collate(own, loss_type, size, shared) for own in bins[rank :: len(ranks)]]


def _rows(batch: Batch, origin: int, skip: bool) -> list[_Row]:
    ids, masks = batch["prompt_ids"].numpy(), batch["prompt_mask"].bool().numpy()
    lengths, advantages = batch["completion_mask"].sum(1).tolist(), batch["advantages"].tolist()
    return [
        _Row(batch, origin, at, tuple(ids[at][masks[at]].tolist()), length, not skip or bool(length and advantages[at]))
        for at, length in enumerate(lengths)
    ]


def _packed_cost(row: _Row, previous: _Row | None) -> float:
    return row.length + len(row.prompt) * (SHARED_PROMPT_COST if previous and previous.prompt == row.prompt else 1)


def _computed(bins: Sequence[Sequence[_Row]]) -> int:
    """Return the tokens that go through the model when each bin shares its prompts."""
    return sum(sum(row.length for row in own) + sum(map(len, {row.prompt for row in own})) for own in bins)


def _split(rows: Sequence[_Row], cost: Callable[..., float], capacity: float) -> list[list[_Row]]:
    bins: list[list[_Row]] = []
    load = 0.0
    for row in rows:
        if not bins or (load := load + cost(row, bins[-1][-1])) > capacity:
            bins.append([])
            load = cost(row, None)
        bins[-1].append(row)
    return bins


def _balance(rows: Sequence[_Row], cost: Callable[..., float], budget: int, count: int) -> list[list[_Row]] | None:
    """Cut the rows into `count` consecutive runs, or one per row if that is fewer, of as even a cost as possible."""
    if len(bins := _split(rows, cost, budget)) > count:
        return None
    low, high = 0, budget
    while count > 1 and high - low > max(1, budget // 100):
        middle = (low + high) // 2
        if len(trial := _split(rows, cost, middle)) <= count:
            bins, high = trial, middle
        else:
            low = middle
    while len(bins) < min(count, len(rows)):
        at = max(range(len(bins)), key=lambda at: len(bins[at]))
        bins[at : at + 1] = [bins[at][: len(bins[at]) // 2], bins[at][len(bins[at]) // 2 :]]
    return bins


def _collate(rows: Sequence[_Row], loss_type: str, size: int, shared: bool) -> MicroBatch:
    inputs = {key: value for key, value in rows[0].batch.items() if not value.dim()}
    for key in ("prompt_ids", "prompt_mask"):  # their padding stays, since absolute positions depend on it
        inputs[key] = pad([row.batch[key][row.place] for row in rows], padding_side="left")
    width = max(1, *(row.length if shared else row.batch["completion_ids"].shape[1] for row in rows))
    for key in _COMPLETION_PADDING.keys() & rows[0].batch.keys():
        inputs[key] = pad([row.batch[key][row.place, :width] for row in rows], _COMPLETION_PADDING[key])
    inputs["advantages"] = torch.stack([row.batch["advantages"][row.place] for row in rows])
    inputs[ORIGINS] = torch.tensor([row.origin for row in rows])
    if loss_type in TOKEN_MEAN_LOSSES:  # each row's normaliser differs, and the loss is linear in its advantage
        inputs["advantages"] = inputs["advantages"] / torch.tensor([_tokens(row.batch) for row in rows])
        return MicroBatch(inputs, _tokens(inputs))
    return MicroBatch(inputs, len(rows) / size if loss_type in ROW_MEAN_LOSSES else 1.0)


def _tokens(batch: Batch) -> int:
    return max(1, int((batch["completion_mask"] * batch.get("tool_mask", 1)).sum()))
