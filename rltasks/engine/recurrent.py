"""Sharing a prompt in a recurrent layer, such as Gated DeltaNet, Mamba or a short convolution.

Every such layer in transformers can go on from the state in a cache. So the layer runs on each distinct prompt, and
then on each continuation from a copy of its prompt's state. The gradient flows back through that state.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cache
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import DynamicCache

CACHE_ARGUMENTS = ("cache", "cache_params", "past_key_values")  # its name differs by model and by version
MOST_PADDING = 1.3  # a batch's tokens with padding, over those without,
FREE_PADDING = 256  # beyond this many, which cost less than another call
_STATES = ("conv_states", "recurrent_states")

State = Any  # one layer's part of a transformers cache, with a row for each sequence


class Mixer(NamedTuple):
    """A recurrent layer, with the `forward` that it has when no layout is in charge."""

    module: Any
    forward: Callable[..., torch.Tensor]
    config: Any

    def run(self, hidden: torch.Tensor, state: State = None, mask: Any = None) -> tuple[torch.Tensor, State]:
        """Go on from `state`, which is changed in place, or else from the start. `mask` hides padding on the left."""
        holder, at = DynamicCache(config=self.config), self.module.layer_idx
        if state is not None:
            holder.layers[at] = state
        output = self.forward(hidden, attention_mask=mask, **{_cache_argument(type(self.module).forward): holder})
        return output, holder.layers[at]


@cache
def _cache_argument(forward: Callable[..., Any]) -> str:
    return next(name for name in CACHE_ARGUMENTS if name in signature(forward).parameters)


def select(states: Sequence[State], rows: torch.Tensor) -> State:
    """Return a new state with these rows, numbered through all of `states`."""
    chosen = copy.copy(states[0])
    for name, value in vars(states[0]).items():
        if name in _STATES:
            parts = {key: [getattr(state, name)[key] for state in states] for key in value}
            value = {key: None if own[0] is None else torch.cat(own)[rows] for key, own in parts.items()}
        setattr(chosen, name, copy.copy(value) if isinstance(value, dict) else value)
    return chosen


def row_bytes(state: State) -> int:
    return sum(tensor[0].nbytes for name in _STATES for tensor in getattr(state, name).values() if tensor is not None)


class Scan:
    """The batches in which a recurrent layer runs over a packed row.

    Args:
        prefixes: The places of each distinct prefix's tokens in the row.
        continuations: The places of each continuation's tokens.
        owners: The number of each continuation's prefix.
    """

    def __init__(
        self, prefixes: Sequence[np.ndarray], continuations: Sequence[np.ndarray], owners: Sequence[int], device: Any
    ) -> None:
        tensor = lambda array: torch.as_tensor(array, device=device)  # noqa: E731
        firsts = _batches(prefixes)
        self.order = tensor(np.argsort(np.concatenate(firsts)))  # each prefix's row among the states
        starts = [_padded(prefixes, rows, left=True) for rows in firsts]
        rests = [rows for rows in _batches(continuations) if len(continuations[rows[0]])]
        ends = [_padded(continuations, rows, left=False) for rows in rests]
        self.starts = [tensor(places) for places in starts]
        self.ends = [
            (tensor(places), self.order[tensor(np.take(owners, rows))])
            for places, rows in zip(ends, rests, strict=True)
        ]
        places, where = np.unique(np.concatenate([one.ravel() for one in starts + ends]), return_index=True)
        self.back = tensor(where[places >= 0])  # each packed token's place among the outputs

    def run(self, mixer: Mixer, hidden: torch.Tensor) -> tuple[torch.Tensor, State]:
        """Return the layer's output, and its state after each prefix."""
        outputs, states = [], []
        for places in self.starts:
            mask = places >= 0
            output, state = mixer.run(hidden[0, places] * mask[..., None], mask=mask)
            outputs.append(output.flatten(0, 1))
            states.append(state)
        for places, rows in self.ends:
            state = select(states, rows)
            state.update_recurrent_state = lambda new, *_, **__: new  # the backward pass needs the old one intact
            outputs.append(mixer.run(hidden[0, places], state)[0].flatten(0, 1))
        return torch.cat(outputs).index_select(0, self.back)[None], select(states, self.order)


def _batches(runs: Sequence[np.ndarray]) -> list[list[int]]:
    """Number the runs, and group those of similar length, longest first."""
    batches: list[list[int]] = []
    real = 0
    for at in sorted(range(len(runs)), key=lambda at: -len(runs[at])):
        real += len(runs[at])
        if not batches or (len(batches[-1]) + 1) * len(runs[batches[-1][0]]) > MOST_PADDING * real + FREE_PADDING:
            batches.append([])
            real = len(runs[at])
        batches[-1].append(at)
    return batches


def _padded(runs: Sequence[np.ndarray], rows: Sequence[int], left: bool) -> np.ndarray:
    """Stack runs, padded with -1. A width of 1 would select the kernels for decoding, which have no gradient."""
    places = np.full((len(rows), max(len(runs[rows[0]]), 2)), -1)
    for line, row in zip(places, rows, strict=True):
        start = len(line) - len(runs[row]) if left else 0
        line[start : start + len(runs[row])] = runs[row]
    return places
