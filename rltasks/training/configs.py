"""Turning a recipe's keys into TRL's `GRPOConfig` and `ModelConfig`, with defaults that fit the machine."""

import enum
import math
import os
import re
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from trl import AsyncGRPOConfig, GRPOConfig, ModelConfig

from rltasks.engine.precision import suits_bf16
from rltasks.errors import ConfigError, check_names, check_number
from rltasks.training.regrouping import KNOWN_LOSSES


@dataclass
class _Own:
    """The keys that choose among TRL's settings."""

    asynchronous: bool = False
    rollouts_per_step: int | None = None  # on all GPUs together


_KEYS = {  # by the value of `asynchronous`
    asynchronous: {field.name: field for config in (kind, ModelConfig, _Own) for field in fields(config) if field.init}
    for asynchronous, kind in ((False, GRPOConfig), (True, AsyncGRPOConfig))
}
_FIELDS = _KEYS[True] | _KEYS[False]
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}

# TRL checks these only when it first uses them, after the model has loaded.
_CHOICES = {
    "loss_type": KNOWN_LOSSES,
    "scale_rewards": ("group", "batch", "none"),
    "importance_sampling_level": ("token", "sequence"),
    "multi_objective_aggregation": ("sum_then_normalize", "normalize_then_sum"),
    "vllm_mode": ("server", "colocate"),
    "vllm_importance_sampling_mode": ("token_truncate", "token_mask", "sequence_truncate", "sequence_mask"),
}

# Changing these on a resume would do nothing, since the checkpoint's weights, optimizer or state override them.
_BUILT_IN = re.compile(
    r"model_name_or_path|model_revision|use_peft|use_rslora|use_dora|lora_(?!dropout)\w+|load_in_\w+|bnb_\w+"
    r"|use_bnb_nested_quant|optim|optim_args|optim_target_modules|use_adaptive_entropy|metric_for_best_model"
    r"|greater_is_better|asynchronous"
)
_BATCH_KEYS = (
    *("per_device_train_batch_size", "gradient_accumulation_steps", "num_generations", "num_iterations"),
    *("generation_batch_size", "steps_per_generation", "rollouts_per_step"),
)
_SYNCHRONOUS = ("rollouts_per_step", "load_in_4bit", "load_in_8bit", "attn_implementation")
_SCHEDULES_WITH_STATE = ("reduce_lr_on_plateau", "greedy")


def check_options(options: Mapping[str, Any], other_keys: Collection[str] = ()) -> dict[str, Any]:
    """Return the options, converted to the types of TRL's fields. `other_keys` are only suggested for a typo."""
    check_names("recipe key", options, [*_FIELDS, *other_keys])
    if not options.get("model_name_or_path"):
        raise ConfigError("The recipe needs `model_name_or_path`.")
    checked = {key: _convert(key, value) for key, value in options.items()}
    asynchronous = bool(checked.get("asynchronous"))
    if foreign := [key for key in checked if key not in _KEYS[asynchronous] or (asynchronous and key in _SYNCHRONOUS)]:
        need = "doesn't apply with" if asynchronous else "needs"
        raise ConfigError(f"`{foreign[0]}` {need} `asynchronous: true`.")
    for key, value in checked.items():
        choices = _CHOICES.get(key) or _FIELDS[key].metadata.get("choices")
        if choices and isinstance(value, str):
            check_names(key, [value], [str(choice) for choice in choices])
    return checked


def _convert(key: str, value: Any) -> Any:
    hint = _FIELDS[key].type
    kinds = typing.get_args(hint) if type(hint).__name__ in ("UnionType", "_UnionGenericAlias") else (hint,)
    plain = [kind for kind in kinds if kind is not type(None)]
    if (
        value is None
        or key == "resume_from_checkpoint"
        or (key, value) == ("use_vllm", "auto")
        or isinstance(hint, str)
    ):
        return value
    if value is False and str in plain and bool not in plain:
        return "none" if key in ("scale_rewards", "report_to") else "no"  # YAML reads `eval_strategy: no` as false
    if len(plain) == 1 and typing.get_origin(plain[0]) is list and not isinstance(value, list):
        return value if key == "lora_target_modules" and value == "all-linear" else [value]
    if plain == [int] and isinstance(value, float) and value.is_integer():
        return int(value)
    if plain == [str] and type(value) in (int, float):
        return str(value)
    if all(kind in _KINDS for kind in plain) and type(value) not in [*plain, *[int] * (float in plain)]:
        raise ConfigError(f"`{key}` must be {' or '.join(_KINDS[kind] for kind in plain)}, not {value!r}.")
    for kind in plain:
        if isinstance(kind, enum.EnumType) and isinstance(value, str):
            check_names(key, [value], [member.value for member in typing.cast(Any, kind)])
    return value


