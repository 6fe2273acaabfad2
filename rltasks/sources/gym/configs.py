"""Converting a task's config between JSON data and upstream's dataclass. Runs in the workers."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import date, time
from enum import Enum
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin, get_type_hints

from rltasks.errors import ConfigError, check_names

Config = dict[str, Any]

RESERVED = {
    "seed": "pass `seed` to make or mix, which also keeps training and test problems apart",
    "size": "pass the number of rows to `env.dataset`",
}

# Options whose default doesn't show their type, with a value that does.
_EXAMPLES: dict[tuple[str, str], Any] = {
    ("intermediate_integration", "symbols"): ("x",),
    ("rearc", "diff_lb"): 0.0,
}


def to_json(value: Any) -> Any:
    """Convert a value to JSON's types. Sets are sorted, and keys and unknown objects become text."""
    if isinstance(value, Enum):
        return to_json(value.value)
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_json(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(to_json, value), key=str)
    if dataclasses.is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return to_json(value.tolist()) if hasattr(value, "tolist") else str(value)


def config_class(name: str) -> Any:
    from reasoning_gym.factory import DATASETS

    return DATASETS[name][1]


def build(name: str, config: Mapping[str, Any]) -> Any:
    """Upstream's config object, validated."""
    options = typed(name, config)
    try:
        built = config_class(name)(**options, seed=0)
        if hasattr(built, "validate"):
            built.validate()
    except Exception as error:
        raise ConfigError(f"Invalid config for {name}: {str(error) or repr(error)} (given {dict(config)}).") from None
    for low, high in bound_pairs(vars(built)):
        if (least := getattr(built, low)) > (most := getattr(built, high)):
            raise ConfigError(f"Invalid config for {name}: `{low}` ({least}) is above `{high}` ({most}).")
    return built


def bound_pairs(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The names of each lower bound and its upper bound."""
    swaps = (("min", "max"), ("lower", "upper"), ("lb", "ub"))
    pairs = [(key, key.replace(low, high, 1)) for key in options for low, high in swaps if low in key.split("_")]
    return [(low, high) for low, high in pairs if high in options and options[high] != -1]  # -1: no upper bound


def typed(name: str, config: Mapping[str, Any], cls: Any = None) -> Config:
    """Convert the options to the types that upstream expects. A `ConfigError` names any option that doesn't fit."""
    cls = cls or config_class(name)  # given for a config that is nested in the task's
    defaults, hints = vars(cls()), get_type_hints(cls)
    check_names(f"config key of {name}:", config, [key for key in defaults if key not in RESERVED])
    options = {}
    for key, value in config.items():
        example, hint = _EXAMPLES.get((name, key), defaults[key]), hints[key]
        if type(None) in get_args(hint):
            if value is None:
                continue
            example = get_args(hint)[0]() if example is None else example
        if get_origin(hint) is Literal:
            check_names(f"`{key}` of {name}:", [value], get_args(hint))
        options[key] = _like(0.0 if hint is float else example, value, name, key)
    return options


def _like(example: Any, value: Any, name: str, key: str) -> Any:
    """Convert `value` to the type of `example`."""
    kind = type(example)
    if isinstance(example, Enum):
        members = {member.value: member for member in kind}
        check_names(f"`{key}` of {name}:", [str(value).lower()], members)
        return members[str(value).lower()]
    if dataclasses.is_dataclass(example) and isinstance(value, Mapping):
        return kind(**typed(name, value, kind))
    if kind in (list, tuple):
        items = value if isinstance(value, list) else [value]
        if example and isinstance(example[0], str):
            items = [str(item) if type(item) is int else item for item in items]  # YAML's `rotations: [90]`
        return kind(_like(example[0], item, name, key) for item in items) if example else kind(items)
    try:
        if kind in (date, time):
            return kind.fromisoformat(value)
        if kind in (int, float) and isinstance(value, Real | str) and not isinstance(value, bool):
            if kind is int and isinstance(value, Integral):
                return value
            if math.isfinite(number := float(value)) and (kind is float or number.is_integer()):  # YAML's `1e3` is text
                return kind(number)
        elif type(value) is kind:
            return value
    except (TypeError, ValueError):
        pass
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}.get(kind)
    raise ConfigError(f"`{key}` of {name} takes {wanted or f'a value like {to_json(example)!r}'}, not {value!r}.")
