"""TRL's load-balancing loss for a mixture of experts, on rollouts that are packed and regrouped.

For each of its micro-batches, TRL multiplies the share of tokens that each expert got by the expert's mean probability.
Only the probability has a gradient, and it is a sum over tokens. So a shared prompt counts once for each of its
rollouts, and a rollout can move to another micro-batch once the shares of its *origin* are known.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rltasks.training.logprobs import PackedBatch
from rltasks.training.regrouping import ORIGINS, Batch


class Balance:
    """The loss of one optimizer step's micro-batches, which must run in order.

    Args:
        batches: This rank's new micro-batches.
        origins: How many of TRL's micro-batches they were made from, on all ranks.
        ranks: How many ranks they were spread over.
        add_up: Sums a tensor over those ranks.
    """

    def __init__(self, batches: Sequence[Batch], origins: int, ranks: int, add_up: Callable[[Any], Any]) -> None:
        self.waiting, self.origins, self.add_up = list(batches), origins, add_up
        self.weight = origins / ranks / len(batches)  # of each new micro-batch, in old ones
        self.counts: torch.Tensor | None = None  # by origin and expert: how often it was chosen

    @classmethod
    def alone(cls, rows: int) -> "Balance":
        """Return the loss of one micro-batch that is as TRL made it."""
        return cls([{ORIGINS: torch.zeros(rows, dtype=torch.long)}], 1, 1, lambda counts: counts)

    def run(self, unwrapped: Any, batch: PackedBatch, forward: Callable[[PackedBatch], Any]) -> tuple[Any, Any]:
        """Return the result of `forward` on the next micro-batch, and its loss.

        The first call also runs the later micro-batches, without a gradient, to count their experts.
        """
        choices = unwrapped.config.get_text_config().num_experts_per_tok

        def route(packed: PackedBatch, origins: torch.Tensor) -> tuple[Any, torch.Tensor, torch.Tensor]:
            with _router_logits(unwrapped) as layers:
                result = forward(packed)
            copies = np.zeros((self.origins, len(packed.packing.tokens)), dtype=np.float32)
            for origin, places in zip(origins.tolist(), packed.packing.places, strict=True):
                copies[origin, places] += 1
            return result, *_totals(layers, torch.as_tensor(copies, device=packed.places.device), choices)

        own, later = self.waiting.pop(0), []
        with torch.no_grad():
            for one in self.waiting if self.counts is None else ():
                ids, mask = (torch.cat([one[f"prompt_{key}"], one[f"completion_{key}"]], 1) for key in ("ids", "mask"))
                later.append(route(PackedBatch(ids, mask, one["completion_ids"].shape[1], True), one[ORIGINS])[1])
        torch.clear_autocast_cache()  # weights that were cast just now have no gradient
        result, counts, probabilities = route(batch, own[ORIGINS])
        if self.counts is None:
            self.counts = self.add_up(sum(later, counts))
        tokens = (self.counts.sum(1, keepdim=True) / choices).clamp(min=1)
        loss = counts.shape[1] * (self.counts / tokens * probabilities / tokens).sum()
        return result, loss / self.weight


def _totals(layers: Sequence[torch.Tensor], copies: torch.Tensor, choices: int) -> tuple[torch.Tensor, torch.Tensor]:
    """By origin and expert, sum over layers and tokens how often the expert was chosen, and its probability."""
    counts = probabilities = copies.new_zeros(len(copies), layers[0].shape[-1] if layers else 1)
    with torch.autocast(copies.device.type, enabled=False):
        for logits in layers:
            shares = logits.to(copies.device).softmax(-1)
            chosen = torch.zeros_like(shares).scatter(1, shares.topk(choices).indices, 1)
            counts, probabilities = counts + copies @ chosen.float(), probabilities + copies @ shares.float()
    return counts, probabilities


@contextmanager
def _router_logits(model: Any) -> Iterator[list[torch.Tensor]]:
    """Take them from the backbone. If the rest of the model saw them, it would compute a loss that ignores sharing."""
    backbone = getattr(model, "get_base_model", lambda: model)().base_model
    layers: list[torch.Tensor] = []

    def ask(_: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return args, {**kwargs, "output_router_logits": True}

    def take(_: Any, args: Any, output: Any) -> None:
        layers.extend(output.router_logits or ())
        output.router_logits = None

    with backbone.register_forward_pre_hook(ask, with_kwargs=True), backbone.register_forward_hook(take):
        yield layers
