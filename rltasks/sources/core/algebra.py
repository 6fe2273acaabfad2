"""Judges for answers that are formulas. They parse the answer and compare values at fixed points, without `eval`."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

import mpmath

from rltasks.scoring.expressions import (
    FUNCTIONS,
    Expression,
    Unreadable,
    approximate_value,
    exact_value,
    parse_expression,
)
from rltasks.scoring.latex import rewriter, strip_layout
from rltasks.sources.core.judges import Judge, gold, parse_rational
from rltasks.task import Problem, stable_hash

MAX_LENGTH = 2000  # characters; references stay under 400
MAX_POWER = 64
TOLERANCE = 1e-25

_MP = mpmath.mp.clone()
_MP.dps = 60
_XS = [_MP.mpf(thousandths) / 1009 for thousandths in (73, 191, 347, 569, 787, 941, 1151, 1423, 1867, 2381, 2903)]
_CONSTANTS = [(_MP.mpf(first) / 7, _MP.mpf(second) / 11) for first, second in ((2, 17), (10, -5), (-4, 3), (45, 9))]
_CALLED = "|".join(sorted(FUNCTIONS, key=len, reverse=True))
_respell = rewriter(
    (r"\bU ?_?[\[({] ?n ?- ?(\d+) ?[\])}]", r" U_\1 "),
    (r"(?<![A-Za-z])[Cc]_?\{([12])\}|(?<![A-Za-z])[Cc]_?([12])", r" C_\1\2 "),
    (r"\|([^|]+)\|", r"(abs(\1))"),
    (r"\\?log_\{?(\d+)\}? ?(\([^()]*\)|\w+)", r"(log(\2)/log(\1))"),
    (rf"({_CALLED})\^\{{?(\d)\}}? ?(\([^()]*\)|x\b)", r"\1(\3)^\2"),
    (rf"({_CALLED}) (x|\d+)\b(?! ?[\^*(])", r"\1(\2)"),
    (r"(?<![A-Za-z\\])[xyneC]{2,}(?![A-Za-z])", lambda run: " ".join(run[0])),
)


def _parse(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise Unreadable
    return parse_expression(_respell(" ".join(strip_layout(text).split())))


def _right_side(text: str, name: str) -> str:
    """The text without a leading `name =`, where `name` is a pattern."""
    return re.sub(rf"^\s*(?:{name})\s*=", "", text)


def _judge(is_right: Callable[[str, Problem], bool]) -> Judge:
    @functools.wraps(is_right)
    def judge(answer: str, problem: Problem) -> float:
        try:
            return float(len(answer) <= MAX_LENGTH and is_right(answer, problem))
        except (Unreadable, ArithmeticError):
            return 0.0

    return judge


def _has_names(tree: Expression) -> bool:
    return any(node.kind == "name" for node in tree.walk())


def _fingerprint(tree: Expression) -> tuple[Fraction, ...]:
    """Evaluate a polynomial at three fixed points, which is enough to tell it from another."""
    for node in tree.walk():
        if node.kind == "**" and _has_names(node.parts[0]) and not 0 <= exact_value(node.parts[1]) <= MAX_POWER:
            raise Unreadable
        if node.kind == "/" and _has_names(node):
            raise Unreadable
    names = {node.value for node in tree.walk() if node.kind == "name"}
    return tuple(exact_value(tree, {name: stable_hash(name, at) >> 32 for name in names}) for at in range(3))


def _same_polynomial(first: str, second: str) -> bool:
    return _fingerprint(_parse(first)) == _fingerprint(_parse(second))


def _terms(tree: Expression) -> list[Expression]:
    return [term for part in tree.parts for term in _terms(part)] if tree.kind == "+" else [tree]


def _factors(tree: Expression, power: Fraction = Fraction(1)) -> Iterator[tuple[Expression, Fraction]]:
    """The bases and exponents of a product's factors, apart from the constant ones."""
    if not _has_names(tree):
        return
    if tree.kind in ("*", "-"):
        for part in tree.parts:
            yield from _factors(part, power)
    elif tree.kind == "**":
        yield from _factors(tree.parts[0], power * exact_value(tree.parts[1]))
    else:
        yield tree, power


def _value(tree: Expression, **variables: Any) -> Any:
    return approximate_value(tree, variables, _MP)


def _close(first: Any, second: Any) -> bool:
    return abs(first - second) <= TOLERANCE * max(1, abs(second))


def _is_real(value: Any) -> bool:
    return abs(_MP.im(value)) < TOLERANCE


def _derivative(tree: Expression, name: str, variables: Mapping[str, Any], order: int = 1) -> Any:
    return _MP.diff(lambda value: _value(tree, **{**variables, name: value}), variables[name], order)


@_judge
def sequential_induction(answer: str, problem: Problem) -> bool:
    return _same_polynomial(_right_side(answer, r"U ?_?[\[({]? ?n ?[\])}]?"), gold(problem))


@_judge
def function_manipulation(answer: str, problem: Problem) -> bool:
    """A reduced rational number, or a polynomial that is multiplied out and collected."""
    answer = _right_side(answer, r"h\(x\)")
    if (wanted := parse_rational(gold(problem))) is not None:
        return parse_rational(answer) == wanted
    terms = _terms(_parse(answer))
    expanded = not any(node.kind == "+" for term in terms for node in term.walk())
    return expanded and len(terms) == len(_terms(_parse(gold(problem)))) and _same_polynomial(answer, gold(problem))


@_judge
def inverse_math(answer: str, problem: Problem) -> bool:
    return _MODES[problem.data["mode"]](answer, problem)


