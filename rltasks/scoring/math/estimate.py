"""Refuting an answer by floating-point arithmetic, which spares most wrong answers the trip to sympy.

An estimate never accepts an answer, and it gives up on anything that could be read two ways or has lost its digits.
"""

import cmath
import re
from functools import lru_cache

from rltasks.scoring.math.notation import MIXED_NUMBER, rational

CLEAR_GAP = 1e-4  # relative; far above both rounding errors and the decimals that pass for a fraction

_TOKEN = re.compile(rf"{MIXED_NUMBER.pattern}|\d+\.?\d*|\.\d+|\\[a-zA-Z]+|\S")
_UNCLEAR = re.compile(r"\d[, ]\d{3}|\d \d|\d[eE][-+]?\d|[a-zA-Z]\(\w+\)|[EI]|\{d")
_BRACKETED = re.compile(r"\\begin\{pmatrix\}(.*)\\end\{pmatrix\}|(?:[(\[]|\\\{)(.*,.*)(?:[)\]]|\\\})")
_SEPARATOR = re.compile(r"[,&]|\\\\")
_CONSTANTS = {"\\pi": cmath.pi, "e": cmath.e, "i": 1j}
_ENDS = ("", "+", "-", ")", "}")


class _Unsure(Exception):
    pass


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
    try:
        if (value := rational(text)) is not None:
            return [_in_range(complex(value), bool(value))]
        if bracketed := _BRACKETED.fullmatch(text):
            text = bracketed[1] or bracketed[2] or ""
        if _UNCLEAR.search(text):
            return None
        return [_Estimator(item).sum_until("") for item in _SEPARATOR.split(text)]
    except (_Unsure, ArithmeticError, RecursionError):
        return None


def _in_range(value: complex, nonzero: bool) -> complex:
    if nonzero and not 1e-100 < abs(value) < 1e100:
        raise _Unsure
    return value


class _Estimator:
    """Sums, products, fractions, square roots and powers, with a fixed positive value for each variable."""

    def __init__(self, text: str) -> None:
        self.tokens = ["", *reversed(_TOKEN.findall(text))]

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in wanted else None

    def sum_until(self, end: str) -> complex:
        terms: list[complex] = []
        while (sign := self.take("+", "-")) or not terms:
            terms.append(-self.product() if sign == "-" else self.product())
        if self.take(end) is None or abs(total := sum(terms)) < 1e-4 * max(map(abs, terms)):
            raise _Unsure
        return total

    def product(self) -> complex:
        value, divided = self.power(), False
        while self.tokens[-1] not in _ENDS:
            if (operator := self.take("\\cdot", "/")) is None and divided:  # as in `1/2x`
                raise _Unsure
            factor, divided = self.power(), operator == "/"
            value = _in_range(value / factor if divided else value * factor, bool(value and factor))
        return value

    def power(self) -> complex:
        base = self.atom()
        if not self.take("^"):
            return base
        exponent = self.group()
        if exponent.imag or abs(exponent) > 1000 or (not exponent.real.is_integer() and not _is_positive(base)):
            raise _Unsure
        return _in_range(base**exponent.real, bool(base))

    def group(self) -> complex:
        if not self.take("{"):
            raise _Unsure
        return self.sum_until("}")

    def atom(self) -> complex:
        token = self.tokens.pop()
        if token in ("(", "{"):
            return self.sum_until(")" if token == "(" else "}")
        if token == "\\frac":
            top, bottom = self.group(), self.group()
            return _in_range(top / bottom, bool(top))
        if token == "\\sqrt" and _is_positive(radicand := self.group()):
            return cmath.sqrt(radicand)
        if token in _CONSTANTS:
            return complex(_CONSTANTS[token])
        if token.isascii() and token.isalpha():
            return complex(ord(token) ** 0.5 % 1 + 1.1)
        if (value := rational(token)) is None:
            raise _Unsure
        return _in_range(complex(value), bool(value))


def _is_positive(value: complex) -> bool:
    return not value.imag and value.real > 0
