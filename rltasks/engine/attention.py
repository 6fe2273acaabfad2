"""The arithmetic of attention under a mask, including the variants that PyTorch's fused kernels lack."""

from typing import NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

MOST_SCORES = 2**26  # in memory at a time, where no fused kernel applies


class Rule(NamedTuple):
    """How one layer attends."""

    scale: float
    window: int | None = None
    softcap: float | None = None  # bounds the scores, as in Gemma 2
    sinks: torch.Tensor | None = None  # by head: the score of a key that has no value, as in gpt-oss

    @property
    def fusable(self) -> bool:
        return self.softcap is None and self.sinks is None


def masked_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, rule: Rule
) -> torch.Tensor:
    """Attention on (batch, heads, tokens, size) under an additive mask, where several heads may share their keys."""
    key, value = (tensor.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for tensor in (key, value))
    if rule.fusable:
        return scaled_dot_product_attention(query, key, value, mask, scale=rule.scale)

    def attend(query: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return to_weights((query @ key.mT).float(), mask, rule).to(value.dtype) @ value

    size = max(MOST_SCORES // key.shape[:3].numel(), 1)  # the backward pass computes each chunk's scores again
    chunks = zip(query.split(size, dim=2), mask.split(size, dim=2), strict=True)
    return torch.cat([checkpoint(attend, *chunk, use_reentrant=False) for chunk in chunks], dim=2)


def to_weights(scores: torch.Tensor, mask: torch.Tensor, rule: Rule) -> torch.Tensor:
    """Turn unscaled scores of shape (batch, heads, queries, keys) into the weights of the values."""
    if rule.softcap:
        scores = mask.add((scores * (rule.scale / rule.softcap)).tanh(), alpha=rule.softcap)
    else:
        scores = mask.add(scores, alpha=rule.scale)
    if rule.sinks is None:
        return scores.softmax(-1)
    sinks = rule.sinks.to(scores).view(-1, 1, 1).expand(*scores.shape[:-1], 1)
    return torch.cat([scores, sinks], dim=-1).softmax(-1)[..., :-1]


def additive(hidden: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.zeros_like(hidden, dtype=dtype).masked_fill(hidden, -torch.inf)
