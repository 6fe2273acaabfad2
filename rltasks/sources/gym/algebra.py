"""Tasks whose answer is an expression, or the solution of an equation."""

import math
import re
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial
from typing import Any

from rltasks.scoring.expressions import Expression, Unreadable, approximate_value, exact_value, parse_expression
from rltasks.sources.gym.arithmetic import rounds, same_number
from rltasks.sources.gym.parsing import numbers
from rltasks.sources.gym.rule import GymItem, Rule, compared_as, graded, reference, require
from rltasks.task import Problem

MAX_INTEGRAL_LENGTH = 5000  # characters, beyond twice the reference's

# Where an antiderivative is checked: on both sides of 1, and far enough out to be in any square root's domain.
_POINTS = (0.0731, 0.1709, 0.3023, 0.9127, 1.3931, 2.7713, 13.117, 29.303, 171.71)
_FAR_POINTS = (1303.7, 17131.3, 293117.9, 731713.1)

Monomial = tuple[tuple[str, int], ...]


def expanded_polynomial(text: str) -> dict[Monomial, Fraction]:
    """Return each monomial's coefficient. Raise `Unreadable` if terms are left to expand or collect."""
    tree = parse_expression(text)
    terms: dict[Monomial, Fraction] = {}
    for term in tree.parts if tree.kind == "+" else [tree]:
        sign, numbers, powers = 1, [], {}
        factors = [term]
        while factors:
            node = factors.pop()
            base, exponent = node.parts if node.kind == "**" else (node, Expression("number", value=Fraction(1)))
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


def _repair_roots(item: GymItem) -> None:
    """Upstream misses the real roots that sympy writes with complex radicals."""
    import sympy

    variable = item.metadata["variable"]
    terms = expanded_polynomial(item.metadata["polynomial_expr"])
    polynomial = sympy.Poly({(int(sum(p for _, p in key)),): int(c) for key, c in terms.items()}, sympy.Dummy())
    require(terms and (roots := polynomial.real_roots(multiple=False)), "it has no real roots, or every number is one")
    values = [float(root.evalf(20)) for root, _ in roots]
    item.data = {"variable": variable, "roots": values, "with_repeats": sum(repeats for _, repeats in roots)}
    item.answer = ", ".join(f"{round(root, 4) + 0:.4f}".rstrip("0").rstrip(".") for root in values)


def _roots(answer: str, problem: Problem) -> float:
    """Accept roots that are rounded or cut, since the question says both. A repeated root may be listed again."""
    roots = problem.data["roots"]
    answer = re.sub(rf"\b{problem.data['variable']}(?:_?\d|_\{{\d\}})? ?(?:=|≈|\\approx) ?", "", answer)
    answer = re.sub(r"(?:±|\\pm) ?([\d.]++)", r"-\1, \1", re.sub(r"\band\b|\bor\b|;", ",", answer))
    given = sorted(numbers(answer))
    given = sorted(set(given)) if len(given) == problem.data["with_repeats"] > len(roots) else given
    if len(given) != len(roots):
        return 0.0
    pairs = list(zip(given, roots, strict=True))
    right = all(rounds(a, root, 4) or a * 10**4 == math.trunc(round(root * 10**4, 6)) for a, root in pairs)
    nearness = [math.exp(-10 * min(abs(a - Fraction(root)), Fraction(9))) for a, root in pairs]
    return graded(right, round(sum(nearness) / len(pairs), 3))


def _repair_product(item: GymItem) -> None:
    require(item.metadata["polynomial_expr"] != item.answer, "there is nothing to multiply")


def _repair_integral(item: GymItem) -> None:
    """Upstream builds some sines and cosines as unknown functions, and leaves their integrals unevaluated."""
    import sympy

    if "Integral" in item.answer:
        variable = sympy.Symbol(item.metadata["variable"])
        integrand = sympy.parse_expr(item.metadata["integrand"], {variable.name: variable})  # upstream's own text
        item.answer = f"{sympy.integrate(integrand, variable)} + C"


@cache
def _precise() -> Any:
    import mpmath

    context = mpmath.MPContext()
    context.dps = 100
    return context


def _antiderivative(answer: str, problem: Problem) -> float:
    """Compare the answer's derivative with the integrand, to 40 digits, at points where the integrand is real."""
    if len(answer) > MAX_INTEGRAL_LENGTH + 2 * len(reference(problem)):
        return 0.0
    context, variable = _precise(), problem.data["variable"]
    constants = dict.fromkeys(("C", "c", "K", "k", "C_1"), +context.euler)  # no formula of these is a round number

    def value(tree: Expression, x: Any) -> Any:  # the question says `dx` even where its variable is X
        return approximate_value(tree, constants | {"x": x, variable: x}, context)

    given, integrand = parse_expression(answer), parse_expression(problem.data["integrand"])
    signs = (1,) if "log" in problem.data["integrand"] else (1, -1)
    wanted = {}
    for points in (_POINTS, _FAR_POINTS):
        for x in (context.mpf(sign * point) for point in points for sign in signs):
            with suppress(Unreadable):
                if not context.im(slope := value(integrand, x)) and abs(context.mag(slope or 1)) < 100:
                    wanted[x] = slope
        if len(wanted) >= 3:
            break
    return bool(wanted) and all(
        context.almosteq(context.diff(partial(value, given), x), slope, 1e-40, 1e-80) for x, slope in wanted.items()
    )


def _repair_24(item: GymItem) -> None:
    item.data = {"target": 24, "operators": list(item.dataset.config.operators)}


def _reaches_target(answer: str, problem: Problem) -> float:
    """Accept an expression that uses each offered number once, and only the offered operators."""
    nodes = list((tree := parse_expression(answer)).walk())
    operators = set(problem.data.get("operators", "+-*/"))
    for node in nodes:  # a subtraction is a sum with a negated part, and a division a product with an inverted one
        inverse = {"+": "-", "*": "/"}.get(node.kind)
        used = {part.kind if part.kind == inverse else node.kind for part in node.parts[1:]} if inverse else {node.kind}
        if not used <= operators | {"number"}:
            return 0.0
    given = sorted(node.value for node in nodes if node.kind == "number")
    return given == sorted(problem.data["numbers"]) and exact_value(tree) == problem.data["target"]


_INTEGRAL = Rule(_antiderivative, _repair_integral, keep=("integrand", "variable"), slow=True)

RULES = {
    "countdown": Rule(_reaches_target, keep=("numbers", "target"), no_equations=True),
    "intermediate_integration": _INTEGRAL,
    "polynomial_equations": Rule(_roots, _repair_roots, unknown="variable"),
    "polynomial_multiplication": Rule(compared_as(expanded_polynomial), _repair_product),
    "puzzle24": Rule(_reaches_target, _repair_24, keep=("numbers",), no_equations=True),
    "simple_equations": Rule(same_number, keep=("variable",), unknown="variable"),
    "simple_integration": _INTEGRAL,
}
