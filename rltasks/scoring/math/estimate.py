"""Rejecting wrong answers with floating-point arithmetic, so that most of them never need sympy.

An estimate never accepts an answer. It gives up on ambiguous notation, and wherever rounding errors could be large.
"""

import re
from functools import lru_cache

from rltasks.scoring.math.notation import rational
from rltasks.scoring.math.parser import parse
from rltasks.scoring.math.tree import GROUPS, Formula

CLEAR_GAP = 1e-4  # relative; far above both rounding errors and the decimals that pass for a fraction

_UNCLEAR = re.compile(r"\d[, ]\d{3}|\d \d|[a-zA-Z]\(\w+\)|[EI_:]|\{d|\\cup|\\infty")


def clearly_differ(answer: str, gold: str) -> bool:
    """Whether one of two formulas, or lists of them, holds a value that the other lacks."""
    given, wanted = _values(answer), _values(gold)
    if given is None or wanted is None:
        return False
    return any(
        all(abs(one - other) > CLEAR_GAP * max(abs(one), abs(other)) for other in others)
        for ones, others in ((given, wanted), (wanted, given))
        for one in ones
    )


@lru_cache(maxsize=4096)
def _values(text: str) -> list[complex] | None:
    if (number := rational(text)) is not None:
        return [complex(number)] if not number or 1e-100 < abs(number) < 1e100 else None
    if _UNCLEAR.search(text):
        return None
    tree = parse(text)
    items = tree.args if tree.op in GROUPS else [tree]
    if not all(_is_sure(node) for item in items for node in item.walk()):
        return None
    return [item.value or 0j for item in items]


def _is_sure(node: Formula) -> bool:
    """Whether an operation is unambiguous and its floating-point value is accurate."""
    if node.value is None or (node.value and not 1e-100 < abs(node.value) < 1e100):
        return False
    operands = [arg.value or 0j for arg in node.args]
    if node.op == "+":
        return abs(node.value) >= 1e-4 * max(map(abs, operands))
    if node.op in ("^", "root"):
        base, exponent = operands
        whole = node.op == "^" and exponent.real.is_integer()
        return not exponent.imag and abs(exponent) <= 1000 and (whole or (not base.imag and base.real > 0))
    return node.op in ("number", "symbol", "*", "/", "-")