def _antiderivative(answer: str, problem: Problem) -> bool:
    given, integrand = _parse(_right_side(answer, r"F\(x\)")), _parse(problem.data["integrand"])
    wanted = []
    for x in _XS:
        with suppress(Unreadable):
            if _is_real(value := _value(integrand, x=x)) and abs(value) < 1e12:
                wanted.append((x, value))
    return len(wanted) > 1 and all(_close(_derivative(given, "x", {"x": x, "C": 0}), value) for x, value in wanted)


def _closed_form(answer: str, problem: Problem) -> bool:
    given, wanted = _parse(_right_side(answer, r"[aS](?:\(n\)|_n|_\{n\})?")), _parse(gold(problem))
    start = 1 if problem.data["mode"] == "sum" else 0
    return all(_close(_value(given, n=_MP.mpf(n)), _value(wanted, n=_MP.mpf(n))) for n in range(start, 24))


def _numbers(text: str) -> list[Any]:
    text = re.sub(r"^\\?[\[{](.*?)\\?[\]}]$", r"\1", text, flags=re.DOTALL)
    if re.fullmatch(r"none|no (?:real )?solutions?|∅|", text, re.IGNORECASE):
        return []
    values = []
    for part in re.split(r"[,;]|\b(?:and|or)\b", text):
        part = _right_side(part, r"(?:x|λ|\\?lambda)(?:_?\d|_\{\d\})?").strip()
        value = _value(_parse(bare := re.sub(r"^(?:±|\\pm)", "", part)))
        if not _is_real(value):
            raise Unreadable
        values += [_MP.re(value)] if bare == part else sorted([_MP.re(value), -_MP.re(value)])
    return values


def _same_numbers(answer: str, problem: Problem) -> bool:
    given, wanted = _numbers(answer), sorted(_numbers(gold(problem)))
    given = given if "increasing order" in problem.question else sorted(given)
    return len(given) == len(wanted) and all(map(_close, given, wanted))


def _factorisation(answer: str, problem: Problem) -> bool:
    """Accept the same polynomial, written as the reference's irreducible factors up to their signs."""

    def factors(text: str) -> list[tuple[Fraction, ...]]:
        found = [(_fingerprint(base), power) for base, power in _factors(_parse(text))]
        if not all(0 <= power <= MAX_POWER for _, power in found):
            raise Unreadable
        return sorted(tuple(map(abs, values)) for values, power in found for _ in range(int(power)))

    return _same_polynomial(answer, problem.data["poly"]) and factors(answer) == factors(gold(problem))


def _sum_of_squares(answer: str, problem: Problem) -> bool:
    if not _same_polynomial(answer, f"{problem.data['f']} - ({problem.data['bound']})"):
        return False
    return all(  # a product of even powers has the sign of its weight everywhere
        all(power % 2 == 0 for _, power in _factors(term)) and _fingerprint(term)[0] >= 0
        for term in _terms(_parse(answer))
    )


def _assignments(text: str, names: list[str]) -> dict[str, str]:
    pairs = [part.partition("=") for part in re.split(r"[,;\n]|\band\b", text) if part.strip()]
    if sorted(name.strip() for name, _, _ in pairs) != sorted(names):
        raise Unreadable
    return {name.strip(): value for name, _, value in pairs}


def _claim(answer: str, problem: Problem) -> bool:
    verdict, _, body = answer.partition(":")
    if (verdict := verdict.strip().lower()) == "proof":
        return _sum_of_squares(body, problem)
    point = {name: _value(_parse(text)) for name, text in _assignments(body, problem.data["vars"]).items()}
    margin = _value(_parse(problem.data["bound"])) - _value(_parse(problem.data["f"]), **point)
    return verdict == "counterexample" and all(map(_is_real, point.values())) and margin.real > TOLERANCE


def _cofactors(answer: str, problem: Problem) -> bool:
    given, data = _assignments(answer, ["a", "b"]), problem.data
    values = (_fingerprint(_parse(text)) for text in (given["a"], data["f1"], given["b"], data["f2"], data["g"]))
    return all(a * f1 + b * f2 == g for a, f1, b, f2, g in zip(*values, strict=True))


def _general_solution(answer: str, problem: Problem) -> bool:
    """Accept a family that solves the equation on some interval, if each of its constants changes it."""
    family = _parse(_right_side(answer, r"y(?:\(x\))?"))
    sides = [_parse(side) for side in problem.data["ode"].replace("y''", "D_2").replace("y'", "D_1").split("=")]
    used = sorted({node.value for node in family.walk() if node.kind == "name"} & {"C", "c", "C_1", "C_2"})
    if len(used) != problem.data.get("order", 1):
        return False

    def solves(constants: dict[str, Any], x: Any) -> bool:
        at = {**constants, "x": x}
        y, slope, bend = (_derivative(family, "x", at, order) for order in range(3))
        left, right = (_value(side, x=x, y=y, D_1=slope, D_2=bend) for side in sides)
        if not (_is_real(y) and _close(left, right)):
            return False
        moves = [[_derivative(family, name, {**at, "x": x + step / 10}) for name in used] for step in range(len(used))]
        return abs(_MP.det(moves)) > TOLERANCE**0.5

    solved = set()
    for constants in _CONSTANTS:
        for x in _XS[1:7]:
            with suppress(Unreadable, ArithmeticError):
                if solves(dict(zip(used, constants, strict=False)), x):
                    solved.add((constants, x))
    return len(solved) >= 4 and len({constants for constants, _ in solved}) > 1


_MODES = {
    "claim": _claim,
    "eigen": _same_numbers,
    "equation": _same_numbers,
    "factor": _factorisation,
    "ideal": _cofactors,
    "integral": _antiderivative,
    "minimum": _same_numbers,
    "ode": _general_solution,
    "recurrence": _closed_form,
    "sos": _sum_of_squares,
    "sum": _closed_form,
}
