"""What decoding remembers: each distinct prompt's keys and values once, and each row's own after them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import pad

from rltasks.engine.attention import Rule, additive, to_weights
from rltasks.engine.hooks import model_inputs
from rltasks.engine.packing import Packing
from rltasks.engine.recurrent import Mixer, State, row_bytes, select

Pair = list[torch.Tensor]  # keys and values, of shape (rows, heads, columns, size)


class Prefill(Packing):
    """A packing of distinct prompts alone, which keeps what each layer needs to go on from them."""

    def __init__(self, prompts: Sequence[Sequence[int]], device: torch.device) -> None:
        super().__init__(prompts, [()] * len(prompts), device)
        self.pairs: list[Pair] = []
        self.states: list[State] = []

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        self.pairs.append([key, value])
        return super().attend(query, key, value, rule)

    def recur(self, mixer: Mixer, hidden: torch.Tensor) -> torch.Tensor:
        output, state = self.scan(hidden.device).run(mixer, hidden)
        self.states.append(state)
        return output

    def costs(self) -> tuple[int, int]:
        """Return the bytes that the cache takes for each token, and for each row."""
        return sum(one[:, :, 0].nbytes for pair in self.pairs for one in pair), sum(map(row_bytes, self.states))


class Cache:
    """The layout for decoding one token in each row.

    The rows of one prompt form a *block*, and their queries meet the prompt's keys in one product. Prompts are aligned
    on the right, and every row writes the same column of its own part.

    Args:
        parts: The prefills of the distinct prompts, which are emptied.
        owners: The number of each row's prompt, counted through all parts.
        capacity: The columns of each row's own part.
    """

    def __init__(self, parts: Sequence[Prefill], owners: Sequence[int], capacity: int) -> None:
        self.device, self.capacity = parts[0].tokens.device, capacity
        self.token_bytes, self.row_bytes = parts[0].costs()
        starts = np.cumsum([0, *(part.prefix_tokens for part in parts)])
        places = [start + own for start, part in zip(starts, parts, strict=False) for own in part.places]
        self.width = max(map(len, places))
        self.slots = -(-len(owners) // len(places))  # rows in a block; a prompt with more has several blocks
        blocks: dict[tuple[int, int], int] = {}
        self._seats, seen = [], defaultdict[int, int](int)  # each row's block, and its slot there
        for owner in owners:
            copy, slot = divmod(seen[owner], self.slots)
            self._seats.append((blocks.setdefault((owner, copy), len(blocks)), slot))
            seen[owner] += 1
        columns = np.arange(-self.width, 0)
        index = self._tensor(np.stack([places[at].take(columns + len(places[at]), mode="clip") for at, _ in blocks]))
        self.shared: list[Pair] = []
        while parts[0].pairs:
            whole = (torch.cat(own, dim=2)[0] for own in zip(*(part.pairs.pop(0) for part in parts), strict=True))
            self.shared.append([one[:, index].transpose(0, 1).contiguous() for one in whole])
        self.own = [
            [one.new_zeros(len(owners), one.shape[1], capacity, one.shape[3]) for one in pair] for pair in self.shared
        ]
        self.states: list[State] = []
        while parts[0].states:
            self.states.append(select([part.states.pop(0) for part in parts], self._tensor(owners)))
        self.lengths = self._tensor([len(places[owner]) for owner in owners])  # of the prompts
        self.column = self._tensor([0])
        self._blocks = len(blocks)
        self._index_seats()

    def size(self, rows: int, capacity: int) -> int:
        """Return the bytes that the cache would take with this many rows and columns."""
        return (self._blocks * self.width + rows * capacity) * self.token_bytes + rows * self.row_bytes

    def grow(self, capacity: int) -> None:
        for pair in self.own:
            pair[:] = (pad(one, (0, 0, 0, capacity - self.capacity)) for one in pair)
        self.capacity = capacity

    def keep(self, order: Sequence[int]) -> None:
        """Keep these rows. Only those whose number changes are copied."""
        into = self._tensor([at for at, row in enumerate(order) if at != row])
        rows = self._tensor(order)
        for pair in self.own:
            for one in pair if len(into) else ():
                one[into] = one[rows[into]]
            pair[:] = (one[: len(order)] for one in pair)
        for at, state in enumerate(self.states):
            self.states[at] = select([state], rows)
        self.lengths, self._seats = self.lengths[rows], [self._seats[row] for row in order]
        live = {block: at for at, block in enumerate(dict.fromkeys(block for block, _ in self._seats))}
        if 2 * len(live) <= self._blocks:
            for pair in self.shared:
                pair[:] = (one[self._tensor(list(live))] for one in pair)
            self._blocks, self._seats = len(live), [(live[block], slot) for block, slot in self._seats]
        self._index_seats()

    def inputs(self, tokens: torch.Tensor) -> dict[str, Any]:
        """Return the model's arguments for one step. Each layer finds its part by the order of the calls."""
        self._pairs, self._states = zip(self.shared, self.own, strict=True), iter(self.states)
        self._masks: dict[int | None, torch.Tensor] = {}
        return model_inputs(self, tokens[:, None], (self.lengths + self.column)[:, None])

    def recur(self, mixer: Mixer, hidden: torch.Tensor) -> torch.Tensor:
        return mixer.run(hidden, next(self._states))[0]

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        (shared_keys, shared_values), (keys, values) = next(self._pairs)
        keys.index_copy_(2, self.column, key)
        values.index_copy_(2, self.column, value)
        rows, heads = query.shape[:2]
        query = query.reshape(rows, key.shape[1], -1, key.shape[3])  # heads that share keys act as more queries
        with torch.autocast(self.device.type, enabled=False):
            parts = self._to_rows(_scores(self._to_blocks(query), shared_keys)), _scores(query, keys)
            weights = to_weights(torch.cat(parts, dim=-1).view(rows, heads, 1, -1), self._mask(rule.window), rule)
            weights = weights.to(value.dtype).reshape(*query.shape[:3], -1)
            early, late = weights.split([self.width, self.capacity], dim=-1)
            output = self._to_rows(self._to_blocks(early) @ shared_values) + late @ values
        return output.reshape(rows, 1, heads, -1)

    def _mask(self, window: int | None) -> torch.Tensor:
        if window not in self._masks:
            columns = torch.arange(-self.width, self.capacity, device=self.device)
            first = (-self.lengths).clamp(min=self.column - window + 1) if window else -self.lengths
            hidden = (columns < first[:, None]) | (columns > self.column)
            self._masks[window] = additive(hidden, torch.float32)[:, None, None]
        return self._masks[window]

    def _to_blocks(self, tensor: torch.Tensor) -> torch.Tensor:
        """From (rows, heads, queries, size) to (blocks, heads, slots * queries, size)."""
        return tensor.index_select(0, self._sitting).unflatten(0, (-1, self.slots)).transpose(1, 2).flatten(2, 3)

    def _to_rows(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.unflatten(2, (self.slots, -1)).transpose(1, 2).flatten(0, 1).index_select(0, self._seated)

    def _index_seats(self) -> None:
        seated = [block * self.slots + slot for block, slot in self._seats]
        sitting = np.zeros(self._blocks * self.slots, dtype=np.int64)  # an empty seat repeats row 0, and is never read
        sitting[seated] = np.arange(len(seated))
        self._seated, self._sitting = self._tensor(seated), self._tensor(sitting)

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.long, device=self.device)


def _scores(query: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    """Return the products in float32, as fused kernels compute them. In some models, 16 bits are too few."""
    if query.is_cuda and not torch.version.hip and query.dtype != torch.float32:
        scores = torch.bmm(query.flatten(0, 1), keys.flatten(0, 1).mT, out_dtype=torch.float32)
        return scores.unflatten(0, query.shape[:2])
    return query.float() @ keys.float().mT
