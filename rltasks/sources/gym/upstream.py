"""Running upstream's generators, so that an item depends on its config, seed and index alone. Runs in the workers."""

import builtins
import dataclasses
import decimal
import json
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache
from pkgutil import resolve_name
from typing import Any

from rltasks.sources.gym import codeio
from rltasks.sources.gym.configs import build
from rltasks.sources.gym.remade import REMADE, REMAKE
from rltasks.sources.gym.rule import BrokenItem, GymItem

# Searches that can stall: a function in the loop, and how often it may be called. A timeout would differ between ranks.
BUDGETS = {
    "ab": ("algorithmic.ab", "compute_steps", 2000),
    "arc_1d": ("arc.arc_1d", "Random", 100_000),
    "base_conversion": ("algorithmic.base_conversion", "Random", 1000),
    "futoshiki": ("games.futoshiki:FutoshikiDataset", "_is_valid", 600_000),
    "graph_color": ("algorithmic.graph_color", "greedy_graph_coloring", 5000),
    "jugs": ("algorithmic.jugs", "any", 100_000),
    "kakurasu": ("games.kakurasu:KakurasuDataset", "_count_solutions", 200),
    "knight_swap": ("games.knight_swap", "frozenset", 500_000),
    "modulo_grid": ("cognition.modulo_grid", "generate_grid", 200),
    "puzzle24": ("games.puzzle24:Puzzle24Dataset", "_generate_candidate_expression", 5000),
    "sokoban": ("games.contrib.sokoban.src.astar", "heappop", 5000),
    "string_manipulation": ("algorithmic.string_manipulation:StringManipulationDataset", "_apply_rule", 2000),
}
_DRAWN_AT_ONCE = ("acre", "gsm_symbolic", "list_functions")  # their constructors use the seed and the size

_calls_left = 0


class _Stalled(BaseException):
    """Not an `Exception`, which some generators catch in order to try again."""


@cache
def _patch(name: str) -> None:
    """Limit the work of a task's generator. Items that need less than the limit are unchanged."""
    if name in BUDGETS:
        path, attribute, _ = BUDGETS[name]
        owner = resolve_name(f"reasoning_gym.{path}")
        setattr(owner, attribute, _counted(getattr(owner, attribute, None) or getattr(builtins, attribute)))
    if name == "number_sequence":
        rule = resolve_name("reasoning_gym.cognition.number_sequences:PatternRule")
        rule.apply = _small(rule.apply)


def _counted(function: Callable[..., Any]) -> Callable[..., Any]:
    if function is random.Random:  # count its draws
        return type("Random", (random.Random,), {"getrandbits": _counted(random.Random.getrandbits)})

    def counted(*args: Any, **options: Any) -> Any:
        global _calls_left
        if (_calls_left := _calls_left - 1) < 0:
            raise _Stalled
        return function(*args, **options)

    return counted


def _small(apply: Callable[..., int]) -> Callable[..., int]:
    """Upstream rejects a sequence with a term over 1,000, but only after squaring it many more times."""

    def small(*args: Any) -> int:
        if abs(term := apply(*args)) > 1000:
            raise OverflowError
        return term

    return small


@lru_cache(maxsize=1024)
def dataset_of(name: str, config: str) -> Any:
    """Build upstream's dataset for a config in JSON. That can take seconds, so it is reused for every seed."""
    from reasoning_gym.factory import DATASETS

    _patch(name)
    options, kind = json.loads(config), DATASETS[name][0]
    if name in REMADE and options.pop(REMAKE, False):
        kind = type(kind.__name__, (REMADE[name], kind), {})
    built = build(name, options)
    dataset = kind(dataclasses.replace(built, size=1) if name in _DRAWN_AT_ONCE else built)
    if name == "codeio":
        dataset.programs = type(dataset)._jsonl_data
        dataset._generate_io_pair = codeio.guard(dataset._generate_io_pair)
    return dataset


@lru_cache(maxsize=4)
def _redrawn(dataset: Any, seed: int, size: int) -> Any:
    return type(dataset)(dataclasses.replace(dataset.config, seed=seed, size=size))


@contextmanager
def _numpy_state(seed: int) -> Iterator[None]:
    """Seed numpy, and have it print a large board in full."""
    import numpy as np

    np.random.seed(seed % 2**32)
    with np.printoptions(threshold=sys.maxsize, linewidth=sys.maxsize):
        yield


def item_of(name: str, dataset: Any, seed: int, index: int, size: int) -> GymItem:
    """`create_dataset(name, seed=seed, size=size, **config)[index]`. Raises `BrokenItem` where upstream gives up."""
    global _calls_left
    _calls_left = BUDGETS[name][2] if name in BUDGETS else 0
    if name in _DRAWN_AT_ONCE:
        dataset = _redrawn(dataset, seed, max(size if name == "acre" else 0, index + 1))
    elif name == "codeio":
        type(dataset)._jsonl_data = dataset.programs  # upstream shares the last config's among all
    elif name == "tsumego":
        dataset._ko_point = None  # left over from an item that failed
    dataset.seed = dataset.config.seed = seed
    dataset.size = index + 1
    random.seed(seed + index)
    numpy = _numpy_state(seed + index) if name in ("codeio", "game_of_life_halting") else nullcontext()
    try:
        with decimal.localcontext(decimal.DefaultContext), numpy:
            raw = dataset[index]
    except _Stalled:
        raise BrokenItem("the search for a puzzle takes too long") from None
    except (BrokenItem, MemoryError, ImportError, OSError):
        raise
    except Exception as error:
        raise BrokenItem(f"the generator raises {error!r:.200}") from error
    return GymItem(raw["question"], raw["answer"], raw["metadata"], dataset, seed + index)
