"""Grading a math answer against its reference, which the code calls `gold`.

`quick_verdict` decides numbers, units, words, unfinished work and most wrong formulas without sympy. `same_math` also
passes the remaining cases to math-verify. That can take unbounded time, so call it only in a worker.
"""

import re
from fractions import Fraction
from functools import lru_cache

from rltasks.scoring.compare import parse_number
from rltasks.scoring.math.estimate import clearly_differ
from rltasks.scoring.math.form import is_unfinished, reorders, result_of
from rltasks.scoring.math.notation import compact, normalize, rational, rounds_to
from rltasks.scoring.math.parser import parse
from rltasks.scoring.math.question import read_question
from rltasks.scoring.math.statements import aligned, bare_statement, exact_and_rough
from rltasks.scoring.math.texts import as_text, as_times
from rltasks.scoring.math.units import Quantity, asks_in_scale, contradicts, quantity, question_has, same_unit

MAX_LENGTH = 1000  # characters; longer answers are compared as text

_ASSIGNED = re.compile(r"(?:[a-zA-Z]|\\[a-z]+)=")
_ASKS_FOR_ORDER = re.compile(
    r"\bsort\b|(?:creasing|scending|th(?:at|is)) order|\bin order\b(?! to| for)|(?:least|smallest|greatest|largest) to",
    re.IGNORECASE,
)

FormulaPair = tuple[str, str]


def quick_verdict(answer: str, gold: str, question: str = "") -> bool | None:
    """Return whether the answer is right, or None if that takes algebra."""
    outcomes = _outcomes(answer, gold, question)
    return True if True in outcomes else None if any(outcomes) else False


def same_math(answer: str, gold: str, question: str = "") -> bool:
    outcomes = _outcomes(answer, gold, question)
    if True in outcomes or not any(outcomes):
        return True in outcomes
    from rltasks.scoring.math.symbolic import equivalent

    return any(equivalent(*outcome) for outcome in outcomes if isinstance(outcome, tuple))


def warm_up() -> None:
    """Import sympy and fill the parser's caches, so that the first answer isn't charged for them."""
    same_math("\\frac{x^2-1}{\\sqrt{2}}=(1,\\pi)", "\\sin x=[0,1)")
    same_math("\\frac{\\sin 2x}{2}", "\\sin x\\cos x")


def number_of(text: str) -> Fraction | None:
    """Return the value of a decimal or a fraction, ignoring its unit. Other text gives None."""
    if (value := parse_number(text)) is not None or len(text) > MAX_LENGTH:
        return value
    body, _, scale = quantity(normalize(text))
    return None if (value := rational(body)) is None else value * scale


def is_unfinished_number(answer: str, gold: str, question: str) -> bool:
    """Whether a fraction that `number_of` accepts is only the question's division, as `391/17` may be."""
    if parse_number(answer) is not None:
        return False
    given, wanted = (quantity(normalize(text)).body.replace(",", "") for text in (answer, gold))
    return is_unfinished(given, wanted, question)


@lru_cache(maxsize=4096)
def _quantity(text: str, expected: tuple[str, ...], question: str) -> Quantity:
    amount = quantity(text, expected, question)
    return amount._replace(body=bare_statement(amount.body))


def _outcomes(answer: str, gold: str, question: str) -> list[bool | FormulaPair]:
    """For each reading of the two texts, give a verdict or two formulas to compare. One right reading is enough."""
    if answer == gold:
        return [True]
    if (answer + gold).isascii() and answer.isdigit() and gold.isdigit():
        return [answer.lstrip("0") == gold.lstrip("0")]
    value = parse_number(answer)
    wanted = None if value is None else parse_number(gold)
    if wanted is not None and (value != wanted or "e" not in (answer + gold).lower()):  # `1e3` may be a copy
        return [value == wanted]
    if max(len(answer), len(gold)) > MAX_LENGTH:
        return [answer.split() == gold.split()]
    answers, golds = exact_and_rough(normalize(answer)), exact_and_rough(normalize(gold))
    if len(answers) > 1 and answers != golds and not _approximates(*answers):
        return [False]
    if len(golds) > 1 and read_question(question).holds(parse(compact(golds[0]))):  # the task was to approximate it
        golds = golds[1:]
    return [_settle(one.strip(), other.strip(), question) for one in answers for other in golds]


