"""number_sequence, which keeps a sequence only if all simple rules that fit it agree on the next term."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, lru_cache
from itertools import pairwise, product

from rltasks.sources.gym.arithmetic import same_number
from rltasks.sources.gym.rule import GymItem, Rule, require

MAX_STEPS = 3  # in a simple rule of upstream's kind
ENOUGH_TERMS = 7  # to find a rule of more steps

Terms = tuple[int, ...]
Steps = tuple[tuple[str, int], ...]

# Other rules that a solver tries. Each term is a weighted sum of these, given its place n and the terms x before it.
# The number is the first place to which the rule applies.
_SUMS: list[tuple[int, Callable[[int, Terms], Terms]]] = [
    (0, lambda n, x: (n**2, n, 1)),
    (0, lambda n, x: (n**3, n**2, n, 1)),
    (1, lambda n, x: (x[n - 1],)),
    (1, lambda n, x: (x[n - 1], 1)),
    (1, lambda n, x: (x[n - 1], n, 1)),
    (1, lambda n, x: (x[n - 1], n * x[n - 1])),
    (1, lambda n, x: (x[n - 1] ** 2, 1)),
    (2, lambda n, x: (x[n - 2],)),
    (2, lambda n, x: (x[n - 2], 1)),
    (2, lambda n, x: (x[n - 1] + x[n - 2],)),
    (2, lambda n, x: (x[n - 1] - x[n - 2],)),
    (2, lambda n, x: (x[n - 1] * x[n - 2],)),
    (2, lambda n, x: (x[n - 1], x[n - 2])),
    (2, lambda n, x: (x[n - 1], x[n - 2], 1)),
    (3, lambda n, x: (x[n - 3],)),
]


@cache
def _step_rules() -> list[Steps]:
    """Upstream's rules, shortest first. Two additions or two multiplications in a row are one."""
    steps = [(kind, size) for kind in ("add", "multiply") for size in range(-10, 11) if size]
    steps += [("square", 0), ("halve", 0), ("add previous", 0)]
    rules = (rule for length in range(1, MAX_STEPS + 1) for rule in product(steps, repeat=length))
    return [rule for rule in rules if not any(a[0] == b[0] and a[1] for a, b in pairwise(rule))]


@lru_cache(maxsize=20_000)
def _by_steps(terms: Terms) -> dict[int, list[Steps]]:
    """The rules of steps that give these terms, by the term that they give next."""
    found, previous = defaultdict(list), terms[-2] if terms[1:] else 0
    for rule in _by_steps(terms[:-1]).get(terms[-1], ()) if terms[1:] else _step_rules():
        term = terms[-1]
        for kind, size in rule:
            if size:
                term = term + size if kind == "add" else term * size
            else:
                term = term * term if kind == "square" else term // 2 if kind == "halve" else term + previous
        found[term].append(rule)
    return dict(found)


def _by_sums(terms: Terms) -> Iterator[Fraction]:
    """The next term by each weighted sum that fits with at least one term to spare, found by elimination."""
    for start, parts in _SUMS:
        if len(terms) <= start + 1:
            continue
        rows = [[*parts(n, terms), terms[n], 0] for n in range(start, len(terms))]
        wanted = [*parts(len(terms), terms), 0, 1]  # its last entry keeps the scale
        for column in range(len(wanted) - 2):
            if pivot := next((row for row in rows if row[column]), None):
                rows.remove(pivot)
                *rows, wanted = (
                    [a * pivot[column] - b * row[column] for a, b in zip(row, pivot, strict=True)]
                    for row in (*rows, wanted)
                )
        if rows and not any(row[-2] for row in rows) and not any(wanted[:-2]):
            yield Fraction(-wanted[-2], wanted[-1])


@lru_cache(maxsize=20_000)
def next_terms(terms: Terms) -> set[int | Fraction]:
    return {*_by_steps(terms), *_by_sums(terms)}


def identity(item: GymItem) -> object:
    """Use the shortest rule as the key, because the sequences of one rule overlap."""
    *shown, last = item.metadata["sequence"]
    return _by_steps(tuple(shown)).get(last, [shown[:3]])[0]


def _keep_if_clear(item: GymItem) -> None:
    *shown, last = item.metadata["sequence"]
    found = next_terms(tuple(shown))
    require(found <= {last}, "another simple rule fits, and gives another term")
    require(found or len(shown) >= ENOUGH_TERMS, "too few terms are shown to find its rule")


RULES = {"number_sequence": Rule(same_number, reword=_keep_if_clear)}
