"""Sharing a prompt in a recurrent layer, such as Gated DeltaNet, Mamba or a short convolution.

Every such layer in transformers can go on from the state in a cache. So the layer runs on each distinct prompt, and
then on each continuation from a copy of its prompt's state. The gradient flows back through that state.
"""

import copy
import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.autograd.graph import saved_tensors_hooks
from transformers import DynamicCache

from rltasks.engine.patching import not_training

logger = logging.getLogger(__name__)

CACHE_ARGUMENTS = ("cache", "cache_params", "past_key_values")  # its name differs by model and by version
MOST_PADDING = 1.3  # a batch's tokens with padding, over those without,
FREE_PADDING = 256  # beyond this many, which cost less than another call
_STATES = ("conv_states", "recurrent_states")

_passes_gradient: dict[tuple[type, str], bool] = {}  # by the class of a layer and the type of a device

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
        tensor = partial(torch.as_tensor, device=device)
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
        self.back = tensor(_first_places(starts + ends))
        self._rows = [np.concatenate([prefixes[at], own]) for at, own in zip(owners, continuations, strict=True)]

    def run_apart(self, mixer: Mixer, hidden: torch.Tensor) -> torch.Tensor:
        """Return the layer's output without sharing: each prefix is computed again before each continuation."""
        batches = [_padded(self._rows, rows, left=False) for rows in _batches(self._rows)]
        outputs = [mixer.forward(hidden[0, places]).flatten(0, 1) for places in batches]
        return torch.cat(outputs)[_first_places(batches)][None]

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


def passes_gradient(mixer: Mixer, hidden: torch.Tensor) -> bool:
    """Whether this kind of layer, with the kernels now installed, sends a gradient back through its cached state."""
    if (kind := (type(mixer.module), hidden.device.type)) not in _passes_gradient:
        dropouts = [module for module in mixer.module.modules() if isinstance(module, torch.nn.Dropout)]
        # The hooks keep this pass out of any checkpoint's sight.
        with saved_tensors_hooks(lambda x: x, lambda x: x), not_training(dropouts):
            _passes_gradient[kind] = _gradients_agree(mixer, hidden)
        if not _passes_gradient[kind]:
            logger.warning(
                f"The kernels of {kind[0].__name__} pass no gradient through a cached state, so those layers compute "
                "a prompt once for each rollout. The other layers still share it."
            )
    return _passes_gradient[kind]


def _gradients_agree(mixer: Mixer, like: torch.Tensor) -> bool:
    noise = torch.randn(2, 1, 12, like.shape[-1], generator=torch.Generator().manual_seed(0)).to(like)
    inputs, slope = noise[0].clone().requires_grad_(), noise[1, :, 8:]
    scan = Scan([np.arange(8)], [np.arange(8, 12)], [0], like.device)
    try:
        outputs = scan.run(mixer, inputs)[0], scan.run_apart(mixer, inputs)
        ours, plain = (torch.autograd.grad((one[:, 8:] * slope).sum(), inputs)[0][0].float() for one in outputs)
    except RuntimeError:
        return False
    # The first four tokens are out of a convolution's reach, so they test the recurrent state alone.
    parts = zip((ours - plain).split(4), plain.split(4), strict=True)
    return all(error.norm() <= 0.1 * own.norm() + 1e-4 * plain.norm() for error, own in parts)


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


def _first_places(batches: Sequence[np.ndarray]) -> np.ndarray:
    """Return where each packed token first stands among the tokens of these batches."""
    places, where = np.unique(np.concatenate([batch.ravel() for batch in batches]), return_index=True)
    return where[places >= 0]


def _padded(runs: Sequence[np.ndarray], rows: Sequence[int], left: bool) -> np.ndarray:
    """Stack runs, padded with -1. A width of 1 would select the kernels for decoding, which have no gradient."""
    places = np.full((len(rows), max(len(runs[rows[0]]), 2)), -1)
    for line, row in zip(places, rows, strict=True):
        start = len(line) - len(runs[row]) if left else 0
        line[start : start + len(runs[row])] = runs[row]
    return places
