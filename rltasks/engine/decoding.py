"""Token-by-token decoding from prompts that were each computed once."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import pad

from rltasks.engine.attention import masked_attention, model_inputs
from rltasks.engine.packing import Packing

PREFILL_TOKENS = 16_384  # the most prompt tokens in one forward pass
CACHE_BLOCK = 32  # the cache grows by at least this many columns, so its size follows the text and not the limit
GRAPH_BLOCK = 256  # the same, where growing means capturing a new graph


class _Prefill(Packing):
    """A packing of prompts alone, which keeps each layer's keys and values for the cache."""

    def __init__(self, prompts: Sequence[Sequence[int]], device: torch.device) -> None:
        super().__init__(prompts, [()] * len(prompts), device)
        self.states: dict[int, torch.Tensor] = {}

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, window: int | None
    ) -> torch.Tensor:
        self.states[layer] = torch.cat([key, value])
        return super().attend(layer, query, key, value, scale, window)


class Decoder:
    """A batch of rows and their cache. Prompts are aligned on the right, so that every row writes the same column.

    With `graphs`, a step is captured as a CUDA graph and replayed until the batch changes shape: on a GPU, launching
    a step's kernels takes several times as long as running them.
    """

    def __init__(self, model: Any, prompts: Sequence[Sequence[int]], max_new_tokens: int, graphs: bool) -> None:
        self.model = model
        self.graphs = graphs
        device = model.device
        self.used = max(map(len, prompts))  # columns
        self.limit = _round_up(self.used + max_new_tokens)
        self.block = GRAPH_BLOCK if graphs else CACHE_BLOCK
        self.capacity = min(self.limit, _round_up(self.used + self.block))
        self.first = torch.tensor([self.used - len(prompt) for prompt in prompts], device=device)
        self.column = torch.tensor([self.used], device=device)
        self.cache: dict[int, torch.Tensor] = {}  # by layer: (keys and values, rows, heads, columns, size)
        self.logits = self._prefill(prompts)
        self._masks: dict[int | None, torch.Tensor] = {}
        self._graph: tuple[torch.cuda.CUDAGraph, torch.Tensor, torch.Tensor] | None = None
        self._graph_checked = False

    def _prefill(self, prompts: Sequence[Sequence[int]]) -> torch.Tensor:
        distinct = {prompt: at for at, prompt in enumerate(dict.fromkeys(map(tuple, prompts)))}
        step = max(PREFILL_TOKENS // self.used, 1)
        parts = [_Prefill(list(distinct)[at : at + step], self.first.device) for at in range(0, len(distinct), step)]
        logits, places, offset = [], [], 0
        for part in parts:
            last = torch.tensor([own[-1] for own in part.prefix_places], device=self.first.device)
            logits.append(self.model(**part.inputs(self.model.config), logits_to_keep=last).logits[0])
            columns = np.arange(self.capacity) - self.used
            places += [offset + own.take(columns + len(own), mode="clip") for own in part.prefix_places]
            offset += part.prefix_tokens
        rows = [distinct[tuple(prompt)] for prompt in prompts]
        index = torch.from_numpy(np.stack(places))
        for layer in list(parts[0].states):
            states = torch.cat([part.states.pop(layer) for part in parts], dim=2)
            self.cache[layer] = states[:, :, index.to(states.device)].transpose(1, 2)[:, rows].contiguous()
        return torch.cat(logits)[rows]

    def step(self, tokens: torch.Tensor) -> None:
        """Feed one token to each row, and leave the next token's logits in `logits`."""
        if self.used == self.capacity:
            extra = min(self.limit - self.capacity, _round_up(max(self.block, self.capacity // 8)))
            for layer, states in self.cache.items():
                self.cache[layer] = pad(states, (0, 0, 0, extra))
            self.capacity += extra
            self._graph = None
        self.used += 1
        if self.graphs and self._graph_checked:
            self.logits = self._replay(tokens)
        else:
            self.logits = self._forward(tokens)
            self.graphs = self._graph_checked = self.graphs and self._replay_matches(tokens)
        self.column += 1

    def keep(self, alive: Sequence[bool]) -> list[int] | None:
        """Drop finished rows by moving the last rows into their places. Return the new order, or None if unchanged."""
        count = sum(alive)
        if count == len(alive) or (self.graphs and 2 * count > len(alive)):
            return None
        holes = [row for row in range(count) if not alive[row]]
        movers = [row for row in range(count, len(alive)) if alive[row]]
        order = list(range(count))
        for hole, mover in zip(holes, movers, strict=True):
            order[hole] = mover
        into, source = (torch.tensor(rows, dtype=torch.long, device=self.first.device) for rows in (holes, movers))
        for layer, states in self.cache.items():
            if holes:
                states[:, into, :, : self.used] = states[:, source, :, : self.used]
            self.cache[layer] = states[:, :count]
        self.first, self._graph = self.first[order], None
        return order

    def _forward(self, tokens: torch.Tensor) -> torch.Tensor:
        self._masks = {}
        inputs = model_inputs(self.model.config, self, tokens[:, None], (self.column - self.first)[:, None])
        return self.model(**inputs).logits[:, 0]

    def _replay(self, tokens: torch.Tensor) -> torch.Tensor:
        if self._graph is None:
            graph, fed = torch.cuda.CUDAGraph(), tokens.clone()
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._graph = (graph, fed, self._forward(fed))
        graph, fed, logits = self._graph
        fed.copy_(tokens)
        graph.replay()
        return logits

    def _replay_matches(self, tokens: torch.Tensor) -> bool:
        """Check that a graph repeats the last step. Hooks and custom kernels may wait on the GPU or escape capture."""
        try:
            with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
                torch.cuda.set_sync_debug_mode("error")  # a wait would break the capture, and the GPU's state with it
            self._forward(tokens)
        except RuntimeError:
            return False
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return bool((self._replay(tokens) - self.logits).norm() <= 0.05 * self.logits.norm())

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, window: int | None
    ) -> torch.Tensor:
        states = self.cache[layer]
        states.index_copy_(3, self.column, torch.stack([key, value]))
        if window not in self._masks:
            columns = torch.arange(self.capacity, device=query.device)
            first = self.first.clamp(min=self.column - window + 1) if window else self.first
            hidden = (columns < first[:, None]) | (columns > self.column)
            self._masks[window] = query.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)[:, None, None]
        return masked_attention(query, states[0], states[1], self._masks[window], scale).transpose(1, 2)


def _round_up(columns: int) -> int:
    """GPU attention kernels want aligned masks."""
    return -(-columns // 16) * 16
