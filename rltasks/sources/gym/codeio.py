"""codeio: predicting the output of one of upstream's bundled programs, which its generator runs."""

import json
import math
import re
import sys
from collections.abc import Callable
from random import Random
from typing import Any

from rltasks.scoring.compare import parse_number
from rltasks.scoring.expressions import Unreadable
from rltasks.sources.gym.parsing import json_value
from rltasks.sources.gym.rule import BrokenItem, GymItem, Rule, by_position, reference, require
from rltasks.task import Problem

MAX_LINES = 100_000  # that a program may run
MAX_OUTPUT = 10_000  # characters

_PURE_MODULES = {
    "array", "bisect", "calendar", "cmath", "collections", "copy", "dataclasses", "datetime", "decimal", "enum",
    "fractions", "functools", "heapq", "itertools", "json", "math", "numpy", "operator", "queue", "random", "re",
    "statistics", "string", "typing",
}  # fmt: skip
_IMPORT = re.compile(r"^\s*(?:from +(\w+)|import +([^#\n]+))", re.MULTILINE)
_IMPURE = re.compile(r"\b(?:open|input|id|now|today|seterr|set_printoptions|default_rng)\(|Random\(\)|\.seed\(\)")
_RANDOM = re.compile(r"\brandom\.\w|from random|from numpy.random")
# Upstream shows the inputs after the call, which may have changed them.
_KEEP_INPUTS = """
import copy as _copy
_solution = main_solution
def main_solution(**inputs):
    return _solution(**_copy.deepcopy(inputs))
"""


class _TooLong(BaseException):
    """Not an `Exception`, which the programs and upstream would catch."""


def guard(run: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap upstream's runner, so that only programs that are pure functions run, and for a fixed number of lines."""

    def guarded(code: str, generator: str, rng: Random) -> Any:
        both = f"{code}\n{generator}"
        imported = (name for one, many in _IMPORT.findall(both) for name in (one or many).split(","))
        modules = {name.strip().replace(".", " ").partition(" ")[0] for name in imported}
        pure = modules <= _PURE_MODULES and not _IMPURE.search(both) and not _RANDOM.search(code)
        require(pure, "the program depends on chance, the clock, files or other packages")
        lines = 0

        def count(frame: Any, event: str, argument: Any) -> Any:
            nonlocal lines
            if frame.f_code.co_filename != "<string>":
                return None
            if (lines := lines + 1) > MAX_LINES:
                raise _TooLong
            return count

        tracer = sys.gettrace()
        sys.settrace(count)
        try:
            return run(code, generator + _KEEP_INPUTS, rng)
        except (_TooLong, SystemExit):
            raise BrokenItem("the program runs too long, or exits") from None
        finally:
            sys.settrace(tracer)

    return guarded


def _repair(item: GymItem) -> None:
    """Keep only items that ask for an output. Checking a predicted input would mean running the model's text."""
    require("Can you predict the output" in item.question, "it asks for an input, and many are feasible")
    require(item.metadata["input_data"], "the program failed")
    require(len(item.answer) <= MAX_OUTPUT, "the output is too long")
    require(not re.search(r"\b(?:NaN|Infinity)\b| at 0x", item.answer + str(item.metadata["input_data"])), "no JSON")


def _leaves(value: Any, shape: Any) -> list[bool]:
    """Whether each leaf of `value` is right. It must have the keys and lengths of `shape`, the reference."""
    if isinstance(shape, dict | list):
        if type(value) is not type(shape) or len(value) != len(shape):
            raise Unreadable
        if isinstance(shape, dict) and set(value) != set(shape):
            raise Unreadable
        keys = shape if isinstance(shape, dict) else range(len(shape))
        return [leaf for key in keys for leaf in _leaves(value[key], shape[key])]
    if type(shape) is float and type(value) in (int, float) and abs(value) < 1e308:
        return [value == shape if shape.is_integer() else math.isclose(value, shape, rel_tol=1e-9)]
    return [value == shape and isinstance(value, bool) == isinstance(shape, bool)]


def _output(answer: str, problem: Problem) -> float:
    """Partial credit for the share of right values in the right structure."""
    wanted = json.loads(reference(problem))
    if answer == wanted:  # text, without JSON's quotes
        return 1.0
    if type(wanted) in (int, float) and parse_number(answer) is not None:
        answer = answer.replace(",", "")
    leaves = _leaves(json_value(answer.lower() if isinstance(wanted, bool) else answer), wanted)
    return by_position(leaves, [True] * len(leaves))


RULES = {"codeio": Rule(_output, _repair, verbatim=True)}
