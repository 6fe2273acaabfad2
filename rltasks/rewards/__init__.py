"""An environment's `rewards` setting, turned into TRL reward functions."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from rltasks.errors import call_with, check_number, unknown
from rltasks.rewards.functions import AsyncWeighted, Correctness, Format, OnTokens, RewardFunc, Weighted
from rltasks.rewards.grader import Grader
from rltasks.utils.imports import import_object

__all__ = ["Correctness", "RewardFunc", "build_rewards", "parse_rewards"]

DEFAULT_WEIGHTS = {"correctness": 1.0, "format": 0.2, "length": 0.2, "repetition": 0.2}


def _length(max_tokens: int, free_tokens: int | None = None) -> RewardFunc:
    from trl.rewards import get_soft_overlong_punishment

    check_number("max_tokens", max_tokens, least=1, whole=True)
    free_tokens = max_tokens * 3 // 4 if free_tokens is None else free_tokens
    check_number("free_tokens", free_tokens, most=max_tokens - 1, whole=True)
    return get_soft_overlong_punishment(max_tokens, max_tokens - free_tokens)


def _repetition(ngram_size: int = 3) -> RewardFunc:
    from trl.rewards import get_repetition_penalty_reward

    check_number("ngram_size", ngram_size, least=1, whole=True)
    return get_repetition_penalty_reward(ngram_size)


def parse_rewards(rewards: Any) -> dict[Any, dict[str, Any]]:
    """Each reward's options, correctness first. A key is a built-in name or a callable."""
    if rewards is None:
        rewards = ["correctness", "format"]
    if not isinstance(rewards, Mapping):
        rewards = dict.fromkeys(rewards if isinstance(rewards, list | tuple) else [rewards])
    parsed: dict[Any, dict[str, Any]] = {"correctness": {"weight": 1.0}}
    for key, given in rewards.items():
        if isinstance(key, str) and ":" in key:
            key = import_object(key)
        if not callable(key) and key not in DEFAULT_WEIGHTS:
            raise unknown("reward", key, DEFAULT_WEIGHTS)
        options = dict(given) if isinstance(given, Mapping) else {} if given is None else {"weight": given}
        options.setdefault("weight", 1.0 if callable(key) else DEFAULT_WEIGHTS[key])
        check_number(f"rewards: {key}", options["weight"], least=-1e6 if callable(key) else 0, most=1e6)
        taken: Any = {"length": _length, "repetition": _repetition}.get(key, lambda: None)
        for option in options.keys() - {"weight", *inspect.signature(taken).parameters}:
            raise unknown(f"option of the reward {key}", option, ["weight", *inspect.signature(taken).parameters])
        parsed[key] = options
    return parsed


def build_rewards(
    rewards: Mapping[Any, Mapping[str, Any]], grader: Grader, max_completion_length: int | None
) -> list[RewardFunc]:
    functions: list[RewardFunc] = []
    for key, given in rewards.items():
        options = dict(given)
        weight = float(options.pop("weight"))
        if key == "correctness":
            functions.append(Correctness(grader, weight))
        elif key == "format":
            functions.append(Weighted(key, Format(grader), weight))
        elif key == "length":
            options = {"max_tokens": max_completion_length, **options} if max_completion_length else options
            functions.append(
                Weighted(key, OnTokens(call_with(_length, options, "option of the reward length")), weight)
            )
        elif key == "repetition":
            functions.append(Weighted(key, OnTokens(_repetition(**options)), weight))
        else:
            kind = AsyncWeighted if _is_async(key) else Weighted
            functions.append(kind(getattr(key, "__name__", type(key).__name__), key, weight, grader))
    return functions


def _is_async(function: RewardFunc) -> bool:
    while isinstance(function, partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
