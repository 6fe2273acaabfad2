"""Reducing an answer such as `N = 4`, `152 legs` or `13/20 ≈ 0.65` to the bare value that a task's scorer reads.

The scorer is tried on each bare form. All parts of the answer must agree, so that a model can't offer two guesses.
"""

import re
from collections.abc import Iterator
from decimal import Context, Decimal
from fractions import Fraction

from rltasks.scoring.compare import parse_number
from rltasks.scoring.expressions import Unreadable, approximate_value, exact_value, parse_expression
from rltasks.scoring.labels import is_label, without_unit
from rltasks.scoring.latex import strip_layout
from rltasks.scoring.spelling import spellings

MAX_LENGTH = 20_000  # characters
MAX_PARTS = 6
MAX_VALUE_LENGTH = 400  # characters of a part that is computed

_MAY_RESTATE = re.compile(r"[=≈:/%(]|\\|[\d}*$] +[A-Za-z]|^\w+ \w+$")
_ROUGHLY = r"(?:≈|~|\\approx\b|(?:approximately|about|approx\.?) )"
_EQUALS = re.compile(rf"(?<![<>!=])=(?![=>]|[^()=]{{0,20}}\))|(?:,? or )?{_ROUGHLY}|,? or ")
_ASIDE = re.compile(rf"(.+) \((?:=|or )? ?{_ROUGHLY}? ?([^()]+)\)")
_INTEGRAL = re.compile(r"(?:∫|\\int).+d[A-Za-z]")
_FRACTION = re.compile(
    r"(?<![^\s,\[('\"])(?P<minus>[-−])?(?:(?P<whole>\d{1,40})(?: (?=\d)| ?(?=\\)))?"
    r"(?:\\frac ?\{(-?\d{1,40})\} ?\{(\d{1,40})\}|(\d{1,40}) ?/ ?(\d{1,40}))(?![^\s,\])'\"])"
)
_NUMBERS = re.compile(r"[-−\d.,\s\[\]()'\"]+")


def bare_forms(answer: str, question: str, unknown: str = "") -> list[str]:
    """List other ways to write the answer's value. `unknown` names the variable to solve for, if any."""
    if len(answer) > MAX_LENGTH or not _MAY_RESTATE.search(answer):
        return []
    text = strip_layout(answer).replace(" %", "%").strip()
    label, colon, rest = text.partition(":")
    if colon and len(label.strip()) > 1 and is_label(label.strip(), rest.strip(), question, unknown):
        text = rest.strip()
    parts = _parts(text if "\n" in text else " ".join(text.split()), question, unknown)
    forms = [form for part in _agreeing(parts) for form in (part, *_as_decimals(part, question))]
    return [form for form in dict.fromkeys(forms) if form and form != answer]


def _parts(text: str, question: str, unknown: str) -> list[str]:
    """Split a chain of equations into its sides, and drop leading labels and units."""
    aside = _ASIDE.fullmatch(text) if len(text) <= MAX_VALUE_LENGTH and " (" in text else None
    if aside and _values(aside[2]) and (aside[1][-1].isalnum() or aside[1][-1] in "}%"):
        text = f"{aside[1]} ≈ {aside[2]}"
    parts = [spellings(part)[0] for part in _EQUALS.split(text, MAX_PARTS)]
    signs = _EQUALS.findall(text)
    for sign in signs[: len(parts) - 1]:
        rough = sign != "=" and not re.search(r"\.\d", parts[-1])  # "about 152" is no answer to a count
        if " or " in sign or rough or (parts[0] and not _names(parts[0], parts[1], question, unknown)):
            break
        del parts[0]
    if len(set(parts)) < len(parts) and any(" or " in sign for sign in signs):
        return []
    return [spellings(without_unit(part, question))[0] for part in parts]


def _names(left: str, right: str, question: str, unknown: str) -> bool:
    """Whether the left side only says what is being answered, with a name or with the question's formula."""
    if re.search(r"\d", left) and _values(left):  # arithmetic must be right
        return False
    if is_label(left, right, question, unknown):
        return True
    if unknown or not re.search(r"[+*/^%(∫\\]|[\d ]-|-[\d ]", left):
        return False
    asked = _compact(question)
    return bool(_INTEGRAL.fullmatch(left)) or (_compact(left) in asked and _compact(f"{left}={right}") not in asked)


