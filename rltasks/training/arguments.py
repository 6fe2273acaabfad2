"""Adapting a trainer's arguments to an environment and a model, or refusing them before training starts."""

import copy
from importlib.util import find_spec
from typing import Any

import trl
from datasets import Dataset
from transformers import AutoConfig, AutoTokenizer

from rltasks.engine.context import context_length, counts_padding
from rltasks.environment import Environment
from rltasks.errors import ConfigError, check_names

# A reward model whose tokenizer has no chat template reads the turns as a base model is prompted with them.
PLAIN_CHAT_TEMPLATE = (
    "{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}{{ '' if loop.last else '\n\n' }}{% endfor %}"
)
NEEDS_LIMIT = "Set `max_completion_length` to the most tokens that a reply may take. It can't be None."
_STOP_KEYS = ("stop", "stop_strings")  # in `generation_kwargs`: vLLM's name, and transformers'
_SUPPLIED_BY_ENV = ("train_dataset", "eval_dataset", "tools", "rollout_func", "environment_factory")
_LOWER_IS_BETTER = ("truncated", "unreadable")


def checked(env: Environment, given: dict[str, Any], eval_size: int | None, kind: Any) -> Any:
    """Refuse a trainer's arguments that don't go with an environment, and return its config, which is of `kind`."""
    if supplied := [name for name in _SUPPLIED_BY_ENV if given.get(name) is not None]:
        raise ConfigError(f"`env` brings its own problems and turns, so leave out: {', '.join(supplied)}.")
    if not isinstance(args := given["args"], kind):
        raise ConfigError(f"With `env`, pass `args=trl.{kind.__name__}(output_dir, max_steps=...)`.")
    if args.max_completion_length is None:
        raise ConfigError(NEEDS_LIMIT)
    _choose_best_metric(args, env, eval_size)
    return args


def for_environment(env: Environment, given: dict[str, Any], eval_size: int | None) -> tuple[dict, dict]:
    """Return the arguments for TRL's trainer, and the fields of `args` to replace while that trainer is built."""
    args = _with_replay(checked(env, given, eval_size, trl.GRPOConfig), env.settings.replay)
    own, extra = env.reward_funcs(args.max_completion_length), as_list(given["reward_funcs"])
    tokenizers = as_list(given["reward_processing_classes"])
    changed = {
        "args": args,
        "processing_class": given["processing_class"] or _text_tokenizer(given["model"], args),
        "reward_funcs": own + extra,
        "reward_processing_classes": [None] * len(own) + tokenizers if tokenizers else None,
        # TRL's loop runs over these empty rows. Each batch of them is replaced with problems when its turn comes.
        "train_dataset": Dataset.from_dict({"prompt": [""] * training_rows(env, args)}),
        "eval_dataset": Dataset.from_dict({"prompt": [""]}),
    }
    return given | changed, {
        "reward_weights": _all_reward_weights(args.reward_weights, len(own), len(extra)),
        "generation_kwargs": {k: v for k, v in (args.generation_kwargs or {}).items() if k not in _STOP_KEYS},
    }


def _text_tokenizer(model: Any, args: Any) -> Any:
    """TRL would load a multimodal model's processor, which needs torchvision. An environment's prompts are text."""
    if find_spec("torchvision"):
        return None
    options = {"trust_remote_code": args.trust_remote_code, **(args.model_init_kwargs or {})}
    hub = {name: options.get(name) for name in ("revision", "trust_remote_code")}
    config = AutoConfig.from_pretrained(model, **hub) if isinstance(model, str) else model.config
    if config.get_text_config() is config:
        return None
    if args.ddp_find_unused_parameters is None:
        args.ddp_find_unused_parameters = True  # the vision tower gets no gradient
    return AutoTokenizer.from_pretrained(config.name_or_path, padding_side="left", **hub)


