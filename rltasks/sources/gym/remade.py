"""Changes to generators whose answers are too one-sided to balance by dropping problems. Runs in the workers.

Each class is mixed into upstream's dataset class for sampled items, but not for items that a server requests by index.
"""

import math
from random import Random
from typing import Any

RawItem = dict[str, Any]

REMAKE = "<remade>"  # a config key that switches these classes on
LARGEST_FACTOR = 100
SCATTER = 2_654_435_761  # a large prime, whose multiples fall all over any shorter range
PLANTED_SHARE = 0.97
CONSTANT_TRIES = 8


class _ItemEditor:
    """Edits each of upstream's items, with a random generator that follows from the item's seed."""

    config: Any
    seed: int

    def __getitem__(self, index: int) -> RawItem:
        raw = super().__getitem__(index)  # type: ignore[misc]
        self.edit(raw, Random(f"remade {self.seed + index}"))
        return raw

    def edit(self, raw: RawItem, rng: Random) -> None:
        raise NotImplementedError


class _Gcd:
    """Draws multiples of one factor, because random numbers seldom share a factor."""

    config: Any

    def _generate_numbers(self, rng: Random) -> tuple[list[int], int]:
        least, most = self.config.min_value, self.config.max_value
        largest = max(1, min(LARGEST_FACTOR, (most - least) // 4))
        factor = rng.randint(1, largest)
        multiples = range(-(-least // factor) * factor, most + 1, factor)
        # A small factor uses only some of its many multiples, or it would fill a held-out set, which has no repeats.
        used = min(len(multiples), 3 * (most - least + 1) // largest)
        count = rng.randint(self.config.min_numbers, self.config.max_numbers)
        numbers = [multiples[rng.randrange(used) * SCATTER % len(multiples)] for _ in range(count)]
        return numbers, math.gcd(*numbers)


class _Insertion(_ItemEditor):
    """Writes a pattern into the string, because a random string seldom holds one."""

    insertion_rules: list[tuple[str, str]]
    _get_answer: Any

    def edit(self, raw: RawItem, rng: Random) -> None:
        old, (pattern, _) = raw["metadata"]["string"], rng.choice(self.insertion_rules)
        if raw["answer"] == old and len(old) >= len(pattern) and rng.random() < PLANTED_SHARE:
            at = rng.randint(0, len(old) - len(pattern))
            new = raw["metadata"]["string"] = old[:at] + pattern + old[at + len(pattern) :]
            raw["question"] = new.join(raw["question"].rsplit(old, 1))
            raw["answer"] = raw["metadata"]["solution"] = self._get_answer(new)


class _Holes(_ItemEditor):
    """Makes each hole equally likely to hide either symbol. Otherwise nearly every hole would hide ❌."""

    def edit(self, raw: RawItem, rng: Random) -> None:
        rows = [list(row) for row in raw["answer"].splitlines()]
        cells: dict[str, list[tuple[int, int]]] = {}
        for y, row in enumerate(rows):
            for x, symbol in enumerate(row):
                cells.setdefault(symbol, []).append((y, x))
        for _ in range(self.config.max_holes):
            y, x = rng.choice(rng.choice(list(cells.values())))
            rows[y][x] = "❔"
        raw["question"] = raw["question"].partition("\n\n")[0] + "\n\n" + "\n".join(map("".join, rows))


class _Syllogism(_ItemEditor):
    """Swaps the terms of statements at random. Upstream has one order of terms, and so only a few arguments."""

    def edit(self, raw: RawItem, rng: Random) -> None:
        for name, place in (("premise1", "1. {}\n"), ("premise2", "2. {}\n"), ("conclusion", "\n{}?")):
            if rng.random() < 0.5:
                quantifier, subject, *verb, predicate = (old := raw["metadata"][name]).split()
                new = raw["metadata"][name] = " ".join([quantifier, predicate, *verb, subject])
                raw["question"] = raw["question"].replace(place.format(old), place.format(new))


class _Polynomial:
    """Redraws a polynomial that has no constant term, because 0 would be a root, and often the only one."""

    def _generate_polynomial_expr(self, *args: Any) -> Any:
        for _ in range(CONSTANT_TRIES):
            polynomial = super()._generate_polynomial_expr(*args)  # type: ignore[misc]
            if polynomial.as_coeff_Add()[0]:
                break
        return polynomial


class _Maze:
    """Draws the distance to the goal first. Otherwise most paths would be short."""

    config: Any
    seed: int
    start_char: str
    path_char: str

    def _random_floor_cell(self, rng: Random, grid: list[list[str]]) -> tuple[int, int]:
        edge = {(y, row.index(self.start_char)) for y, row in enumerate(grid) if self.start_char in row}
        if not edge:  # this cell is to be the start
            return super()._random_floor_cell(rng, grid)  # type: ignore[misc]
        reached = set(edge)
        for _ in range(Random(f"remade {self.seed}").randint(self.config.min_dist, self.config.max_dist)):
            near = {(y + dy, x + dx) for y, x in edge for dy, dx in ((0, 1), (1, 0), (0, -1), (-1, 0))}
            edge = {(y, x) for y, x in near - reached if grid[y][x] == self.path_char}  # the border is all wall
            reached |= edge
        return rng.choice(sorted(edge)) if edge else (0, 0)  # no path leads to a corner, so upstream tries again


REMADE: dict[str, type] = {
    "gcd": _Gcd,
    "maze": _Maze,
    "modulo_grid": _Holes,
    "polynomial_equations": _Polynomial,
    "string_insertion": _Insertion,
    "syllogism": _Syllogism,
}
