"""A strict parser for the arithmetic in answers to generated tasks, and evaluators with limits on their work.

Every function raises `Unreadable` if the text is not an expression, has no value, or exceeds a limit. Dataset answers
use `scoring.math.parser` instead, which accepts any text and reads `xy` as a product, not as one name.
"""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from rltasks.scoring.latex import strip_layout

MAX_LENGTH = 200_000  # characters
MAX_DEPTH = 50  # nested brackets, signs and powers
MAX_BITS = 20_000  # of any exact value, final or on the way
MAX_ARGUMENT = 10**6  # the size of an exponent or a function's argument, in approximate arithmetic

FUNCTIONS = {name: name for name in ("sin", "cos", "tan", "sec", "asin", "acos", "atan", "exp", "log", "sqrt")}
FUNCTIONS |= {name: name for name in ("cot", "csc", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")}
FUNCTIONS |= {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "ln": "log", "abs": "fabs", "Abs": "fabs"}

_SYMBOLS = {"^": "**", "×": "*", "·": "*", "\\cdot": "*", "÷": "/", "\\div": "/", "−": "-"}
_SYMBOLS |= {f"\\{name}": name for name in (*FUNCTIONS, "pi")}
_TOKEN = re.compile(r"[0-9]+(?:\.[0-9]+)?|\.[0-9]+|\\[a-z]+|[A-Za-z]+(?:_[0-9]+)?|\*\*|\S")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Unreadable(ValueError):
    """The text is not the kind of answer that was asked for."""


class Expression(NamedTuple):
    """A node of a parsed expression.

    `kind` is "number", "name", "call", "+", "*", "**", "-" (negation) or "/" (reciprocal). So `a - b` is a sum whose
    second part is negated.
    """

    kind: str
    parts: tuple["Expression", ...] = ()
    value: Any = None  # a number's Fraction, or the name of a variable or function

    def walk(self) -> Iterator["Expression"]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.parts


def parse_expression(text: str) -> Expression:
    """Read Python's notation, and the usual written one: `^`, `×`, `2x`, `\\frac{1}{2}`."""
    if len(text) > MAX_LENGTH:
        raise Unreadable
    parser = _ExpressionParser(strip_layout(text))
    tree = parser.sum(0)
    parser.expect("")
    return tree


class _ExpressionParser:
    def __init__(self, text: str) -> None:
        self.tokens = ["", *(_SYMBOLS.get(token, token) for token in _TOKEN.findall(text)[::-1])]  # the next is last

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def expect(self, *wanted: str) -> str:
        if (token := self.take(*wanted)) is None:
            raise Unreadable
        return token

    def sum(self, depth: int) -> Expression:
        terms = [self.product(depth)]
        while sign := self.take("+", "-"):
            term = self.product(depth)
            terms.append(term if sign == "+" else Expression("-", (term,)))
        return Expression("+", tuple(terms)) if terms[1:] else terms[0]

    def product(self, depth: int) -> Expression:
        factors = [self.power(depth)]
        while (sign := self.take("*", "/")) or self.tokens[-1] == "(" or self.tokens[-1][:1].isalpha():
            factor = self.power(depth)
            factors.append(Expression("/", (factor,)) if sign == "/" else factor)
        return Expression("*", tuple(factors)) if factors[1:] else factors[0]

    def power(self, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise Unreadable
        if sign := self.take("+", "-"):
            inner = self.power(depth + 1)
            return inner if sign == "+" else Expression("-", (inner,))
        base = self.atom(depth)
        return Expression("**", (base, self.power(depth + 1))) if self.take("**") else base

    def atom(self, depth: int) -> Expression:
        if self.tokens[-1] in _CLOSERS:
            return self.group(depth)
        token = self.tokens.pop()
        if token == "\\frac":
            return Expression("*", (self.group(depth), Expression("/", (self.group(depth),))))
        if token in FUNCTIONS:
            return Expression("call", (self.group(depth),), FUNCTIONS[token])
        if token.isascii() and token[-1:].isalnum() and token[0] != "\\" and len(token) <= MAX_BITS // 5:
            is_name = token[0].isalpha()
            return Expression("name", value=token) if is_name else Expression("number", value=Fraction(token))
        raise Unreadable

    def group(self, depth: int) -> Expression:
        opener = self.expect(*_CLOSERS)
        inner = self.sum(depth + 1)
        self.expect(_CLOSERS[opener])
        return inner


def exact_value(tree: Expression, variables: Mapping[str, Fraction | int] | None = None) -> Fraction:
    """Evaluate the expression as a fraction. Functions and fractional powers raise `Unreadable`."""
    parts = [exact_value(part, variables) for part in tree.parts]
    match tree.kind:
        case "number":
            return tree.value
        case "name" if variables and tree.value in variables:
            return Fraction(variables[tree.value])
        case "-":
            return -parts[0]
        case "/" if parts[0]:
            return 1 / parts[0]
        case "+" | "*":
            total = parts[0]
            for part in parts[1:]:
                if _bits(total := total + part if tree.kind == "+" else total * part) > MAX_BITS:
                    raise Unreadable
            return total
        case "**" if parts[1].denominator == 1 and (parts[0] or parts[1] >= 0):
            if _bits(parts[0]) * abs(parts[1]) <= MAX_BITS:
                return parts[0] ** int(parts[1])
    raise Unreadable


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def approximate_value(tree: Expression, variables: Mapping[str, Any], context: Any) -> Any:
    """Evaluate in an mpmath context, perhaps to a complex number. `E`, `e` and `pi` are constants."""
    parts = [approximate_value(part, variables, context) for part in tree.parts]
    match tree.kind:
        case "number":
            return context.mpf(tree.value.numerator) / tree.value.denominator
        case "name" if tree.value in variables:
            return variables[tree.value]
        case "name" if tree.value in ("E", "e", "pi"):
            return +getattr(context, tree.value.lower())
        case "-":
            return -parts[0]
        case "/" if parts[0]:
            return 1 / parts[0]
        case "+":
            return context.fsum(parts)
        case "*":
            return context.fprod(parts)
        case "**" if abs(parts[1]) <= MAX_ARGUMENT and (parts[0] or context.re(parts[1]) > 0):
            if not parts[0] or abs(context.mag(parts[0])) <= MAX_ARGUMENT:
                return context.power(*parts)
        case "call" if abs(parts[0]) <= MAX_ARGUMENT or tree.value in ("log", "sqrt", "fabs"):
            if context.isfinite(value := getattr(context, tree.value)(parts[0])):
                return value
    raise Unreadable
