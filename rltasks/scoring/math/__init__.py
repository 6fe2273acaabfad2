"""Whether an answer is the same mathematics as a gold.

`quick_verdict` settles numbers, units, words, respellings and most wrong formulas without sympy. `same_math` hands what
is left to math-verify, which can run without end, so it belongs in a worker.
"""

import re
from fractions import Fraction
from functools import lru_cache

from rltasks.scoring.compare import parse_number
from rltasks.scoring.math.estimate import clearly_differ
from rltasks.scoring.math.notation import compact, normalize, rational, respell, rounds_to
from rltasks.scoring.math.units import Quantity, is_word, quantity, same_unit

MAX_LENGTH = 1000  # characters; longer answers are compared as text

_BASE = re.compile(r"\(?(-?[A-Z]*\d[\dA-Z]*(?:\.[\dA-Z]+)?)\)?_\{(\d+|[a-z]{3,})\}")
_CLOCK = re.compile(r"0?(\d{1,2}(?::\d\d){1,2})")
_CODE = re.compile(r"\d+(?:-\d+)+|\d+/\d+/\d+|\d*[a-zA-Z]+\d[a-zA-Z\d]*")  # dates, scores, `B2`, `H2O`
_LETTERS = re.compile(r"\(?([^\W\d_]+(?: [^\W\d_]+)*)\)?")
_RUN = re.compile(r"\\(?:begin|end|operatorname|mathbb)\{\w+\}|_\{\w+\}|\\[a-zA-Z]+|([a-zA-Z]{3,})")
_ASSIGNED = re.compile(r"(?:[a-zA-Z]|\\[a-z]+)=")
_SUM_OR_PRODUCT = re.compile(r"(?=.*[\d)][-+\\(])(?:[-+/()\d.]|\\cdot)+")
_ASKS_TO_REWRITE = re.compile(r"simplif|expand|factor|rationali[sz]e|evaluate|compute|calculate", re.IGNORECASE)
_ASKS_FOR_ORDER = re.compile(
    r"\bsort\b|(?:creasing|scending|th(?:at|is)) order|\bin order\b(?! to| for)|(?:least|smallest|greatest|largest) to",
    re.IGNORECASE,
)
_SYNONYMS = {"true": "yes", "false": "no"}

Formulas = tuple[str, str]


def quick_verdict(answer: str, gold: str, question: str = "") -> bool | None:
    """The verdict, or None where it takes algebra."""
    outcome = _settle(answer, gold, question)
    return outcome if isinstance(outcome, bool) else None


def same_math(answer: str, gold: str, question: str = "") -> bool:
    outcome = _settle(answer, gold, question)
    if isinstance(outcome, bool):
        return outcome
    from rltasks.scoring.math.symbolic import equivalent

    return equivalent(*outcome)


def warm_up() -> None:
    """Import sympy and fill the parser's caches, so that the first answer isn't charged for them."""
    same_math("\\frac{x^2-1}{\\sqrt{2}}=(1,\\pi)", "\\sin x=[0,1)")
    same_math("\\frac{\\sin 2x}{2}", "\\sin x\\cos x")


def number_of(text: str) -> Fraction | None:
    """The value of a decimal or fraction, whatever its unit."""
    if (value := parse_number(text)) is not None or len(text) > MAX_LENGTH:
        return value
    body, _, scale = quantity(normalize(text))
    return None if (value := rational(body)) is None else value * scale


@lru_cache(maxsize=4096)
def _quantity(text: str, expected: tuple[str, ...] = ()) -> Quantity:
    return quantity(normalize(text), expected)


def _settle(answer: str, gold: str, question: str) -> bool | Formulas:
    """The verdict, or the two formulas that it depends on."""
    if answer == gold:
        return True
    if (value := parse_number(answer)) is not None and (wanted := parse_number(gold)) is not None:
        return value == wanted
    if max(len(answer), len(gold)) > MAX_LENGTH:
        return answer.split() == gold.split()
    right = _quantity(gold)
    given = _quantity(answer, right.unit)
    if given.unit and not right.unit:
        right = _quantity(gold, given.unit)
    if not given.body or not same_unit(given.unit, right.unit):
        return False
    if given.body == right.body and given.scale == right.scale and "%" not in given.unit:
        return True
    if (verdict := _as_numbers(given, right, question)) is not None:
        return verdict
    if given.scale != right.scale:
        return False
    if given.body == right.body:
        return True
    if (verdict := _as_text(given.body, right.body, question)) is not None:
        return verdict
    if clearly_differ(given.body, right.body) or _is_unfinished(given.body, right.body, question):
        return False
    if "," in right.body and right.body[0] not in "([" and "\\{" not in right.body and _ASKS_FOR_ORDER.search(question):
        return f"({given.body.strip('()[]')})", f"({right.body})"
    return given.body, right.body


