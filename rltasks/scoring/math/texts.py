"""Comparing answers that only look like algebra: times, numerals in a base, codes and words."""

import re
from math import gcd

from rltasks.scoring.math.notation import NUMBER_WORDS, is_word
from rltasks.scoring.math.units import Quantity

_BASE = re.compile(r"\(?(-?[A-Z]*\d[\dA-Z]*(?:\.[\dA-Z]+)?)\)?_\{(\d+|[a-z]{3,})\}")
_BASES = {"binary": "2", "ternary": "3", "octal": "8", "hexadecimal": "16"}
_NAMED_BASE = re.compile(rf"base[- $]*(\w+)|({'|'.join(_BASES)})|\d_\{{?(\d+)")
_CLOCK = re.compile(r"0?(\d{1,2}(?::\d\d){1,2})")
_CODE = re.compile(r"\d+(?:-\d+)+|\d+/\d+/\d+|\d*[a-zA-Z]+\d[a-zA-Z\d]*")  # dates, scores, `B2`, `H2O`
_LETTERS = re.compile(r"\(?([^\W\d_]+(?: [^\W\d_]+)*)\)?")
_RUN = re.compile(r"\\(?:begin|end|operatorname|mathbb)\{\w+\}|_\{\w+\}|\\[a-zA-Z]+|([a-zA-Z]{3,})")
_ASKS_FOR_RATIO = re.compile(r"\b(?:ratios?|odds)\b", re.IGNORECASE)
_SYNONYMS = {"true": "yes", "false": "no"}


def as_times(given: Quantity, right: Quantity, question: str) -> bool | None:
    """Give a verdict if the reference is a time, and else None. `1:15` may be a ratio, but never equals `2:30`."""
    wanted = _CLOCK.fullmatch(right.body)
    if not wanted and {"am", "pm"}.isdisjoint(right.unit):
        return None
    if not _CLOCK.fullmatch(given.body) and {"am", "pm"}.isdisjoint(given.unit):
        reduced = ":0" not in right.body and gcd(*map(int, re.findall(r"\d+", right.body))) == 1
        return None if not wanted or (reduced and not right.unit and _ASKS_FOR_RATIO.search(question)) else False
    halves = [next((half for half in ("am", "pm") if half in one.unit), None) for one in (given, right)]
    times = []
    for one, half in zip((given, right), halves, strict=True):
        digits, _, rest = one.body.partition(":")
        if not digits.isdecimal():
            return None
        times.append((int(digits), int(digits) % 12 + 12 * (half == "pm") if half else int(digits), rest or "00"))
    (written, hour, rest), (gold_written, gold_hour, gold_rest) = times
    return rest == gold_rest and (hour == gold_hour or (written == gold_written and not all(halves)))


def _bases_of(question: str) -> set[str]:
    named = ("".join(groups) for groups in _NAMED_BASE.findall(question.lower()))
    return {base for name in named for base in (name, (NUMBER_WORDS | _BASES).get(name, name))}


def as_text(answer: str, gold: str, question: str) -> bool | None:
    """Give a verdict on numerals in a base, codes and words. Return None for anything else."""
    numeral, wanted = _BASE.fullmatch(answer), _BASE.fullmatch(gold)
    if numeral or wanted:
        if numeral and wanted:
            return numeral.groups() == wanted.groups()
        bare, based = (gold, numeral) if numeral else (answer, wanted)
        return based is not None and bare == based[1] and based[2] in _bases_of(question)
    if _CODE.fullmatch(gold):
        return answer.casefold() == gold.casefold()
    first, second = _LETTERS.fullmatch(answer), _LETTERS.fullmatch(gold)
    if first and second:
        one, other = (match[1].replace(" ", "").casefold() for match in (first, second))
        product = len(other) == 2 and gold.islower() and other != "no"
        return _SYNONYMS.get(one, one) == _SYNONYMS.get(other, other) or (product and one == other[::-1])
    if any(is_word(run) for text in (answer, gold) for run in _RUN.findall(text)):
        return answer.casefold() == gold.casefold()
    return None
