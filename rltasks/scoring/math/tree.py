"""The tree of a formula as it was written, with nothing simplified, and its value in floating point."""

import cmath
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from rltasks.scoring.math.notation import rational

GROUPS = (",", "()", "[]", "(]", "[)", "{}", "matrix", "\\cup")  # a bare list, and lists in brackets
RELATIONS = ("=", "<", "\\ne", "\\in")

_CONSTANTS = {"\\pi": cmath.pi, "e": cmath.e, "i": 1j, "\\infty": 1.2345e90}
_OPERATIONS: dict[str, Callable[..., complex]] = {
    "+": lambda *terms: sum(terms),
    "*": lambda *factors: math.prod(factors),
    "-": lambda x: -x,
    "/": lambda x: 1 / x,
    "%": lambda x: x / 100,
    "^": lambda x, n: x.real**n.real if x.imag == n.imag == 0 else x**n,
    "root": lambda x, n: -((-x) ** (1 / n)) if x.imag == 0 > x.real and n.real % 2 == 1 else (x + 0j) ** (1 / n),
    "!": lambda n: math.gamma(n.real + 1),
    "binom": lambda n, k: math.gamma(n.real + 1) / math.gamma(k.real + 1) / math.gamma((n - k).real + 1),
    "abs": abs,
    "floor": lambda x: math.floor(x.real),
    "ceil": lambda x: math.ceil(x.real),
    "ln": cmath.log,
    "log": lambda x, base=10: cmath.log(x, base),
    "cot": lambda x: 1 / cmath.tan(x),
    "sec": lambda x: 1 / cmath.cos(x),
    "csc": lambda x: 1 / cmath.sin(x),
    **{name: getattr(cmath, name) for name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": getattr(cmath, f"a{name}") for name in ("sin", "cos", "tan")},
}


@dataclass(eq=False)
class Formula:
    """An operation and its operands. The leaves are "number", "symbol", and "?" for what is not understood.

    Sums and products are flat. A term that is subtracted is inside a "-", and a factor that divides inside a "/".
    """

    op: str
    args: tuple["Formula", ...] = ()
    text: str = ""

    def walk(self) -> Iterator["Formula"]:
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += node.args

    @cached_property
    def number(self) -> Fraction | None:
        return rational(self.text) if self.op == "number" else None

    @cached_property
    def key(self) -> str:
        """A text that is equal for formulas that differ only in brackets and in the order of terms and factors."""
        if not self.args:
            return self.text if self.number is None else str(self.number)
        keys = [arg.key for arg in self.args]
        return f"{self.op}({' '.join(sorted(keys) if self.op in ('+', '*', '=') else keys)})"

    @cached_property
    def variables(self) -> frozenset[str]:
        if self.op == "symbol" and self.text not in _CONSTANTS:
            return frozenset([self.text])
        return frozenset().union(*(arg.variables for arg in self.args))

    @cached_property
    def value(self) -> complex | None:
        """The value with a fixed positive number for each variable, or None if it is unknown or out of range."""
        return self._apply([arg.value for arg in self.args])

    def value_at(self, point: Mapping[str, complex]) -> complex | None:
        if self.op == "symbol" and self.text in point:
            return point[self.text]
        return self._apply([arg.value_at(point) for arg in self.args])

    def _apply(self, operands: list[complex | None]) -> complex | None:
        if self.op == "symbol":
            return complex(_CONSTANTS.get(self.text) or sample(self.text))
        try:
            if self.number is not None:
                value = complex(self.number)
            elif self.op in _OPERATIONS and None not in operands:
                value = complex(_OPERATIONS[self.op](*operands))
            else:
                return None
            underflow = not value and (self.number or (self.op in "*^" and all(operands)))
            return value if abs(value) < 1e300 and not underflow else None
        except (ArithmeticError, ValueError):
            return None

    @property
    def unsigned(self) -> "Formula":
        return self.args[0].unsigned if self.op == "-" else self

    @property
    def minuses(self) -> int:
        return 1 + self.args[0].minuses if self.op == "-" else 0

    @property
    def factors(self) -> tuple["Formula", ...]:
        return self.unsigned.args if self.unsigned.op == "*" else (self.unsigned,)


def sample(variable: str) -> float:
    """A number from 1.1 to 2.1 that stands for a variable, and is unrelated to any other's."""
    return (sum(at * ord(letter) for at, letter in enumerate(variable, 1)) + 0.37) ** 0.5 % 1 + 1.1


def close(one: complex | None, other: complex | None) -> bool:
    if one is None or other is None:
        return False
    return cmath.isclose(one, other, rel_tol=1e-9, abs_tol=0 if one and other else 1e-12)


def negated(node: Formula, times: int) -> Formula:
    """Apply minus signs. An even number of them leaves two, because cancelling them is a step of work."""
    for _ in range(times and 2 - times % 2):
        node = Formula("-", (node,))
    return node


def total(terms: list[Formula]) -> Formula:
    flat = [part for term in terms for part in (term.args if term.op == "+" else [term])]
    return flat[0] if len(flat) == 1 else Formula("+", tuple(flat))


def product(factors: list[Formula]) -> Formula:
    """The product, with the factors' signs in front of it."""
    if len(factors) == 1:
        return factors[0]
    node = Formula("*", tuple(part for factor in factors for part in factor.factors))
    return negated(node, sum(factor.minuses for factor in factors))


def quotient(top: Formula, bottom: Formula) -> Formula:
    inverse = Formula("*", tuple(Formula("/", (factor,)) for factor in bottom.factors))
    return product([top, negated(inverse, bottom.minuses)])
