"""The errors that users see, and helpers that check arguments and raise them."""

import difflib
import importlib.util
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


class Error(Exception):
    """Base of every error that the command line prints without a traceback."""


class ConfigError(Error, ValueError):
    """A task, option, recipe or file can't be used as given. The message says what to change.

    Example:
        >>> rltasks.make("chain_sum", answer_format="box")
        ConfigError: Unknown answer_format 'box'. Did you mean 'boxed'?
    """


class TaskError(Error, RuntimeError):
    """A generator, scorer, worker or server failed. This is raised so that the failure never becomes a reward of 0.

    Raise it in your own task to stop a run at once. Other exceptions from `score` are retried first.

    Example:
        >>> raise rltasks.TaskError("The judge's API key has expired.")
    """


class EpisodeError(Error, RuntimeError):
    """`step` was called before `reset`, or after the episode had ended.

    Example:
        >>> rltasks.make("chain_sum").step("42")
        EpisodeError: There is no episode yet: call reset() before step().
    """


class DiskFull(Error, OSError):
    """A run's files can't be written."""


class MissingExtra(Error, ImportError):
    """An optional dependency is not installed."""


def unknown(kind: str, name: object, known: Iterable[str]) -> ConfigError:
    """Return the error for a name that is not in `known`. It suggests the closest names."""
    names = sorted(known)
    lowered = {known.lower(): known for known in names}
    if close := [lowered[match] for match in difflib.get_close_matches(str(name).lower(), lowered, n=3)]:
        hint = f" Did you mean {' or '.join(map(repr, close))}?"
    else:
        hint = f" Choose from: {', '.join(names)}." if 0 < len(names) <= 25 else ""
    return ConfigError(f"Unknown {kind} {name!r}.{hint}")


def check_names(kind: str, names: Iterable[object], known: Collection[str]) -> None:
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise unknown(kind, name, known)


def check_near_misses(kind: str, names: Iterable[object], known: Collection[str], cutoff: float = 0.8) -> None:
    """Raise for a name that looks like a typo of one in `known`. Other unknown names pass, to be checked later."""
    for name in names:
        if name not in known and difflib.get_close_matches(str(name).lower(), known, cutoff=cutoff):
            raise unknown(kind, name, known)


def check_number(name: str, value: Any, *, least: float = 0, most: float = math.inf, whole: bool = False) -> None:
    kinds = int if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not least <= value <= most or value == math.inf:
        span = f"of at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
        raise ConfigError(f"`{name}` must be a {'whole ' if whole else ''}number {span}, not {value!r}.")


def call_with(function: Callable[..., T], options: Mapping[str, Any], kind: str, *args: Any) -> T:
    """Call `function` with a user's keyword options. A missing or unknown option raises `ConfigError`."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[len(args) :]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        check_names(kind, options, [parameter.name for parameter in parameters])
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        raise ConfigError(f"Bad {kind}: {error}.") from None
    return function(*args, **options)


def require(module: str, extra: str) -> None:
    """Check that an extra is installed, without importing it."""
    if importlib.util.find_spec(module) is None:
        raise MissingExtra(
            f"This needs the `{module}` package. Install it from the rltasks checkout with: pip install '.[{extra}]'"
        )
