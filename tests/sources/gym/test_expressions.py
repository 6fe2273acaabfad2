"""The expression parser, against Python's own arithmetic."""

import random
import re
from contextlib import suppress
from fractions import Fraction

import mpmath
import pytest

from rltasks.scoring.expressions import Unreadable, approximate_value, exact_value, parse_expression
from rltasks.sources.gym.algebra import expanded_polynomial


def random_expression(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(["x", str(rng.randint(0, 30))])
    left, right = (random_expression(rng, depth - 1) for _ in range(2))
    forms = [f"{left} {rng.choice('+-*/')} {right}", f"({left}) * ({right})", f"-{left}", f"(({left})**-2)", "(-x**2)"]
    return rng.choices(forms, [6, 2, 1, 1, 1])[0]


def test_values_are_pythons():
    rng = random.Random(0)
    for _ in range(500):
        tree = parse_expression(text := random_expression(rng, 4))
        try:
            wanted = eval(re.sub(r"\d+", r"F(\g<0>)", text), {"F": Fraction, "x": Fraction(3)})
        except ZeroDivisionError:
            with pytest.raises(Unreadable):
                exact_value(tree, {"x": 3})
        else:
            assert exact_value(tree, {"x": 3}) == wanted
            assert approximate_value(tree, {"x": mpmath.mpf(3)}, mpmath.mp) == pytest.approx(float(wanted), abs=1e-6)


def test_written_notation():
    assert exact_value(parse_expression(r"2x^2 − \frac{1}{2} \cdot \left(3 ÷ 0.5\right)"), {"x": 3}) == 15


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9**9",
        "9**9999 * 9**9999 * 9**9999",
        "9" * 5000,
        "(" * 999 + "1" + ")" * 999,
        "-" * 999 + "1",
        "1 2",
        "1 +",
    ]
    + ["", "x", "x.real", "len('a')", "3!", "2**0.5", "0**-1", "1e999999999", "(1]", "1+" * 200_000 + "1"],
    ids=lambda text: text[:20],
)
def test_what_has_no_bounded_exact_value_is_refused(text):
    with pytest.raises(Unreadable):
        exact_value(parse_expression(text))


def test_junk_raises_nothing_else():
    rng, readable = random.Random(0), 0
    tokens = [
        "x",
        "E",
        "0",
        "9",
        "999",
        ".5",
        "+",
        "-",
        "*",
        "/",
        "**",
        "(",
        ")",
        "exp(",
        "log(",
        "tan(",
        "\\frac",
        "_",
    ]
    for _ in range(20_000):
        with suppress(Unreadable):
            tree = parse_expression(text := "".join(rng.choices(tokens, k=rng.randint(1, 8))))
            readable += 1
            with suppress(Unreadable):
                expanded_polynomial(text)
            with suppress(Unreadable):
                exact_value(tree, {"x": 2})
            approximate_value(tree, {"x": mpmath.mpf(2)}, mpmath.mp)
    assert readable > 1000


def test_a_long_polynomial_needs_no_deep_recursion():
    terms = expanded_polynomial(" - ".join(f"{at}*x**{at}*y" for at in range(1, 5001)))
    assert (len(terms), terms[("x", 7), ("y", 1)]) == (5000, -7)
