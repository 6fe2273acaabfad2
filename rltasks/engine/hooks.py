"""Hooks that hand a model's attention and recurrent layers to a layout. A call that brings no layout is untouched."""

from collections.abc import Callable
from inspect import signature
from typing import Any, Protocol

import torch
from torch import nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from rltasks.engine.attention import Rule
from rltasks.engine.patching import replaced
from rltasks.engine.recurrent import CACHE_ARGUMENTS, Mixer

_LAYOUT = "rltasks_layout"  # a keyword argument, which transformers passes down to every layer
_KNOWN_TENSORS = ("s_aux", "position_ids", "cache_position", "logits_to_keep", "attention_mask")


class Layout(Protocol):
    """Knows which token follows which."""

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        """Take tensors of shape (batch, heads, tokens, size), and return (batch, tokens, heads, size)."""

    def recur(self, mixer: Mixer, hidden: torch.Tensor) -> torch.Tensor:
        """Run a recurrent layer on (batch, tokens, size)."""


class Unsupported(RuntimeError):
    """A layer does something that a layout can't reproduce."""


def model_inputs(layout: Layout, tokens: torch.Tensor, positions: torch.Tensor) -> dict[str, Any]:
    """Return the arguments that make a hooked model use `layout`. They also reach layers that checkpointing reruns."""
    return {
        "input_ids": tokens,
        "position_ids": positions,
        "attention_mask": tokens.new_ones((1, 1, 1, 1), dtype=torch.bool),  # in 4D, so that the model builds none
        "use_cache": False,
        _LAYOUT: layout,
    }


def install(model: Any) -> None:
    """Hook a model, unless that is done already."""
    if not isinstance(ALL_ATTENTION_FUNCTIONS.get_interface, _AttentionChooser):
        ALL_ATTENTION_FUNCTIONS.get_interface = _AttentionChooser(ALL_ATTENTION_FUNCTIONS.get_interface)
    for parent, module in recurrent_layers(model):
        if not hasattr(module, "rltasks_hook") and type(module).__call__ in (nn.Module.__call__, _call_recurrent):
            type(module).__call__, module.rltasks_hook = _call_recurrent, _RecurrentHook(parent, model.config)


def recurrent_layers(model: Any) -> list[tuple[nn.Module, Any]]:
    """Return each recurrent layer with its parent: the innermost modules that have a convolution and take a cache."""

    def search(parent: nn.Module) -> list[tuple[nn.Module, Any]]:
        found = []
        for module in parent.children():
            if inner := search(module):
                found += inner
            elif hasattr(module, "layer_idx") and any(isinstance(part, nn.Conv1d) for part in module.modules()):
                found += [(parent, module)] * any(map(signature(module.forward).parameters.get, CACHE_ARGUMENTS))
        return found

    return search(model.get_decoder())


class _AttentionChooser:
    """Stands in for the lookup by which a layer finds its attention function. `eager` can't be hooked by name."""

    def __init__(self, lookup: Callable[..., Any]) -> None:
        self.lookup = lookup

    def __call__(self, attn_implementation: str, default: Callable[..., Any]) -> Callable[..., Any]:
        original = self.lookup(attn_implementation, default)
        # transformers' own `sdpa` function applies no soft cap.
        ignored: dict[str, Any] = {"softcap": None} if attn_implementation == "sdpa" else {}

        def attention(*args: Any, **kwargs: Any) -> Any:
            return _attend(*args, **kwargs | ignored) if _LAYOUT in kwargs else original(*args, **kwargs)

        return attention


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *masks: Any, **kwargs: Any
) -> tuple[torch.Tensor, None]:
    extras = [name for name, given in kwargs.items() if torch.is_tensor(given) and name not in _KNOWN_TENSORS]
    if extras or any(mask is not None and mask.numel() > 1 for mask in (*masks, kwargs.get("attention_mask"))):
        raise Unsupported(f"its attention takes its own {extras[0] if extras else 'mask'}")
    scale = kwargs.get("scaling") or query.shape[-1] ** -0.5
    rule = Rule(scale, kwargs.get("sliding_window"), kwargs.get("softcap"), kwargs.get("s_aux"))
    # Under autocast, the rotary embedding leaves queries and keys in float32.
    return kwargs[_LAYOUT].attend(query.to(value.dtype), key.to(value.dtype), value, rule), None


class _RecurrentHook:
    """Hands one recurrent layer to a layout. Some layers don't get their parent's arguments, so it watches both."""

    def __init__(self, parent: nn.Module, config: Any) -> None:
        self.config, self.parents_layout = config, None
        parent.register_forward_pre_hook(self.enter_parent, with_kwargs=True)
        parent.register_forward_hook(self.leave_parent, always_call=True)

    def enter_parent(self, parent: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        self.parents_layout = kwargs.get(_LAYOUT)

    def leave_parent(self, *_: Any) -> None:
        self.parents_layout = None


def _call_recurrent(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    """A recurrent layer's `__call__`. It replaces `forward` for one call only, since the Hub's kernels set it too."""
    hook = vars(module).get("rltasks_hook")
    if hook is None or (layout := kwargs.get(_LAYOUT, hook.parents_layout)) is None:
        return nn.Module.__call__(module, *args, **kwargs)
    mixer = Mixer(module, module.forward, hook.config)
    with replaced(module, forward=lambda hidden_states, *_, **__: layout.recur(mixer, hidden_states)):
        return nn.Module.__call__(module, *args, **kwargs)
