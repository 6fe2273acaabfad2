"""Prompts and their continuations as one row of tokens, with no padding and each distinct prompt once."""

from collections.abc import Sequence
from functools import cache, cached_property, partial
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np
import torch

from rltasks.engine.attention import Rule, additive, masked_attention
from rltasks.engine.hooks import model_inputs
from rltasks.engine.recurrent import Mixer, Scan, passes_gradient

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
    """Tokens in one row, and the layout that mixes them as if each continuation stood alone after its prefix.

    The start that all prefixes share comes first, then the rest of each distinct prefix, then every continuation.
    """

    def __init__(
        self, prefixes: Sequence[Sequence[int]], continuations: Sequence[Sequence[int]], device: torch.device
    ) -> None:
        tokens: list[int] = []
        segments: list[_Segment] = []

        def add(run: Sequence[int], prefix: np.ndarray) -> _Segment:
            own = np.arange(len(tokens), len(tokens) + len(run))
            tokens.extend(run)
            segments.append(_Segment(own, np.concatenate([prefix, own])))
            return segments[-1]

        keys = [tuple(prefix) for prefix in prefixes]
        numbers = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        root = add(commonprefix(keys), np.arange(0)).keys  # type: ignore[arg-type]
        distinct, owners = [add(key[len(root) :], root).keys for key in numbers], [numbers[key] for key in keys]
        self.prefix_tokens = len(tokens)
        rows = [add(run, distinct[owner]) for run, owner in zip(continuations, owners, strict=True)]
        self.places = [row.keys for row in rows]  # of each prefix with its continuation
        positions = np.concatenate([np.arange(len(keys) - len(own), len(keys)) for own, keys in segments])
        self.tokens, self.positions = (torch.as_tensor(array, device=device) for array in (np.array(tokens), positions))
        # By device, since a model may be split over several.
        self._attention = cache(partial(_PackedAttention, [one for one in segments if len(one.own)], positions))
        self.scan = cache(partial(Scan, distinct, [row.own for row in rows], owners))

    def inputs(self) -> dict[str, Any]:
        return model_inputs(self, self.tokens[None], self.positions[None])

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        query, key, value = (tensor.squeeze(0).transpose(0, 1) for tensor in (query, key, value))
        attention, size = self._attention(query.device), query.shape[-1]
        fits = rule.fusable and query.dtype != torch.float32 and size % 8 == 0 and value.shape[-1] == size <= 256
        if (
            fits
            and query.is_cuda
            and not torch.version.hip
            and torch.cuda.get_device_capability(query.device) >= (8, 0)
        ):
            return attention.flash(query, key, value, rule)[None]
        return attention.in_buckets(query, key, value, rule)[None]

    def recur(self, mixer: Mixer, hidden: torch.Tensor) -> torch.Tensor:
        scan = self.scan(hidden.device)
        if torch.is_grad_enabled() and not passes_gradient(mixer, hidden):
            return scan.run_apart(mixer, hidden)
        return scan.run(mixer, hidden)[0]


class _PackedAttention:
    """Attention over a packing's segments on one device. Tensors have the shape (tokens, heads, size)."""

    def __init__(self, segments: Sequence[_Segment], positions: np.ndarray, device: torch.device) -> None:
        self.device, self._segments = device, segments
        self.positions = self._tensor(positions)
        self._masks: dict[tuple[int | None, torch.dtype], list[torch.Tensor]] = {}

    def flash(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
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
            scale=rule.scale,
            window_size_left=rule.window - 1 if rule.window else None,
            window_size_right=0 if rule.window else None,
        )[0]

    @cached_property
    def _flash_arguments(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, int, int]:
        queries, keys = zip(*((len(own), len(keys)) for own, keys in self._segments), strict=True)
        starts = [self._tensor(np.cumsum([0, *lengths], dtype=np.int32)) for lengths in (queries, keys)]
        index = self._tensor(np.concatenate([segment.keys for segment in self._segments]))
        return index, starts[0], starts[1], max(queries), max(keys)

    def in_buckets(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        """Without the flash kernel, pad segments of similar length into a batch, for attention alone."""
        (buckets, back), window = self._buckets, rule.window
        if (window, query.dtype) not in self._masks:
            hidden = [(bucket.distance < 0) | (bucket.distance >= (window or 2**30)) for bucket in buckets]
            self._masks[window, query.dtype] = [additive(one, query.dtype) for one in hidden]

        outputs = []
        for (queries, keys, _), mask in zip(buckets, self._masks[window, query.dtype], strict=True):
            output = masked_attention(_gather(query, queries), _gather(key, keys), _gather(value, keys), mask, rule)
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
        buckets, back, done = [], np.empty(len(self.positions), dtype=np.int64), 0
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
