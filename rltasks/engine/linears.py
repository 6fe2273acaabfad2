"""Faster linear layers for decoding, and a faster output head for training on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from rltasks.engine.patching import replaced
from rltasks.engine.precision import suits_bf16

HEAD_CHUNK = 2**24  # the most logits in memory at a time


def is_plain_linear(module: nn.Module) -> bool:
    return type(module) is nn.Linear and "forward" not in vars(module) and type(module.weight) is nn.Parameter


@contextmanager
def prepared_linears(model: nn.Module, rows: int) -> Iterator[None]:
    """Convert a model's weights once, and not at every decoding step. For inference only.

    On a CPU they go into oneDNN's format. Elsewhere frozen ones are cast, since autocast keeps only trained ones.
    """
    has_onednn = torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()
    with ExitStack() as stack:
        for module in model.modules():
            if not (isinstance(module, nn.Linear) and is_plain_linear(module)):
                continue
            weight, kind = module.weight, module.weight.device.type
            dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else weight.dtype
            bias = None if module.bias is None else module.bias.detach().to(dtype)
            suits_cpu = dtype == torch.float32 or (dtype == torch.bfloat16 and suits_bf16(on_cpu=True))
            if weight.is_cpu and has_onednn and suits_cpu:
                packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().to(dtype), rows)
                stack.enter_context(replaced(module, forward=partial(_packed_linear, packed, bias)))
            elif dtype != weight.dtype and not weight.requires_grad:
                forward = partial(nn.functional.linear, weight=weight.to(dtype), bias=bias)
                stack.enter_context(replaced(module, forward=forward))
        yield


def _packed_linear(weight: torch.Tensor, bias: torch.Tensor | None, hidden: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(hidden.to(weight.dtype), weight, bias, "none", [], "")


def label_scores(weight: torch.Tensor, labels: torch.Tensor, temperature: float, hidden: torch.Tensor) -> torch.Tensor:
    """Return two columns: each label's log-probability, and the entropy at its position, which has no gradient."""

    def scores(hidden: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        log_probs = (hidden.to(weight.dtype) @ weight.T).float().div_(temperature).log_softmax(-1)
        chosen, constant = log_probs.gather(1, labels[:, None])[:, 0], log_probs.detach()
        return torch.stack([chosen, -constant.exp().mul_(constant).sum(-1)], dim=1)

    size = max(HEAD_CHUNK // len(weight), 1)  # the backward pass computes each chunk's logits again
    chunks = zip(hidden[0].split(size), labels.split(size), strict=True)
    return torch.cat([checkpoint(scores, *chunk, use_reentrant=False) for chunk in chunks])
