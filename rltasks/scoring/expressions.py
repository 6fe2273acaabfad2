"""Arithmetic expressions in a model's answer: a small parser and bounded evaluators. Python never sees the text.

Every function raises `Unreadable` for text that is no expression, has no value, or passes a limit.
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

Monomial = tuple[tuple[str, int], ...]


class Unreadable(ValueError):
    """The text is not the kind of answer that was asked for."""


class Node(NamedTuple):
    """`kind` is number, name, call, "+" or "*" (of any number of parts), "-" or "/" (the inverse of one), or "**"."""

    kind: str
    parts: tuple["Node", ...] = ()
    value: Any = None  # a number's Fraction, or the name of a variable or function


def parse_expression(text: str) -> Node:
    """Read Python's notation, and the usual written one: `^`, `×`, `2x`, `\\frac{1}{2}`."""
    if len(text) > MAX_LENGTH:
        raise Unreadable
    parser = _Parser([_SYMBOLS.get(token, token) for token in _TOKEN.findall(strip_layout(text))])
    tree = parser.sum(0)
    parser.expect("")
    return tree


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self.tokens = ["", *reversed(tokens)]  # the next one is last

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def expect(self, token: str) -> None:
        if self.take(token) is None:
            raise Unreadable

    def sum(self, depth: int) -> Node:
        terms = [self.product(depth)]
        while sign := self.take("+", "-"):
            term = self.product(depth)
            terms.append(term if sign == "+" else Node("-", (term,)))
        return Node("+", tuple(terms)) if terms[1:] else terms[0]

    def product(self, depth: int) -> Node:
        factors = [self.power(depth)]
        while (sign := self.take("*", "/")) or self.tokens[-1] == "(" or self.tokens[-1][:1].isalpha():
            factor = self.power(depth)
            factors.append(Node("/", (factor,)) if sign == "/" else factor)
        return Node("*", tuple(factors)) if factors[1:] else factors[0]

    def power(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise Unreadable
        if sign := self.take("+", "-"):
            inner = self.power(depth + 1)
            return inner if sign == "+" else Node("-", (inner,))
        base = self.atom(depth)
        return Node("**", (base, self.power(depth + 1))) if self.take("**") else base

    def atom(self, depth: int) -> Node:
        if self.tokens[-1] in _CLOSERS:
            return self.group(depth)
        token = self.tokens.pop()
        if token == "\\frac":
            return Node("*", (self.group(depth), Node("/", (self.group(depth),))))
        if token in FUNCTIONS:
            return Node("call", (self.group(depth),), FUNCTIONS[token])
        if token.isascii() and token[-1:].isalnum() and token[0] != "\\" and len(token) <= MAX_BITS // 5:
            return Node("name", value=token) if token[0].isalpha() else Node("number", value=Fraction(token))
        raise Unreadable

    def group(self, depth: int) -> Node:
        if not (opener := self.take(*_CLOSERS)):
            raise Unreadable
        inner = self.sum(depth + 1)
        self.expect(_CLOSERS[opener])
        return inner


def walk(tree: Node) -> Iterator[Node]:
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        pending += node.parts


def exact_value(tree: Node, variables: Mapping[str, Fraction | int] | None = None) -> Fraction:
    """The value as a fraction. Functions and fractional powers have none."""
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


def approximate_value(tree: Node, variables: Mapping[str, Any], context: Any) -> Any:
    """The value, perhaps complex, at the precision of an mpmath context. `E`, `e` and `pi` are the constants."""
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


def expanded_polynomial(tree: Node) -> dict[Monomial, Fraction]:
    """The coefficient of each monomial, for a polynomial with nothing left to multiply out or collect."""
    terms: dict[Monomial, Fraction] = {}
    for term in tree.parts if tree.kind == "+" else [tree]:
        sign, numbers, powers = 1, [], {}
        factors = [term]
        while factors:
            node = factors.pop()
            base, exponent = node.parts if node.kind == "**" else (node, Node("number", value=Fraction(1)))
            if node.kind in ("-", "*"):
                sign *= -1 if node.kind == "-" else 1
                factors += node.parts
            elif node.kind == "number":
                numbers.append(node.value)
            elif base.kind == "name" and base.value not in powers and exponent.kind == "number":
                powers[base.value] = exponent.value
            else:
                raise Unreadable
        monomial = tuple(sorted((name, power) for name, power in powers.items() if power))
        if len(numbers) > 1 or monomial in terms:
            raise Unreadable
        terms[monomial] = sign * (numbers[0] if numbers else Fraction(1))
    return {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
