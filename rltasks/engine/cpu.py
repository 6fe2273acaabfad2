"""Faster CPU versions of the small matrix products in decoding, and of the output head in training."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from rltasks.engine.patching import replaced
from rltasks.engine.precision import compute_dtype, suits_bf16

HEAD_CHUNK = 2**24  # the most logits in memory at a time


def is_plain_linear(module: nn.Module) -> bool:
    return type(module) is nn.Linear and "forward" not in vars(module) and type(module.weight) is nn.Parameter


@contextmanager
def prepacked_linears(model: nn.Module, rows: int) -> Iterator[None]:
    """Convert a CPU model's weights to oneDNN's format once, and not at every decoding step. For inference only."""
    usable = torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()
    with ExitStack() as stack:
        for module in model.modules():
            if usable and isinstance(module, nn.Linear) and is_plain_linear(module) and module.weight.is_cpu:
                dtype = compute_dtype(module.weight)
                if dtype == torch.float32 or (dtype == torch.bfloat16 and suits_bf16(on_cpu=True)):
                    weight = torch.ops.mkldnn._reorder_linear_weight(module.weight.detach().to(dtype), rows)
                    bias = None if module.bias is None else module.bias.detach().to(dtype)
                    stack.enter_context(replaced(module, forward=partial(_packed_linear, weight, bias)))
        yield


def _packed_linear(weight: torch.Tensor, bias: torch.Tensor | None, hidden: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(hidden.to(weight.dtype), weight, bias, "none", [], "")


class LabelScores(torch.autograd.Function):
    """Computes two columns: each label's log-probability, and the entropy at its position, which has no gradient."""

    @staticmethod
    def forward(
        ctx: Any, hidden: torch.Tensor, weight: torch.Tensor, labels: torch.Tensor, temperature: float
    ) -> torch.Tensor:
        dtype = compute_dtype(weight)
        ctx.temperature, ctx.dtypes = temperature, (hidden.dtype, weight.dtype)
        hidden, weight = hidden.to(dtype), weight.to(dtype)
        ctx.save_for_backward(hidden, weight, labels)
        scores = hidden.new_empty((len(hidden), 2), dtype=torch.float32)
        for rows, logits in _logit_chunks(hidden, weight, temperature):
            log_probs = logits.log_softmax(-1)
            scores[rows, 0] = log_probs.gather(1, labels[rows, None])[:, 0]
            scores[rows, 1] = -torch.exp(log_probs, out=logits).mul_(log_probs).sum(-1)
        return scores

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None, None, None]:  # type: ignore[override]
        hidden, weight, labels = ctx.saved_tensors
        hidden_gradient = torch.empty_like(hidden)
        weight_gradient = None
        for rows, logits in _logit_chunks(hidden, weight, ctx.temperature):
            slope = logits.softmax(-1)
            slope[torch.arange(len(slope)), labels[rows]] -= 1
            slope = slope.mul_(upstream[rows, :1] / -ctx.temperature).to(weight.dtype)
            hidden_gradient[rows] = slope @ weight
            if ctx.needs_input_grad[1]:
                part = slope.T @ hidden[rows]
                weight_gradient = part.float() if weight_gradient is None else weight_gradient.add_(part)
        weight_gradient = None if weight_gradient is None else weight_gradient.to(ctx.dtypes[1])
        return hidden_gradient.to(ctx.dtypes[0]), weight_gradient, None, None


def _logit_chunks(
    hidden: torch.Tensor, weight: torch.Tensor, temperature: float
) -> Iterator[tuple[slice, torch.Tensor]]:
    step = max(HEAD_CHUNK // len(weight), 1)
    for start in range(0, len(hidden), step):
        logits = (hidden[start : start + step] @ weight.T).float()
        yield slice(start, start + step), logits if temperature == 1 else logits.div_(temperature)
