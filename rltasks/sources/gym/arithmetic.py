"""Tasks whose answer is a number or a fraction."""

import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from rltasks.scoring.expressions import Unreadable, exact_value, parse_expression
from rltasks.sources.gym.parsing import fraction, number, steps, unbracket, whole
from rltasks.sources.gym.rule import BrokenItem, GymItem, Rule, compared_as, graded, reference, require
from rltasks.task import Problem

_DEGREES = re.compile(r"(?:°|\^\\circ|\^\{\\circ\}|degrees)$")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SLACK = Fraction(1, 10**9)  # for the error of a reference computed in floating point
# gsm_symbolic's templates that cut a fraction off the result or, in 95, leave the length of a month unsaid.
_FAULTY_STORIES = {2, 3, 4, 29, 36, 40, 49, 60, 75, 95}
_DOUBTFUL_LEGS = {"crab": 10, "lobster": 10, "shrimp": 10, "starfish": 5}  # upstream counts claws and arms


def same_number(answer: str, problem: Problem) -> float:
    return answer == problem.answer or number(answer) == number(reference(problem))


def rounds(given: Fraction | int, exact: Fraction | float, places: int) -> bool:
    """Whether `given` is right to this many decimal places. It may have more, and a tie may go either way."""
    return abs(given - Fraction(exact)) <= Fraction(1, 2 * 10**places) + _SLACK


def _significant(value: Fraction, digits: int) -> Decimal:
    return Context(digits, ROUND_HALF_UP).divide(Decimal(value.numerator), Decimal(value.denominator))


def _exact(expression: str) -> Fraction:
    try:
        return exact_value(parse_expression(expression))
    except Unreadable:
        raise BrokenItem("the expression has no value") from None


def _repair_basic(item: GymItem) -> None:
    """Upstream floors divisions and, without parentheses, ignores precedence."""
    value = _exact(item.metadata["expression"])
    require(value.denominator == 1, "the result is not a whole number")
    item.answer = str(value)


def _repair_sum(item: GymItem) -> None:
    require(_exact(item.metadata["expression"]) == Fraction(item.answer), "the sum has more digits than upstream keeps")


def _repair_decimal(item: GymItem) -> None:
    """Round once, half up. Upstream rounds after every operation, half to even, which is accepted too."""
    value = _exact(item.question.splitlines()[-1].removesuffix(" = ?"))
    item.data = {"digits": item.dataset.config.precision, "stepwise": item.answer}
    item.answer = f"{_significant(value, item.data['digits']):f}"


def _decimal(answer: str, problem: Problem) -> float:
    value = number(answer)
    rounded = _significant(value, problem.data["digits"])
    return rounded == Decimal(reference(problem)) or value == Fraction(problem.data["stepwise"])


def _repair_story(item: GymItem) -> None:
    require(item.dataset.task_indices[item.metadata["source_index"]] not in _FAULTY_STORIES, "its template is faulty")
    require(not item.answer.startswith("-"), "more is spent than there is")


def _amount(answer: str, problem: Problem) -> float:
    return same_number(answer.removeprefix("\\").removeprefix("$"), problem)


def _repair_power(item: GymItem) -> None:
    require(item.metadata["base"] >= 0 or item.metadata["exponent"] % 2, "the sign of -a^2 is ambiguous")
    item.answer = f"{_significant(Fraction(item.answer), 3):.2e}"


def _power(answer: str, problem: Problem) -> float:
    return _significant(number(answer), 3) == Decimal(reference(problem))


def _repair_format(item: GymItem) -> None:
    """Record how the right candidate is printed, with its rounding noise, so that either form is accepted."""
    facts = item.metadata
    shown = [(round(number(text), 3), text) for text in facts["formatted_candidates"]]
    best = (max if facts["size"] == "largest" else min)(value for value, _ in shown)
    require(any(value != best for value, _ in shown), "the candidates are all equal")
    require(round(number(item.answer), 3) == best, "floating point lost digits")
    item.data = {"shown": sorted({text for value, text in shown if value == best})}