def _approximates(exact: str, rough: str) -> bool:
    """Whether `rough` is `exact` rounded or cut, as opposed to a second guess."""
    first, second = quantity(exact.strip()), quantity(rough.strip())
    value, number = parse(first.body.rpartition("=")[2]).value, rational(second.body)
    if value is None or number is None:
        return False
    if "%" in second.unit and "%" not in first.unit:
        value *= 100
    digits = re.split(r"[^\d.]", second.body.lstrip("+-").replace(",", ""))[0]
    step = float(abs(number) / (int(digits.replace(".", "") or 0) or 1)) if abs(number) < 1e300 else 0
    return abs(value - complex(number)) < step if step else False


def _settle(answer: str, gold: str, question: str) -> bool | FormulaPair:
    right = _quantity(gold, (), question)
    given = _quantity(answer, right.unit, question)
    if given.unit and not right.unit:
        right = _quantity(gold, given.unit, question)
    if (verdict := as_times(given, right, question)) is not None:
        return verdict
    if not given.body or not same_unit(given.unit, right.unit):
        return False
    if given.unit and not right.unit and contradicts(given.unit, question):
        return False
    if given.scale > right.scale and question_has(given, question):  # "2 dozen" for 24
        return False
    answer, gold = aligned(given.body, right.body)
    if "=" in gold and "=" not in answer:
        gold = result_of(gold, question)
    if answer == gold and given.scale == right.scale and "%" not in given.unit:
        return True
    if (verdict := _as_numbers(given._replace(body=answer), right._replace(body=gold), question)) is not None:
        return verdict
    return given.scale == right.scale and (answer == gold or _as_formulas(answer, gold, question))


def _as_formulas(answer: str, gold: str, question: str) -> bool | FormulaPair:
    if (verdict := as_text(answer, gold, question)) is not None:
        return verdict
    if clearly_differ(answer, gold) or is_unfinished(answer, gold, question):
        return False
    listed = "," in gold and gold[0] not in "([" and "\\{" not in gold
    if listed and (_ASKS_FOR_ORDER.search(question) or reorders(gold, question)):
        return f"({answer.strip('()[]')})", f"({gold})"
    return answer, gold


def _as_numbers(given: Quantity, right: Quantity, question: str) -> bool | None:
    bodies = [given.body, right.body]
    if bool(_ASSIGNED.match(given.body)) != bool(_ASSIGNED.match(right.body)):  # `x=5` against `5`
        bodies = [body.partition("=")[2] if _ASSIGNED.match(body) else body for body in bodies]
    value, wanted = map(rational, bodies)
    if value is None or wanted is None:
        return None
    if value == wanted and given.scale != right.scale and asks_in_scale(given.scale * right.scale, question):
        return True
    value, wanted = value * given.scale, wanted * right.scale
    if "%" in given.unit and "%" not in right.unit:  # a gold under 1 is a share, not a count of percent
        if value / 100 == wanted:
            bodies[0] += "%"
        elif value != wanted or 0 < abs(wanted) < 1:
            return False
    elif "%" in right.unit and not given.unit and value == wanted / 100:
        bodies[1] += "%"
    elif value != wanted:
        decimals = all(parse_number(body) is not None for body in bodies)
        return not decimals and (rounds_to(bodies[0], wanted) or rounds_to(bodies[1], value))
    plain = [re.sub("[, ]", "", body) for body in bodies]
    return plain[0] == plain[1] or not is_unfinished(plain[0], plain[1], question)