def _compact(formula: str) -> str:
    return re.sub(r"[\s*(){}]", "", formula.replace("**", "^"))


def _agreeing(parts: list[str]) -> list[str]:
    """Keep the parts if they are one value and correct roundings of it. `151.6 ≈ 152` keeps only 151.6."""
    if len(parts) < 2:
        return parts
    parts = [part.removesuffix("°") for part in parts]
    values = list(map(_values, parts))
    if not all(values) or len(set(map(len, values))) > 1:
        return []
    formulas = [at for at, part in enumerate(parts) if not _is_plain(part)]
    exact = values[formulas[0] if formulas else 0]
    if not all(value == exact or _rounds(part, value, exact) for part, value in zip(parts, values, strict=True)):
        return []
    return [part for part, value in zip(parts, values, strict=True) if formulas or value == exact]


def _items(part: str) -> list[str]:
    if parse_number(part.removesuffix("%")) is not None or "," not in part:
        return [part]
    return [item.strip() for item in (part[1:-1] if part[0] + part[-1] in ("()", "[]") else part).split(",")]


def _is_plain(part: str) -> bool:
    return all(parse_number(item.removesuffix("%")) is not None for item in _items(part))


def _values(part: str) -> list[Fraction]:
    """Evaluate a number, an arithmetic expression or a list of them. Any other text gives an empty list."""
    try:
        return list(map(_value, _items(part))) if len(part) <= MAX_VALUE_LENGTH else []
    except Unreadable:
        return []


def _value(text: str) -> Fraction:
    if (number := parse_number(text.removesuffix("%"))) is not None:
        return number / 100 if text.endswith("%") else number
    text = re.sub(r"(?<=[\d}])(?<!\b0) ?x ?(?=\d)", "*", re.sub(r"√ ?(\d+)", r" sqrt(\1)", text).replace("√", " sqrt"))
    tree = parse_expression(text)
    if not any(node.kind in ("call", "name") for node in tree.walk()):
        return exact_value(tree)
    import mpmath

    value = approximate_value(tree, {}, mpmath.mp)
    if value.imag or not abs(value) < 1e300:
        raise Unreadable
    return Fraction(float(value.real))


def _rounds(part: str, shown: list[Fraction], exact: list[Fraction]) -> bool:
    """Whether each number is the exact one, rounded or cut at its last digit. Whole numbers must be exact."""
    if not _is_plain(part):
        return False
    for item, value, wanted in zip(_items(part), shown, exact, strict=True):
        if not (digits := re.search(r"(?:\.(\d+))?(?:[eE]([-+]?\d+))?(%?)$", item)) or not digits[0]:
            step = Fraction(0)
        else:
            step = Fraction(10) ** (int(digits[2] or 0) - len(digits[1] or "") - 2 * len(digits[3]))
        cut = value * wanted > 0 and 0 <= abs(wanted) - abs(value) < step
        if not cut and abs(value - wanted) > step / 2:
            return False
    return True


def _as_decimals(part: str, question: str) -> Iterator[str]:
    """Rewrite fractions as decimals, except unfinished work: `8/2`, or a fraction copied from the question."""

    def decimal(match: re.Match[str]) -> str:
        top, bottom = (int(group) for group in match.groups()[2:] if group)
        copied = re.search(rf"(?<![\d.]){abs(top)}/-?{bottom}(?!\.?\d)", _compact(question))
        if not bottom or not top % bottom or copied:
            return match[0]
        if (whole := match["whole"]) and (match[0] != part or not 0 < top < bottom):  # two items, no mixed number
            return f"{match['minus'] or ''}{whole} {Context(60).divide(Decimal(top), Decimal(bottom)):f}"
        value = Context(60).divide(Decimal(top + int(whole or 0) * bottom), Decimal(bottom))
        return f"{value.copy_negate() if match['minus'] else value:f}"

    if len(part) <= MAX_VALUE_LENGTH and _NUMBERS.fullmatch(written := _FRACTION.sub(decimal, part)):
        yield written