def _candidate(answer: str, problem: Problem) -> float:
    wanted = number(reference(problem))
    return number(answer) in (wanted, round(wanted, 3), *map(number, problem.data["shown"]))


def _repair_fraction(item: GymItem) -> None:
    top, bottom = item.metadata["simplified_numerator"], item.metadata["simplified_denominator"]
    require(math.gcd(top, bottom) == 1, "the reference is not in lowest terms")
    item.answer = item.answer.strip("$")


def _probability(answer: str, problem: Problem) -> float:
    """Accept the exact value, or one rounded to 4 or more places and 3 significant digits, but never to 1."""
    exact = Fraction(problem.data["rational"]["numerator"], problem.data["rational"]["denominator"])
    top, bottom = fraction(bare := answer.removesuffix("%"))
    given = top / bottom / (1 if bare == answer else 100)
    if not 0 < given <= 1:
        return 0.0
    error = abs(given - exact)
    places = next((places for places in range(4, 40) if 10**places % given.denominator == 0), 40)
    rounded = bottom == 1 and given < 1 and error <= Fraction(1, 2 * 10**places) and error <= exact / 200
    return graded(not error or rounded or answer == problem.answer, 1 - 5 * error / exact)


def _repair_base(item: GymItem) -> None:
    require(item.metadata["source_repr"], "the number to convert is missing")
    item.answer = item.answer or "0"


def _digits(answer: str, problem: Problem) -> float:
    if (base := problem.data["target_base"]) == 10:
        return same_number(answer, problem)
    prefix = {2: "0b", 8: "0o", 16: "0x"}.get(base, "")
    suffix = rf"\.0+|_{base}|_\{{{base}\}}|{str(base).translate(_SUBSCRIPTS)}| \(?(?:in )?base[ -]{base}\)?"
    (digits,) = whole(rf"(?:{prefix})?([0-9a-z]+|\d{{1,3}}(?:,\d{{3}})+)(?:{suffix})?", answer)
    return digits.lower().replace(",", "").lstrip("0") == reference(problem).lstrip("0")


def _hexadecimal(answer: str, problem: Problem) -> float:
    sign, digits = whole(r"([-+]?)(?:0x)?([0-9a-f]+)", answer)
    return int(sign + digits, 16) == int(reference(problem), 16)


def _factors(answer: str, problem: Problem) -> float:
    """Half credit for a factorisation that stops before the primes."""
    powers = steps(r"(\d{1,99})(?:(?:\^|\*\*)\{?(\d{1,3})\}?)? *+(?:(?:[×x*·]|\\cdot)(?= *\d)|$)", answer)
    if len(powers) > len(primes := [int(prime) for prime in reference(problem).split("×")]):
        return 0.0
    given = sorted(int(base) for base, power in powers for _ in range(int(power or 1)))
    proper = 1 < len(given) <= len(primes) and given[0] > 1 and math.prod(given) == math.prod(primes)
    return graded(given == primes, proper / 2)


def _repair_complex(item: GymItem) -> None:
    (a, b), (c, d) = (map(int, item.metadata[key]) for key in ("num1", "num2"))
    x, y = item.metadata["result"]
    exact = {
        "+": (a + c, b + d) == (x, y),
        "-": (a - c, b - d) == (x, y),
        "*": (a * c - b * d, a * d + b * c) == (x, y),
        "/": (x * c - y * d, x * d + y * c) == (a, b),
    }
    require(exact[item.metadata["operation"]] and "e+" not in item.question, "floating point lost digits")


