"""Comparing answers as numbers or as text, without evaluating them."""

import re
from fractions import Fraction

MAX_NUMBER_LENGTH = 4000  # below Python's own limit on converting digits

_THOUSANDS = r"(?:,|\{,\}|\\,|,\\!|[\u2009\u202f])"
_DECIMAL = rf"(?:[1-9]\d{{0,2}}(?:{_THOUSANDS}\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
NUMBER = re.compile(rf"[-+−]?(?:{_DECIMAL})(?:[eE][-+]?\d{{1,3}}(?!\d))?", re.ASCII)
_SEPARATOR = re.compile(_THOUSANDS + r"(?=\d)")


def parse_number(text: str) -> Fraction | None:
    """Return the exact value of a plain number, such as `14.0`, `-1,000` or `1e3`. Other text gives None."""
    text = text.strip()
    if len(text) > MAX_NUMBER_LENGTH or not NUMBER.fullmatch(text):
        return None
    return Fraction(_SEPARATOR.sub("", text).replace("−", "-"))


def same_answer(answer: str, reference: str) -> bool:
    """Compare by value if the reference is a number, and otherwise as text, ignoring case and spacing."""
    if (value := parse_number(reference)) is not None:
        return parse_number(answer) == value
    return _words(answer) == _words(reference)


def _words(text: str) -> list[str]:
    return text.casefold().replace(",", " , ").split()
