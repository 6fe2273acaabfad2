"""The hook that replaces a model's attention, and the models on which that is exact."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

# In these, attention is the only layer that mixes tokens, positions are relative, and a window is passed as an
# argument. The tests run each one against its plain forward pass.
SHARING_MODELS = {
    *("cohere", "cohere2", "gemma", "gemma3_text", "glm4", "gpt_neox", "granite", "llama", "ministral", "mistral"),
    *("mixtral", "olmo", "olmo2", "olmo3", "phi", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3", "starcoder2"),
}


class CustomAttention(Protocol):
    def attend(
        self, layer: int, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float, window: int | None
    ) -> torch.Tensor:
        """Take tensors of shape (batch, heads, tokens, size), and return (batch, tokens, heads, size)."""


def masked_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, scale: float
) -> torch.Tensor:
    """Attention on (batch, heads, tokens, size) under an additive mask, where several heads may share their keys."""
    batch, heads, tokens, size = query.shape
    if tokens == 1:  # heads that share keys can be treated as more queries of one head
        query = query.reshape(batch, key.shape[1], -1, size)
    else:
        key, value = (tensor.repeat_interleave(heads // key.shape[1], dim=1) for tensor in (key, value))
    return scaled_dot_product_attention(query, key, value, mask, scale=scale).reshape(batch, heads, tokens, size)


def why_not_shared(model: Any) -> str | None:
    """Return what keeps a model from sharing prompts exactly, or None."""
    config = model.config
    ropes = str(getattr(config, "rope_parameters", ""))
    if config.model_type not in SHARING_MODELS:
        return f"the {config.model_type} architecture is not among those known to allow it"
    if not _defining_module(getattr(model, "get_base_model", lambda: model)()).startswith("transformers.models."):
        return "the model's code is not transformers' own"
    if config._attn_implementation not in AttentionInterface():
        return f"the {config._attn_implementation} attention back end can't be hooked (sdpa can)"
    if "'dynamic'" in ropes or "'longrope'" in ropes:
        return "its position encoding depends on the length of the batch"
    if getattr(config, "attention_dropout", 0) or getattr(config, "use_bidirectional_attention", False):
        return "its attention has dropout or is not causal"
    if any(
        peft.is_prompt_learning or getattr(peft, "alora_invocation_tokens", None)
        for peft in getattr(model, "peft_config", {}).values()
    ):
        return "its adapter depends on the layout of the tokens"
    return None


def _defining_module(model: Any) -> str:
    """Return the module that defines a model's class, looking past the subclass that FSDP2 gives it."""
    return next(kind.__module__ for kind in type(model).__mro__ if not kind.__module__.startswith("torch.distributed"))


class _Hook:
    """Stands in for one of transformers' attention functions, and calls it unless the call brings its own."""

    def __init__(self, original: Callable[..., Any]) -> None:
        self.original = original

    def __call__(self, module: Any, *args: Any, rltasks_attention: CustomAttention | None = None, **kwargs: Any) -> Any:
        if rltasks_attention is None:
            return self.original(module, *args, **kwargs)
        query, key, value = args[:3]
        # Under autocast, the rotary embedding leaves queries and keys in float32.
        query, key = query.to(value.dtype), key.to(value.dtype)
        scale, window = kwargs["scaling"], kwargs.get("sliding_window")
        return rltasks_attention.attend(module.layer_idx, query, key, value, scale, window), None


def model_inputs(config: Any, custom: CustomAttention, tokens: torch.Tensor, positions: torch.Tensor) -> dict[str, Any]:
    """Return the arguments that make a model use `custom`. They also reach layers that checkpointing runs again."""
    current = AttentionInterface()[config._attn_implementation]
    if not isinstance(current, _Hook):
        AttentionInterface.register(config._attn_implementation, _Hook(current))
    return {
        "input_ids": tokens,
        "position_ids": positions,
        "attention_mask": tokens.new_ones((1, 1, 1, 1), dtype=torch.bool),  # in 4D, so that the model builds none
        "use_cache": False,
        "rltasks_attention": custom,
    }
