"""Which models can share prompts exactly: those that the tests cover, and any other that passes a quick check."""

import random
import re
from typing import Any
from weakref import WeakKeyDictionary

import torch

from rltasks.engine.attention import Rule
from rltasks.engine.decoding import Decoder
from rltasks.engine.hooks import Unsupported, install, recurrent_layers
from rltasks.engine.packing import Packing
from rltasks.engine.patching import not_training

# By the `model_type` of the text model, which may sit inside a multimodal wrapper.
TESTED_MODELS = {
    *("cohere", "cohere2", "gemma", "gemma2", "gemma3_text", "gemma4_text", "glm4", "gpt_neox", "gpt_oss", "granite"),
    *("lfm2", "lfm2_moe", "llama", "ministral", "ministral3", "mistral", "mixtral", "olmo", "olmo2", "olmo3"),
    *("olmo_hybrid", "phi", "phi3", "qwen2", "qwen3", "qwen3_5_moe_text", "qwen3_5_text", "qwen3_moe", "qwen3_next"),
    *("smollm3", "starcoder2"),
}
# Any other kind, such as chunked or sparse attention, may differ from these only on longer texts than the check's.
_LAYER_TYPES = {"full_attention", "attention", "sliding_attention", "linear_attention", "conv", "mamba", "mlp", "moe"}
_LONG_RANGE = re.compile(r"attention_chunk_size|attn_temperature_tuning|index_topk|keep_window_size")
# Of the difference in logits, as a share of their size. In bfloat16, rounding alone gives SmolLM2 0.06. A layer that
# mixes the wrong tokens gives about 1.
TOLERANCE, LOW_PRECISION_TOLERANCE = 1e-4, 0.15

_verdicts: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()


def why_not_shared(model: Any, sharded: bool = False) -> str | None:
    """Return what keeps a model from sharing prompts exactly. If nothing does, the model is hooked for it."""
    if any(
        peft.is_prompt_learning or getattr(peft, "alora_invocation_tokens", None)
        for peft in getattr(model, "peft_config", {}).values()
    ):
        return "its adapter depends on the layout of the tokens"
    if model not in _verdicts:
        _verdicts[model] = _judge(model, sharded)
    return _verdicts[model]


def _judge(model: Any, sharded: bool) -> str | None:
    config = model.config.get_text_config()
    settings = config.to_dict()
    if re.search("'(dynamic|longrope)'", str(settings.get("rope_parameters"))):
        return "its position encoding depends on the length of the batch"
    if any(value and re.fullmatch("att.*drop.*", name) for name, value in settings.items()):
        return "its attention has dropout"
    if settings.get("use_bidirectional_attention") in (True, "all"):
        return "its attention is not causal"
    if any(_is_sharded_alone(part) for _, layer in recurrent_layers(model) for part in [*layer.modules()][1:]):
        return "the parts of its recurrent layers are sharded one by one, as ZeRO-3 does"
    install(model)
    if config.model_type in TESTED_MODELS and _is_transformers_own(model):
        return None
    unknown = {*(settings.get("layer_types") or ())} - _LAYER_TYPES
    if unknown := unknown or {name for name, value in settings.items() if value and _LONG_RANGE.fullmatch(name)}:
        return f"the {config.model_type} architecture has {min(unknown)}"
    if sharded:
        return f"the {config.model_type} architecture is new to rltasks, which can't check it while it is sharded"
    try:
        with torch.no_grad(), not_training(model.modules()):
            _compare(model, config)
    except Exception as error:  # the model's code may fail in any way on inputs that it wasn't written for
        reason = error if isinstance(error, Unsupported) else repr(error)
        return f"the {config.model_type} architecture failed the check for it: {reason}"
    return None


def _is_transformers_own(model: Any) -> bool:
    """Look past PEFT's wrapper, and past the subclass that FSDP2 gives a model."""
    kinds = type(getattr(model, "get_base_model", lambda: model)()).__mro__
    module = next(kind.__module__ for kind in kinds if not kind.__module__.startswith("torch.distributed"))
    return module.startswith("transformers.models.")


def _is_sharded_alone(module: Any) -> bool:
    """Such a module gathers its weights at each call, and ranks may call a recurrent layer unequally often."""
    by_fsdp = type(module).__module__.startswith("torch.distributed.fsdp")
    return by_fsdp or any(hasattr(parameter, "ds_id") for parameter in module.parameters(recurse=False))


class _Watched(Packing):
    """Notes what a model's attention layers ask for."""

    windows: frozenset[int | None] = frozenset()
    exact = True

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, rule: Rule) -> torch.Tensor:
        self.windows |= {rule.window}
        self.exact = value.dtype == torch.float32 and not (value.is_cuda and torch.backends.cuda.matmul.allow_tf32)
        return super().attend(query, key, value, rule)


def _compare(model: Any, config: Any) -> None:
    """Raise unless packing and decoding give the logits of a batch that is padded on the left, as TRL's are."""
    rng, words = random.Random(0), range(min(config.vocab_size, 1000) // 4, min(config.vocab_size, 1000))
    start = rng.choices(words, k=2)
    prefixes = [start + rng.choices(words, k=length) for length in (9, 1, 4)] * 2
    ends = torch.tensor([rng.choices(words, k=3) for _ in prefixes], device=model.device)
    padded = ends.new_tensor([[-1] * (len(prefixes[0]) - len(prefix)) + prefix for prefix in prefixes])
    padded = torch.cat([padded, ends], dim=1)
    inputs = {"input_ids": padded.where(padded >= 0, start[0]), "attention_mask": (padded >= 0).long()}
    expected = model(**inputs, use_cache=False).logits[:, -ends.shape[1] :].float()
    packing = _Watched(prefixes, ends.tolist(), model.device)
    results = [model(**packing.inputs()).logits[0, packing.prefix_tokens :].view_as(expected)]
    if len({parameter.device for parameter in model.parameters()}) == 1:
        decoder, steps = Decoder(model, prefixes, ends.shape[1], graphs=False), []
        for tokens in ends.T:
            decoder.step(tokens)
            steps.append(decoder.logits)
        results.append(torch.stack(steps, dim=1))
    slides = "sliding_attention" in (getattr(config, "layer_types", None) or ["sliding_attention"])
    if slides and (window := getattr(config, "sliding_window", None)) and window not in packing.windows:
        raise Unsupported("its sliding window is applied only through a mask")
    size = (expected - expected.mean(-1, keepdim=True)).norm()
    error = max(float((result - expected).norm() / size) for result in results)
    if not error <= (TOLERANCE if packing.exact else LOW_PRECISION_TOLERANCE):
        raise Unsupported(f"its logits differ by {error:.1e} of their size")