def _as_numbers(given: Quantity, right: Quantity, question: str) -> bool | None:
    bodies = [given.body, right.body]
    if bool(_ASSIGNED.match(given.body)) != bool(_ASSIGNED.match(right.body)):  # `x=5` against `5`
        bodies = [body.partition("=")[2] if _ASSIGNED.match(body) else body for body in bodies]
    value, wanted = map(rational, bodies)
    if value is None or wanted is None:
        return None
    if value * given.scale == wanted * right.scale and ("/" in bodies[0] or "\\frac" in bodies[0]):
        reduced = re.findall(r"\d+", bodies[0])[-1] == str(value.denominator)
        if not reduced and bodies[0] != bodies[1] and _is_copied(bodies[0], question):
            return False
    value, wanted = value * given.scale, wanted * right.scale
    if "%" in given.unit and "%" not in right.unit:  # a gold under 1 is a share, not a count of percent
        return value / 100 == wanted or (value == wanted and not 0 < abs(wanted) < 1)
    if "%" in right.unit and not given.unit and value == wanted / 100:
        return True
    if all(parse_number(body) is not None for body in bodies):
        return value == wanted
    return value == wanted or rounds_to(bodies[0], wanted) or rounds_to(bodies[1], value)


def _as_text(answer: str, gold: str, question: str) -> bool | None:
    """The verdict on what only looks like algebra: numerals in a base, times, codes and words."""
    numeral, wanted = _BASE.fullmatch(answer), _BASE.fullmatch(gold)
    if numeral or wanted:
        if numeral and wanted:
            return numeral.groups() == wanted.groups()
        bare, based = (gold, numeral) if numeral else (answer, wanted)
        asked = based and re.search(rf"base[- $]*{based[2]}\b" + "|binary" * (based[2] == "2"), question.lower())
        return based is not None and bool(asked) and bare == based[1]
    if (clock := _CLOCK.fullmatch(gold)) and "ratio" not in question.lower():
        return answer.removeprefix("0") == clock[1].removeprefix("0")
    if _CODE.fullmatch(gold):
        return answer.casefold() == gold.casefold()
    first, second = _LETTERS.fullmatch(answer), _LETTERS.fullmatch(gold)
    if first and second:
        one, other = (match[1].replace(" ", "").casefold() for match in (first, second))
        product = len(other) == 2 and gold.islower() and other != "no"
        return _SYNONYMS.get(one, one) == _SYNONYMS.get(other, other) or (product and one == other[::-1])
    if any(is_word(run) for text in (answer, gold) for run in _RUN.findall(text)):
        name, equals, rest = answer.partition("=")
        if equals and _LETTERS.fullmatch(name) and "=" not in gold and " " not in name:  # `area = 5`
            return quick_verdict(rest, gold, question) is True
        return answer.casefold() == gold.casefold()
    return None


def _is_unfinished(answer: str, gold: str, question: str) -> bool:
    """Whether an answer leaves the work undone: arithmetic in place of its result, or the question's own formula."""
    if rational(gold) is not None:
        return _SUM_OR_PRODUCT.fullmatch(answer) is not None or _is_copied(answer, question)
    rewritten = sorted(answer.replace("+", "")) != sorted(gold.replace("+", ""))
    return rewritten and _ASKS_TO_REWRITE.search(question) is not None and _is_copied(answer, question)


def _is_copied(answer: str, question: str) -> bool:
    return answer in _formula_text(question[: 4 * MAX_LENGTH])


@lru_cache(maxsize=1024)
def _formula_text(question: str) -> str:
    return compact(respell(question))
