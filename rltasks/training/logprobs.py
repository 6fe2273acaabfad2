"""Per-token log-probabilities of a padded batch, computed on its packed form."""

from functools import partial
from typing import Any

import torch

from rltasks.engine.cpu import is_plain_linear, label_scores
from rltasks.engine.packing import Packing
from rltasks.engine.patching import replaced

_HEAD_SCALES = ("final_logit_softcapping", "logit_scale", "logits_scaling")


def packed_logprobs(
    model: Any,
    unwrapped: Any,
    width: int,
    temperature: float | None,
    input_ids: torch.Tensor,
    attention_mask: torch.Tensor,
    support: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Return the log-probabilities and entropies of the last `width` columns, with 0 where they are masked.

    A prompt's last token is repeated at the start of each completion, since its output predicts the first token.
    A `temperature` allows our faster output head on a CPU, whose entropy has no gradient. None always uses TRL's head.
    `support` holds the candidates that vLLM drew each token from.
    """
    scored = attention_mask[:, -width:].bool()
    ids, mask = input_ids.cpu().numpy(), attention_mask.bool().cpu().numpy()
    prefixes, continuations = [], []
    for row, keep, length in zip(ids, mask, mask[:, -width:].sum(1), strict=True):
        if length:
            tokens = row[keep].tolist()
            prefixes.append(tokens[: -length - 1])
            continuations.append(tokens[-length - 1 : -1])
    labels = input_ids[:, -width:][scored]
    if not continuations:  # every row is masked; the loss must still depend on the model
        prefixes, continuations, labels, support = [[]], [[0]], input_ids.new_zeros(1), None
    packing = Packing(prefixes, continuations, input_ids.device)
    inputs, skip = packing.inputs(unwrapped.config), packing.prefix_tokens
    head = unwrapped.get_output_embeddings()
    if temperature and support is None and _suits_cpu_head(head, unwrapped.config):
        with replaced(head, forward=partial(label_scores, head.weight, labels, temperature)):
            log_probs, entropy = model(**inputs, logits_to_keep=len(labels)).logits.unbind(-1)
    else:
        if support is not None:
            support = support[scored]
            inputs["support_ids"] = torch.cat([support.new_full((skip, support.shape[1]), -1), support])[None]
        shifted = torch.cat([labels.new_full((skip,), -100), labels])
        output = model(**inputs, shift_labels=shifted[None], fused_lm_head=True)
        log_probs, entropy = output.log_probs[0, skip:], None if output.entropy is None else output.entropy[0, skip:]

    def spread(values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(scored.shape).masked_scatter(scored.to(values.device), values)

    return spread(log_probs), None if entropy is None else spread(entropy)


def _suits_cpu_head(head: Any, config: Any) -> bool:
    plain = is_plain_linear(head) and head.bias is None and not any(getattr(config, n, None) for n in _HEAD_SCALES)
    return plain and head.weight.device.type == "cpu"
