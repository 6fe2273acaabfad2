"""Token-by-token decoding from prompts that were each computed once, within a budget of memory."""

import logging
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import psutil
import torch

from rltasks.engine.cache import Cache, Prefill

logger = logging.getLogger(__name__)

PREFILL_TOKENS = 16_384  # the most prompt tokens in one forward pass
CACHE_BLOCK = 16  # the cache grows by at least this many columns, so its size follows the text and not the limit
GRAPH_BLOCK = 256  # the same, where growing means capturing a new graph
MEMORY_SHARE = 0.6  # of the free memory, for the cache; the rest is for activations and logits


def cache_budget(device: torch.device) -> int:
    if device.type != "cuda":
        return int(MEMORY_SHARE * psutil.virtual_memory().available)
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(MEMORY_SHARE * (torch.cuda.mem_get_info(device)[0] + reusable))


class Decoder:
    """A batch of rows and their cache. It takes the first `rows` prompts: as many as fit in memory, and at least one.

    With `graphs`, a step is captured as a CUDA graph and replayed until the batch changes shape: on a GPU, launching
    a step's kernels takes several times as long as running them.
    """

    def __init__(self, model: Any, prompts: Sequence[Sequence[int]], max_new_tokens: int, graphs: bool) -> None:
        self.model, self.limit, self.budget = model, max_new_tokens, cache_budget(model.device)
        self.block = GRAPH_BLOCK if graphs else CACHE_BLOCK
        self.used = 0  # columns
        self.logits = self._prefill(prompts, min(self.limit, self.block))
        self.graphs = graphs and not self.cache.states  # checking a graph repeats a step, which would advance a state
        self._graph: tuple[torch.cuda.CUDAGraph, torch.Tensor, torch.Tensor] | None = None
        self._graph_checked = False

    def _prefill(self, prompts: Sequence[Sequence[int]], capacity: int) -> torch.Tensor:
        numbers: dict[tuple[int, ...], int] = {}
        owners = [numbers.setdefault(tuple(prompt), len(numbers)) for prompt in prompts]
        distinct, width = list(numbers), max(map(len, prompts))
        step = max(PREFILL_TOKENS // width, 1)
        parts: list[Prefill] = []
        logits = []
        while len(parts) * step <= max(owners):
            parts.append(part := Prefill(distinct[len(parts) * step :][:step], self.model.device))
            last = torch.tensor([own[-1] for own in part.places], device=self.model.device)
            logits.append(self.model(**part.inputs(), logits_to_keep=last).logits[0])
            token_bytes, row_bytes = parts[0].costs()
            prompt_bytes = width * token_bytes + row_bytes
            # Half of the budget is left for growth, and for the prompts that need a second block.
            while len(owners) > 1 and (
                (max(owners) + 1) * prompt_bytes + len(owners) * (capacity * token_bytes + row_bytes) > self.budget / 2
            ):
                del owners[len(owners) * 7 // 8 :]
        self.rows, self.cache = len(owners), Cache(parts, owners, capacity)
        return torch.cat(logits)[owners]

    def room(self) -> int:
        """Return how many rows can take another step within the budget."""
        rows, capacity = len(self.logits), self._next_capacity()
        while rows > 1 and capacity > self.cache.capacity and self.cache.size(rows, capacity) > self.budget:
            rows = rows * 3 // 4
        return rows

    def _next_capacity(self) -> int:
        if self.used < self.cache.capacity:
            return self.cache.capacity
        return min(self.limit, self.used + max(self.block, self.used // 128 * 16))

    def keep(self, alive: Sequence[bool]) -> list[int] | None:
        """Drop finished rows by moving the last rows into their places. Return the new order, or None if unchanged."""
        count = sum(alive)
        if count == len(alive) or (self.graphs and 2 * count > len(alive) and self.used < self.cache.capacity):
            return None
        movers = (row for row in range(count, len(alive)) if alive[row])
        order = [row if alive[row] else next(movers) for row in range(count)]
        self._graph = None
        self.cache.keep(order)
        return order

    def step(self, tokens: torch.Tensor) -> None:
        """Feed one token to each row, and leave the next token's logits in `logits`."""
        if (capacity := self._next_capacity()) > self.cache.capacity:
            self._graph = None
            self.cache.grow(capacity)
        self.used += 1
        if self.graphs and self._graph_checked:
            self.logits = self._replay(tokens)
        else:
            self.logits = self._forward(tokens)
            if self.graphs and (obstacle := self._why_no_graph(tokens)):
                _report(obstacle)
                self.graphs, self._graph = False, None
            self._graph_checked = True
        self.cache.column += 1

    def _forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(**self.cache.inputs(tokens)).logits[:, 0]

    def _replay(self, tokens: torch.Tensor) -> torch.Tensor:
        if self._graph is None:
            graph, fed = torch.cuda.CUDAGraph(), tokens.clone()
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._graph = (graph, fed, self._forward(fed))
        graph, fed, logits = self._graph
        fed.copy_(tokens)
        graph.replay()
        return logits

    def _why_no_graph(self, tokens: torch.Tensor) -> str | None:
        """Check that a graph repeats the last step. Hooks and custom kernels may wait on the GPU or escape capture."""
        try:
            with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
                torch.cuda.set_sync_debug_mode("error")  # a wait would break the capture, and the GPU's state with it
            self._forward(tokens)
        except RuntimeError:
            return "the model waits for the GPU during a step"
        finally:
            torch.cuda.set_sync_debug_mode("default")
        if (self._replay(tokens) - self.logits).norm() <= 0.05 * self.logits.norm():
            return None
        return "a captured step gives other logits than a plain one"


@cache
def _report(obstacle: str) -> None:
    logger.warning(f"rltasks decodes without a CUDA graph, which is slower, because {obstacle}.")
