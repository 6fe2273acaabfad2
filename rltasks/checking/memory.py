"""An estimate of the GPU memory that a recipe needs, from its model's config alone. No weights are loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from rltasks.engine.loading import model_class

GB = 1e9
DEFAULT_GPU = 80.0  # GB, where this machine has none to ask
OVERHEAD = 3.0  # GB for the CUDA context, the chunked output head and fragmentation
VLLM_OVERHEAD = 2.0  # GB that vLLM needs beside the weights and the cache


@dataclass
class Estimate:
    """GB on each GPU. `state` is the weights, their gradients and the optimizer, which FSDP and ZeRO-3 divide."""

    state: float
    activations: float
    vllm: float  # the share that a colocated engine reserves
    vllm_needs: float

    def total(self, shards: int = 1) -> float:
        return self.state / shards + self.activations + self.vllm + OVERHEAD


def estimate(config: Any, options: Mapping[str, Any], gpu: float) -> Estimate:
    """`options` are a recipe's keys, and `gpu` is the GB of one GPU."""
    with torch.device("meta"):
        model = model_class(config).from_config(config, trust_remote_code=options.get("trust_remote_code") is True)
    text, total = config.get_text_config(), model.num_parameters()
    stored = 4 if options.get("dtype", "float32") == "float32" else 2
    if options.get("use_peft"):
        linear = [one for one in model.get_decoder().modules() if isinstance(one, torch.nn.Linear)]
        bits = 4 if options.get("load_in_4bit") else 8 if options.get("load_in_8bit") else 8 * stored
        state = total * stored - sum(one.weight.numel() for one in linear) * (stored - bits / 8)
        state += 16 * options.get("lora_r", 16) * sum(one.in_features + one.out_features for one in linear)
    else:  # float32 weights, gradients and two moments; autocast's copy; and any reference model
        state = total * (16 + 2 + stored * bool(options.get("beta")))
    turns, limit = options.get("max_turns") or 1, options.get("max_completion_length") or 512
    tokens = options.get("max_prompt_tokens", 0) + turns * limit
    batch = tokens * options.get("per_device_train_batch_size", 8)
    if options.get("asynchronous"):
        batch = options.get("token_budget") or tokens
    colocated = options.get("use_vllm") and options.get("vllm_mode", "colocate") == "colocate"
    reserved = colocated and not options.get("vllm_enable_sleep_mode")
    return Estimate(
        state / GB,
        batch * activation_bytes(text, _checkpoints(options)) / GB,
        gpu * options.get("vllm_gpu_memory_utilization", 0.3) if reserved else 0,
        2 * total / GB / options.get("vllm_tensor_parallel_size", 1) + VLLM_OVERHEAD if colocated else 0,
    )


def activation_bytes(config: Any, checkpointing: bool) -> float:
    """Return what one token keeps for the backward pass, under 16-bit autocast."""
    experts = getattr(config, "num_experts_per_tok", None) or 1
    inner = getattr(config, "moe_intermediate_size", None) or getattr(config, "intermediate_size", None)
    layer = 38 * config.hidden_size + 8 * experts * (inner if isinstance(inner, int) else 4 * config.hidden_size)
    layer += 8 * config.hidden_size * experts * (experts > 1)  # each expert gets a copy of the token
    if checkpointing:  # each layer's input, and one whole layer with its gradients
        return 4 * config.hidden_size * config.num_hidden_layers + 2 * layer
    return layer * (config.num_hidden_layers + 1)


def _checkpoints(options: Mapping[str, Any]) -> bool:
    return options.get("activation_checkpointing", options.get("gradient_checkpointing", True))


def memory_notes(options: Mapping[str, Any], gpu: float | None = None) -> list[str]:
    """Say how much memory a recipe needs and, if that is more than `gpu` GB, what to change."""
    if gpu is None:
        gpu = torch.cuda.get_device_properties(0).total_memory / GB if torch.cuda.is_available() else DEFAULT_GPU
    hub = {"revision": options.get("model_revision"), "trust_remote_code": options.get("trust_remote_code") is True}
    try:
        needs = estimate(transformers.AutoConfig.from_pretrained(options["model_name_or_path"], **hub), options, gpu)
    except Exception as error:  # the Hub's client and a model's own code share no base class
        reason = str(error).strip().partition("\n")[0]
        return [f"GPU memory was not estimated, because the model's config could not be used: {reason:.200}"]
    parts = {"weights and optimizer": needs.state, "activations": needs.activations, "vLLM": needs.vllm}
    listed = ", ".join(f"{size:.1f} for {name}" for name, size in parts.items() if size)
    notes = [f"Training needs about {needs.total():.0f} GB on a GPU of {gpu:.0f} GB, of which {listed}."]
    if needs.vllm_needs > gpu * options.get("vllm_gpu_memory_utilization", 0.3):
        notes.append(
            f"vLLM needs more than {needs.vllm_needs:.0f} GB for this model. Raise `vllm_gpu_memory_utilization` above "
            f"{needs.vllm_needs / gpu:.2f}, or raise `vllm_tensor_parallel_size`."
        )
    if needs.total() > gpu:
        notes.append(f"That doesn't fit. To lower it: {'; '.join(_remedies(needs, options, gpu))}.")
    return notes


def _remedies(needs: Estimate, options: Mapping[str, Any], gpu: float) -> list[str]:
    """Return the changes that apply, those that act on the largest part first."""
    shards = next((count for count in (2, 4, 8, 16, 32, 64) if needs.total(count) <= gpu), None)
    adapted, batch = options.get("use_peft"), "token_budget" if options.get("asynchronous") else None
    remedies = [
        (needs.state, shards and f"shard over {shards} GPUs with accelerate_configs/fsdp2.yaml"),
        (needs.state, not adapted and "train a LoRA adapter with `use_peft: true` and `dtype: bfloat16`"),
        (needs.state, adapted and options.get("dtype", "float32") == "float32" and "set `dtype: bfloat16`"),
        (needs.state, adapted and not options.get("load_in_4bit") and "set `load_in_4bit: true`"),
        (needs.activations, not _checkpoints(options) and "set `gradient_checkpointing: true`"),
        (needs.activations, f"lower `{batch or 'per_device_train_batch_size'}` or `max_completion_length`"),
        (needs.vllm, needs.vllm and "set `vllm_enable_sleep_mode: true` or lower `vllm_gpu_memory_utilization`"),
    ]
    return [str(text) for _, text in sorted(remedies, key=lambda remedy: -remedy[0]) if text]
