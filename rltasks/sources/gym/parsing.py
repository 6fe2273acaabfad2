"""Strict parsers for numbers, lists, grids and moves. Each reads the whole text, or raises `Unreadable`."""

import json
import re
from fractions import Fraction
from typing import Any

from rltasks.scoring.compare import parse_number
from rltasks.scoring.expressions import Unreadable

_FRACTION = re.compile(r"\\frac ?\{([^{}]*)\} ?\{([^{}]*)\}|([^/]*)/([^/]*)")
_ROW_END = re.compile(r"\] *+,?|\n")
_QUOTES = str.maketrans("‘’′“”", "'''\"\"")


def number(text: str) -> Fraction:
    if (value := parse_number(text)) is None:
        raise Unreadable
    return value


def fraction(text: str) -> tuple[Fraction, Fraction]:
    """The numerator and denominator as written. A plain number is over 1."""
    if not (match := _FRACTION.fullmatch(text)):
        return number(text), Fraction(1)
    top, bottom = (number(part) for part in match.groups() if part is not None)
    if not bottom:
        raise Unreadable
    return top, bottom


def unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def unbracket(text: str) -> str:
    return text[1:-1].strip() if text[:1] + text[-1:] in ("[]", "()", "{}") else text


def items(text: str) -> list[str]:
    """Split a flat list at commas or spaces. Brackets and quotes are optional."""
    return [unquote(item) for item in unbracket(text).replace(",", " ").split()]


def numbers(text: str) -> list[Fraction]:
    return [number(item) for item in items(text)]


def grid(text: str, width: int = 0) -> list[list[str]]:
    """The cells of a grid, given as lines or as nested lists. A row of `width` characters needs no separators."""
    rows = [cells for line in _ROW_END.split(text) if (cells := items(line.replace("[", " ")))]
    return [list(row[0]) if len(row) == 1 and len(row[0]) == width else row for row in rows]


def number_grid(text: str, height: int, width: int) -> list[list[Fraction | int]]:
    rows = grid(text, width)
    if len(rows) != height or any(len(row) != width for row in rows):
        raise Unreadable
    return [[int(cell) if len(cell) == 1 and cell in "0123456789" else number(cell) for cell in row] for row in rows]


def json_value(text: str) -> Any:
    """Parse JSON, which may use single quotes. A repeated key is refused, because it offers two answers."""
    try:
        return json.loads(text if '"' in text else text.replace("'", '"'), object_pairs_hook=_unique)
    except (ValueError, RecursionError):
        raise Unreadable from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) != len(pairs):
        raise Unreadable
    return mapping


def list_of(kind: type, value: Any) -> list[Any]:
    if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
        raise Unreadable
    return value


def whole(pattern: str, text: str, flags: int = re.IGNORECASE) -> tuple[str, ...]:
    """Match a pattern against the whole text, and return its groups."""
    if not (match := re.fullmatch(pattern, text, flags | re.ASCII)):
        raise Unreadable
    return match.groups("")


def steps(pattern: str, text: str, flags: int = re.IGNORECASE) -> list[tuple[str, ...]]:
    """Match a pattern repeatedly, and return each match's groups. Only spaces, commas or semicolons may lie between."""
    step = re.compile(rf"(?:{pattern})[\s,;]*+", flags | re.ASCII)
    found, at, text = [], 0, plain_quotes(text)
    while match := step.match(text, at):
        found.append(match.groups(""))
        at = match.end()
    if not found or at < len(text):
        raise Unreadable
    return found


def plain_quotes(text: str) -> str:
    return text if text.isascii() else text.translate(_QUOTES)
