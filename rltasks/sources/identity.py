"""Building keys that stay the same when a problem is reworded, renamed, reordered or rotated.

Two forms of one problem must get the same key. Two different problems may share a key, which only keeps them in the
same split.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from zlib import crc32

from rltasks.task import stable_hash

ROUNDS = 3  # of hashing in `anonymous`

# At some level these tasks have so few problems that a plain hash could hold out none of them, or half. Each salt was
# chosen to hold out about one problem in eight at every level. Choose it again if the task's key changes.
SALTS = {
    "aiw": 182, "codeio": 3066, "coin_flip": 1058, "family_relationships": 95, "graph_color": 527, "modulo_grid": 197,
    "n_queens": 354, "number_sequence": 341, "propositional_logic": 148, "syllogism": 848, "tower_of_hanoi": 191,
    "unification_entailment": 291, "zebra_puzzles": 63,
}  # fmt: skip

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_TOKEN = re.compile(r"\w+|\S")


def digest(description: object, task: str = "") -> str:
    """Hash a description into a key. It must print the same in every process, so it can't hold a set."""
    return f"{stable_hash(description):016x}{SALTS.get(task, '')}"


def operands(text: str) -> list[str]:
    """The numbers in a text, without their signs or their order."""
    return sorted(_NUMBER.findall(text))


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def renamed(names: Iterable[Hashable]) -> list[int]:
    """Replace each name with the rank of its first appearance: both "noon" and "deed" give [0, 1, 1, 0]."""
    ranks: dict[Hashable, int] = {}
    return [ranks.setdefault(name, len(ranks)) for name in names]


def turned(rows: Iterable[Iterable[object]]) -> list[list[tuple[object, ...]]]:
    """The eight rotations and reflections of a grid."""
    grid = list(map(tuple, rows))
    mirrored = [row[::-1] for row in grid]
    views = grid, mirrored, list(zip(*grid, strict=True)), list(zip(*grid[::-1], strict=True))
    return [turn for view in views for turn in (view, view[::-1])]


def upright(rows: Iterable[Iterable[object]]) -> object:
    """Describe a grid in a way that is the same for all its rotations and reflections."""
    return min(turned(rows))  # type: ignore[type-var]


def recoloured(rows: Iterable[Iterable[object]]) -> object:
    """Describe a grid in a way that is the same for all its rotations, reflections and exchanges of colours."""
    return min(renamed(cell for row in view for cell in row) for view in turned(rows))


def anonymous(facts: Iterable[Sequence[Hashable]], is_name: Callable[..., object]) -> list[int]:
    """Describe a set of facts, such as a graph's edges, in a way that ignores their order and the names in them.

    Each name is replaced by a hash of the places where it occurs, for a few rounds (Weisfeiler and Leman's method).
    """
    rows = list(map(tuple, facts))
    words = {word for row in rows for word in row}
    names = set(filter(is_name, words))
    colours = {word: 0 if word in names else crc32(str(word).encode()) for word in words}
    places = [
        (word, at, 2 * place + 1) for at, row in enumerate(rows) for place, word in enumerate(row) if word in names
    ]
    for _ in range(ROUNDS):
        shapes = [crc32(str([colours[word] for word in row]).encode()) for row in rows]
        colours.update(dict.fromkeys(names, 0))
        for name, at, weight in places:
            colours[name] += (shapes[at] + weight) ** 2 >> 16
    return sorted(colours[name] for name in names) + sorted(shapes)