def _complex(answer: str, problem: Problem) -> float:
    text = re.sub(r" ?([-+]) ?", r"\1", " ".join(unbracket(answer).split()))
    parts: dict[bool, Fraction] = {}
    for sign, size, unit in steps(r"(^[-+]?|[-+])(?=[\d.ij])([\d.,]*+(?:e[-+]?\d++)?)(?: ?\*? ?([ij]))?", text):
        if bool(unit) in parts:
            raise Unreadable
        parts[bool(unit)] = number(sign + (size or "1"))
    real, imaginary = problem.data["result"]
    errors = [min(abs(parts.get(False, 0) - real), 1000), min(abs(parts.get(True, 0) - imaginary), 1000)]
    return graded(not any(errors), round(math.exp(-math.hypot(*errors)), 3))


def _angle(answer: str) -> Fraction:
    return number(_DEGREES.sub("", answer))


def _repair_triangle(item: GymItem) -> None:
    """The question asks for three decimal places, and upstream gives angles with two. Both stay right."""
    if "angle_ABC_degrees" in item.metadata:
        item.data = {"exact": [item.metadata["angle_ABC_degrees"]], "short": item.answer}
        item.answer = f"{item.data['exact'][0]:.3f}°"
    else:
        item.data = {"exact": item.metadata.get("ortho") or [item.metadata["incircle_radius_approx"]]}


def _triangle(answer: str, problem: Problem) -> float:
    exact = [Fraction(value) for value in problem.data["exact"]]
    if "short" in problem.data:
        return rounds(_angle(answer), exact[0], 3) or _angle(answer) == _angle(problem.data["short"])
    given = unbracket(answer).split(",") if exact[1:] else [answer]
    return len(given) == len(exact) and all(rounds(number(a), b, 3) for a, b in zip(given, exact, strict=True))


def _repair_polygon(item: GymItem) -> None:
    require(item.metadata["missing_angle_raw"] < 180, "the polygon is not convex")


def _state_legs(item: GymItem) -> None:
    animals = item.metadata["animals"]
    if doubtful := [f"A {name} has {legs} legs." for name, legs in _DOUBTFUL_LEGS.items() if name in animals]:
        item.add_note(" ".join(doubtful))


def _state_case(item: GymItem) -> None:
    letter = item.metadata["target_letter"]
    if letter.isalpha() and letter.upper() in "".join(item.metadata["span"]):
        item.add_note("Count capital letters too.")


def _rectangles(answer: str, problem: Problem) -> float:
    error = abs((given := number(answer)) - int(reference(problem)))
    return graded(not error, Fraction(4, 5) * (1 - error / 5) if given > 0 and given.denominator == 1 else 0)


_PLAIN = (
    "binary_alternation", "chain_sum", "circuit_logic", "count_bits", "count_primes", "gcd",
    "largest_island", "lcm", "maze", "products", "rotten_oranges", "self_reference",
)  # fmt: skip

RULES = dict.fromkeys(_PLAIN, Rule(same_number)) | {
    "advanced_geometry": Rule(_triangle, _repair_triangle),
    "base_conversion": Rule(_digits, _repair_base, keep=("target_base",)),
    "basic_arithmetic": Rule(same_number, _repair_basic),
    "bitwise_arithmetic": Rule(_hexadecimal),
    "coin_flip": Rule(_probability, keep=("rational",)),
    "complex_arithmetic": Rule(_complex, _repair_complex, keep=("result",)),
    "decimal_arithmetic": Rule(_decimal, _repair_decimal),
    "decimal_chain_sum": Rule(same_number, _repair_sum),
    "dice": Rule(compared_as(fraction)),  # as written, so it must be in lowest terms
    "fraction_simplification": Rule(compared_as(fraction), _repair_fraction),
    "gsm_symbolic": Rule(_amount, _repair_story),
    "leg_counting": Rule(same_number, reword=_state_legs),
    "letter_counting": Rule(same_number, reword=_state_case),
    "number_format": Rule(_candidate, _repair_format),
    "power_function": Rule(_power, _repair_power),
    "prime_factorization": Rule(_factors),
    "rectangle_count": Rule(_rectangles),
    "simple_geometry": Rule(lambda answer, problem: _angle(answer) == number(reference(problem)), _repair_polygon),
}