def check_resumable(before: Mapping[str, Any], now: Mapping[str, Any], checkpoint: str) -> None:
    """Refuse a change to a key whose old value is built into a checkpoint, where the new one would have no effect."""
    fixed = [key for key in _FIELDS if _BUILT_IN.fullmatch(key)]
    if now.get("max_steps", -1) <= 0:  # the run's place in its epochs is counted in steps of the old size
        fixed += _BATCH_KEYS
    if now.get("use_adaptive_entropy"):
        fixed.append("entropy_coef")
    if not {before.get("lr_scheduler_type"), now.get("lr_scheduler_type")}.isdisjoint(_SCHEDULES_WITH_STATE):
        fixed += ["learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs"]

    def value(options: Mapping[str, Any], key: str) -> Any:
        given = _convert(key, options.get(key, _FIELDS[key].default))
        return str(Path(given).resolve()) if key == "model_name_or_path" and given and Path(given).is_dir() else given

    if changes := [
        f"  {key}: {value(before, key)} in the checkpoint's recipe, {value(now, key)} now"
        for key in fixed
        if value(before, key) != value(now, key)
    ]:
        remedy = "Give these keys their old values, or start a new run."
        raise ConfigError("\n".join([f"Can't resume from {checkpoint} with these changes.", *changes, remedy]))


def batch_sizes(options: Mapping[str, Any], ranks: int) -> dict[str, int]:
    """Return the sizes that give `rollouts_per_step` on this many ranks, unless the accumulation is set by hand."""
    rollouts, most = options["rollouts_per_step"], options.get("per_device_train_batch_size") or 8
    check_number("rollouts_per_step", rollouts, least=1, whole=True)
    check_number("per_device_train_batch_size", most, least=1, whole=True)
    if options.get("gradient_accumulation_steps"):
        return {}
    if rollouts % ranks:
        fitting = math.lcm(ranks, options.get("num_generations") or 8)
        raise ConfigError(
            f"`rollouts_per_step` ({rollouts}) can't be divided among {ranks} processes. Set it to a multiple of "
            f"{fitting}, such as {-(-rollouts // fitting) * fitting}."
        )
    size = max(size for size in range(1, min(most, rollouts) + 1) if rollouts // ranks % size == 0)
    return {"per_device_train_batch_size": size, "gradient_accumulation_steps": rollouts // ranks // size}


def build_configs(options: Mapping[str, Any]) -> tuple[Any, ModelConfig]:
    """Build both configs from the result of `check_options`."""
    on_cpu = options.get("use_cpu", not torch.accelerator.is_available())
    defaults: dict[str, Any] = {"use_cpu": on_cpu, "report_to": "none", "dataloader_pin_memory": False}
    if not options.get("fp16"):
        defaults["bf16"] = suits_bf16(on_cpu)
    if options.get("eval_steps"):
        defaults["eval_strategy"] = "steps"
    given = {**defaults, **options}
    if given.get("use_vllm") == "auto":
        given["use_vllm"] = not on_cpu and bool(find_spec("vllm"))
    if given.get("rollouts_per_step") is not None:
        given |= batch_sizes(given, int(os.environ.get("WORLD_SIZE", 1)))
    if "activation_checkpointing" in _FIELDS and "gradient_checkpointing" in given:
        given.setdefault("activation_checkpointing", given.pop("gradient_checkpointing"))  # transformers renamed it
    try:
        args, model = (
            config(**{field.name: given[field.name] for field in fields(config) if field.name in given})
            for config in (AsyncGRPOConfig if given.get("asynchronous") else GRPOConfig, ModelConfig)
        )
    except (ValueError, TypeError) as error:
        raise ConfigError(f"TRL rejects the recipe: {error}") from error
    args.model_init_kwargs = {
        "revision": model.model_revision,
        **({} if given.get("asynchronous") else {"attn_implementation": model.attn_implementation}),
        "dtype": model.dtype,
        **(args.model_init_kwargs or {}),
    }
    return args, model
