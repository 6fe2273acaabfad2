"""Per-token log-probabilities of a padded batch, computed on its packed form."""

from functools import partial
from typing import Any

import numpy as np
import torch

from rltasks.engine.linears import is_plain_linear, label_scores
from rltasks.engine.packing import Packing
from rltasks.engine.patching import replaced

_HEAD_CHANGES = (
    *("final_logit_softcapping", "logit_scale", "logits_scaling", "output_multiplier", "lm_head_multiplier"),
    *("logits_mup_width_multiplier", "unpadded_vocab_size"),
)


class PackedBatch:
    """A padded batch whose last `width` columns hold the completions.

    A prompt's last token is repeated at the start of each completion, since its output predicts the first token.
    With `whole`, tokens that predict nothing are packed too: each completion's last, and the prompts of masked rows.
    """

    def __init__(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, width: int, whole: bool = False) -> None:
        self.scored = attention_mask[:, -width:].bool()
        self.labels = input_ids[:, -width:][self.scored]
        ids, mask = input_ids.cpu().numpy(), attention_mask.bool().cpu().numpy()
        prefixes, continuations, lengths = [], [], []
        for row, keep, length in zip(ids, mask, mask[:, -width:].sum(1), strict=True):
            if length or whole:
                tokens = row[keep].tolist()
                prefixes.append(tokens[: -length - 1])
                continuations.append(tokens[-length - 1 : None if whole else -1])
                lengths.append(length)
        if not len(self.labels):  # every row is masked; the loss must still depend on the model
            prefixes, continuations = prefixes or [[]], continuations or [[0]]
            lengths, self.labels = [1, *lengths[1:]], input_ids.new_zeros(1)
        self.packing = Packing(prefixes, continuations, input_ids.device)
        rows = zip(self.packing.places, prefixes, lengths, strict=True)
        places = np.concatenate([own[len(prefix) :][:length] for own, prefix, length in rows])
        self.places = torch.as_tensor(places, device=input_ids.device)  # of the tokens that predict the labels

    def logprobs(
        self, model: Any, unwrapped: Any, temperature: float | None, support: torch.Tensor | None = None, **extra: Any
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return the completions' log-probabilities and entropies, with 0 where they are masked.

        A `temperature` allows our faster output head on a CPU, whose entropy has no gradient. None always uses TRL's
        head. `support` holds the candidates that vLLM drew each token from. `extra` goes to the model.
        """
        inputs, head = self.packing.inputs() | extra, unwrapped.get_output_embeddings()
        if temperature and support is None and _suits_cpu_head(head, unwrapped.config.get_text_config()):
            with replaced(head, forward=partial(label_scores, head.weight, self.labels, temperature)):
                log_probs, entropy = model(**inputs, logits_to_keep=self.places).logits.unbind(-1)
            return self._padded(log_probs), self._padded(entropy)
        if support is not None and self.scored.any():
            inputs["support_ids"] = self._packed(support[self.scored], -1)
        output = model(**inputs, shift_labels=self._packed(self.labels, -100), fused_lm_head=True)
        places = self.places.to(output.log_probs.device)
        entropy = None if output.entropy is None else self._padded(output.entropy[0, places])
        return self._padded(output.log_probs[0, places]), entropy

    def _packed(self, values: torch.Tensor, filler: int) -> torch.Tensor:
        packed = values.new_full((len(self.packing.tokens), *values.shape[1:]), filler)
        return packed.index_copy(0, self.places, values)[None]

    def _padded(self, values: torch.Tensor) -> torch.Tensor:
        values = values.to(self.scored.device)
        return values.new_zeros(self.scored.shape).masked_scatter(self.scored, values)


def _suits_cpu_head(head: Any, config: Any) -> bool:
    plain = is_plain_linear(head) and head.bias is None and not any(getattr(config, n, None) for n in _HEAD_CHANGES)
    return plain and head.weight.device.type == "cpu"
