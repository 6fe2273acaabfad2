"""Prompts and their continuations as one row of tokens, with no padding and each distinct prompt once."""

from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
import torch

from rltasks.engine.attention import masked_attention, model_inputs

BUCKET_SLACK = 1.35  # padding may multiply a bucket's attention work by this much
BUCKET_FLOOR = 20_000  # and add this many query-key pairs, which cost less than another call


class _Segment(NamedTuple):
    """A run of packed tokens that attends to itself causally, and to the whole of its prefix."""

    own: np.ndarray
    keys: np.ndarray  # the prefix's tokens, then its own


class _Bucket(NamedTuple):
    queries: torch.Tensor  # (segments, longest) packed indices
    keys: torch.Tensor
    distance: torch.Tensor  # (segments, 1, queries, keys), negative where a key is ahead or is padding


def _gather(tensor: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return tensor.index_select(0, index.flatten()).unflatten(0, index.shape).transpose(1, 2)


class Packing:
    """Tokens in one row, and the attention on them.

    The start that all prefixes share comes first, then the rest of each distinct prefix, then every continuation.
    """

    def __init__(
        self, prefixes: Sequence[Sequence[int]], continuations: Sequence[Sequence[int]], device: torch.device
    ) -> None:
        self.device = device
        tokens: list[int] = []
        self._segments: list[_Segment] = []

        def add(run: Sequence[int], prefix: np.ndarray) -> np.ndarray:
            own = np.arange(len(tokens), len(tokens) + len(run))
            tokens.extend(run)
            places = np.concatenate([prefix, own])
            if len(own):
                self._segments.append(_Segment(own, places))
            return places

        keys = [tuple(prefix) for prefix in prefixes]
        root = add(commonprefix(keys), np.arange(0))  # type: ignore[arg-type]
        placed = {key: add(key[len(root) :], root) for key in dict.fromkeys(keys)}
        self.prefix_tokens = len(tokens)
        self.prefix_places = [placed[key] for key in keys]
        for run, prefix in zip(continuations, self.prefix_places, strict=True):
            add(run, prefix)
        self.tokens = self._tensor(np.array(tokens))
        self.positions = self._tensor(
            np.concatenate([np.arange(len(keys) - len(own), len(keys)) for own, keys in self._segments])
        )
        self._masks: dict[tuple[int | None, torch.dtype], list[torch.Tensor]] = {}

    def inputs(self, config: Any) -> dict[str, Any]:
        return model_inputs(config, self, self.tokens[None], self.positions[None])

    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, window: int | None
    ) -> torch.Tensor:
        query, key, value = (tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value))
        flash = query.is_cuda and query.dtype != torch.float32 and query.shape[-1] % 8 == 0 and query.shape[-1] <= 256
        if flash and not torch.version.hip and torch.cuda.get_device_capability(query.device) >= (8, 0):
            return self._attend_flash(query, key, value, scale, window)[None]
        return self._attend_in_buckets(query, key, value, scale, window)[None]

    def _attend_flash(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, window: int | None
    ) -> torch.Tensor:
        """Use a variable-length kernel, with no mask. Its causal rule aligns a segment's last query and last key."""
        keys, *bounds = self._flash_arguments
        return torch.ops.aten._flash_attention_forward(
            query,
            key.index_select(0, keys),
            value.index_select(0, keys),
            *bounds,
            dropout_p=0.0,
            is_causal=True,
            return_debug_mask=False,
            scale=scale,
            window_size_left=window - 1 if window else None,
            window_size_right=0 if window else None,
        )[0]

    @cached_property
    def _flash_arguments(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, int, int]:
        queries, keys = zip(*((len(own), len(keys)) for own, keys in self._segments), strict=True)
        starts = [self._tensor(np.cumsum([0, *lengths], dtype=np.int32)) for lengths in (queries, keys)]
        index = self._tensor(np.concatenate([segment.keys for segment in self._segments]))
        return index, starts[0], starts[1], max(queries), max(keys)

    def _attend_in_buckets(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, window: int | None
    ) -> torch.Tensor:
        """Without the flash kernel, pad segments of similar length into a batch, for attention alone."""
        buckets, back = self._buckets
        if (window, query.dtype) not in self._masks:
            hidden = [(bucket.distance < 0) | (bucket.distance >= (window or 2**30)) for bucket in buckets]
            self._masks[window, query.dtype] = [query.new_zeros(h.shape).masked_fill(h, -torch.inf) for h in hidden]

        outputs = []
        for (queries, keys, _), mask in zip(buckets, self._masks[window, query.dtype], strict=True):
            output = masked_attention(_gather(query, queries), _gather(key, keys), _gather(value, keys), mask, scale)
            outputs.append(output.transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs).index_select(0, back)

    @cached_property
    def _buckets(self) -> tuple[list[_Bucket], torch.Tensor]:
        """The buckets, and each packed token's place among their outputs."""
        groups: list[list[_Segment]] = []
        real = widest = 0
        for segment in sorted(self._segments, key=lambda segment: -len(segment.own)):
            real, widest = real + len(segment.own) * len(segment.keys), max(widest, len(segment.keys))
            padded = (len(groups[-1]) + 1) * len(groups[-1][0].own) * widest if groups else 0
            if not groups or padded > BUCKET_SLACK * real + BUCKET_FLOOR:
                groups.append([])
                real, widest = len(segment.own) * len(segment.keys), len(segment.keys)
            groups[-1].append(segment)
        buckets, back, done = [], np.empty(len(self.tokens), dtype=np.int64), 0
        for group in groups:
            queries, keys = (self._padded(part) for part in zip(*group, strict=True))
            for row, segment in enumerate(group):
                back[segment.own] = done + row * queries.shape[1] + np.arange(len(segment.own))
            done += queries.numel()
            key_positions = torch.arange(keys.shape[1], device=self.device, dtype=torch.int32)
            buckets.append(_Bucket(queries, keys, self.positions[queries].int()[:, None, :, None] - key_positions))
        return buckets, self._tensor(back)

    def _padded(self, runs: Sequence[np.ndarray]) -> torch.Tensor:
        """Stack runs of indices, padding each with its last index."""
        columns = np.arange(max(map(len, runs)))
        return self._tensor(np.stack([run.take(columns, mode="clip") for run in runs]))

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)
