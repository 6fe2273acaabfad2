"""Which class to load a model with."""

from typing import Any

import transformers


def model_class(config: Any) -> Any:
    """Return the auto class that gives the model TRL trains. A multimodal one stays whole, so its adapters fit."""
    name = next(iter(config.architectures or ()), "")
    wrapped = config.get_text_config() is not config and not name.endswith("ForCausalLM")
    return transformers.AutoModelForImageTextToText if wrapped else transformers.AutoModelForCausalLM
