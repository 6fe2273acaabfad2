"""Making sure that the optimizer's updates reach the weights."""

import logging
import re
from typing import Any

import torch
import transformers

from rltasks.errors import ConfigError

logger = logging.getLogger(__name__)

_HALF = (torch.bfloat16, torch.float16)
_KEEPS_SMALL_UPDATES = re.compile(r"(?:stochastic|kahan)\w*=(?:true|1|yes)", re.IGNORECASE)  # in `optim_args`


def thaw_adapter(model: Any) -> None:
    """Make an adapter trainable. PEFT loads a saved one frozen, unless it is told `is_trainable=True`."""
    configs = getattr(model, "peft_config", None)
    if not configs or any(parameter.requires_grad for parameter in model.parameters()):
        return
    if any(config.is_prompt_learning for config in configs.values()):
        raise ConfigError("This adapter is frozen. Make it anew with `peft_config`, or set `requires_grad` on it.")
    active = model.active_adapters() if callable(model.active_adapters) else model.active_adapters
    for name in active:
        configs[name].inference_mode = False
    (model if isinstance(model, transformers.PreTrainedModel) else model.base_model).set_adapter(active)


class FullPrecision(transformers.Trainer):
    """Holds the trained weights in float32. In 16 bits, an update of 1e-6 to a typical weight rounds to nothing.

    It comes after TRL's trainer among the base classes, so it runs after TRL loads the model and before TRL copies it.
    """

    def __init__(self, *more: Any, **kwargs: Any) -> None:
        model, args = kwargs["model"], kwargs["args"]
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if not trained:
            raise ConfigError("None of the model's parameters has `requires_grad`, so training would change nothing.")
        has_own_remedy = args.deepspeed_plugin is not None or _KEEPS_SMALL_UPDATES.search(args.optim_args or "")
        if not has_own_remedy and any(parameter.dtype in _HALF for parameter in trained):
            # Without autocast, the frozen weights must have the type of the trained ones.
            for parameter in trained if args.bf16 or args.fp16 else model.parameters():
                if parameter.dtype in _HALF and not hasattr(parameter, "quant_state"):
                    parameter.data = parameter.data.float()
            if args.should_log:
                logger.warning("rltasks holds the trained weights in float32, since 16 bits round small updates away.")
        super().__init__(*more, **kwargs)