def _with_replay(args: Any, replay: int) -> Any:
    """To TRL's loop, each replay is one more of its `num_iterations`. The user's own config stays as it is."""
    if not replay:
        return args
    if args.gradient_accumulation_steps > args.steps_per_generation:
        raise ConfigError(
            "With `replay`, each generation batch must fill an optimizer step. Raise `steps_per_generation` or "
            "`generation_batch_size`, or lower `gradient_accumulation_steps`."
        )
    args = copy.copy(args)
    args.num_iterations += replay
    return args


def as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _all_reward_weights(weights: list[float] | None, own: int, extra: int) -> list[float] | None:
    """`reward_weights` may cover only the user's `reward_funcs`, or the environment's rewards and then those."""
    if weights is None or len(weights) == own + extra:
        return weights
    if len(weights) != extra:
        raise ConfigError(
            f"`reward_weights` has {len(weights)} weights, for {extra} `reward_funcs`. Give one for each, and weigh "
            "the environment's own rewards with its `rewards` option."
        )
    return [*[1.0] * own, *weights]


def _choose_best_metric(args: Any, env: Environment, eval_size: int | None) -> None:
    """transformers picks the best checkpoint by its loss. The held-out evaluation has none, so use accuracy."""
    if args.metric_for_best_model is None:
        return
    if eval_size == 0:
        raise ConfigError("The best model is chosen on the held-out set, so `eval_size` can't be 0.")
    name = args.metric_for_best_model.removeprefix("eval_")
    if name == "loss":
        args.metric_for_best_model, args.greater_is_better = "accuracy", True
        return
    tasks = [f"accuracy/{entry.label}" for entry in env.evaluated_entries()]
    check_names("metric_for_best_model", [name], ["accuracy", *_LOWER_IS_BETTER, *tasks])
    if name in _LOWER_IS_BETTER:
        args.greater_is_better = False


def groups_per_batch(args: Any) -> int:
    return args.generation_batch_size // args.num_generations


def batch_number(args: Any, step: int) -> int:
    """Return the number of the generation batch in which the optimizer step after `step` starts."""
    return step * args.gradient_accumulation_steps // (args.steps_per_generation * args.num_iterations)


def training_rows(env: Environment, args: Any) -> int:
    """Return the length of the dataset that drives the trainer's loop."""
    if args.max_steps > 0:
        return groups_per_batch(args) * (batch_number(args, args.max_steps) + 1)
    return max(groups_per_batch(args), epoch_rows(env))


def epoch_rows(env: Environment) -> int:
    if endless := [task.label for task in env.training_tasks if not task.finite]:
        raise ConfigError(f"Set `max_steps`: {endless[0]} generates problems without end, so it has no epochs.")
    sampler = env.sampler("train")
    return sum(len(sampler.positions(*task.spread())) for task in env.training_tasks)


def stop_strings_of(args: Any) -> list[str]:
    given = [(args.generation_kwargs or {}).get(name) or [] for name in _STOP_KEYS]
    return [stop for stops in given for stop in ([stops] if isinstance(stops, str) else stops)]


def usable_context(config: Any, args: Any, served: int | None = None) -> int | None:
    """Return how many tokens a prompt and its completion may take together. `served` is a vLLM server's limit."""
    limits = [context_length(config), served]
    if getattr(args, "use_vllm", False) and args.vllm_mode == "colocate":
        limits.append(args.vllm_max_model_length)
    if not any(limits):
        return None
    context = min(filter(None, limits))
    if counts_padding(config):  # prompts and completions are each padded, and a completion may gain an EOS
        context -= 2 * (getattr(args, "pad_to_multiple_of", None) or 1) - 1
    if (args.max_completion_length or 0) >= context:
        raise ConfigError(
            f"`max_completion_length` ({args.max_completion_length:,}) leaves no room for a prompt in the {context:,} "
            "tokens that the model takes. Lower it."
        )
    return context


def prompt_room(context: int | None, args: Any) -> int | None:
    return context and context - (args.max_completion_length or 0)
