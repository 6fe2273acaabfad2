"""Putting a math answer into the compact notation that the grader compares, and reading single numbers in it."""

import re
from fractions import Fraction
from functools import lru_cache
from string import ascii_lowercase

from rltasks.scoring.compare import parse_number
from rltasks.scoring.latex import canonical_math, unwrap_text
from rltasks.scoring.spelling import spellings

_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
_SPELLED += "seventeen eighteen nineteen twenty"
NUMBER_WORDS = {word: str(number) for number, word in enumerate(_SPELLED.split())}
GREEK = (
    "alpha|beta|gamma|delta|(?:var)?epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|rho|sigma|tau|(?:var)?phi|psi|omega"
)
_REPEATING = re.compile(r"(\d*)\.(\d*)\\overline\{(\d+)\}")
COMPOUND_NUMBER = re.compile(r"(?<![\d.])(?:\d+\\frac\{\d+\}\{\d+\}|\d*\.\d*\\overline\{\d+\})")  # mixed, or repeating
TRIGONOMETRY = re.compile(r"\\(?:sin|cos|tan|cot|sec|csc)")
_LEAD = re.compile(r"(?:the )?(?:final )?answer(?: is\b:?|:) *", re.IGNORECASE)
_NEEDLESS_SPACE = re.compile(r"(?<![a-zA-Z\d]) | (?![a-zA-Z\d])|(?<=[a-zA-Z]) (?=\d)|(?<=\d) (?=[a-zA-Z])")
_SPACED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?: \d{3})+(?:\.\d+)?")
_FRACTION = re.compile(r"([-+]?)(?:(\d*)\\frac\{([^{}]+)\}\{([^{}]+)\}|([^/]+)/([^/]+))")
_SCIENTIFIC = re.compile(r"(?:([^\\]+)\\cdot|(-?))10\^\{([-+]?\d{1,3})\}")


def is_word(letters: str) -> bool:
    """Whether a run of letters reads as a word. Products of variables, such as `abx`, are short and in order."""
    lower = letters.lower()
    if len(lower) < 3 or set(lower).isdisjoint("aeiou" if len(lower) == 3 else "aeiouy") or lower in ascii_lowercase:
        return False
    return len(lower) > 3 or lower == "not" or list(lower) != sorted(lower)


@lru_cache(maxsize=4096)
def normalize(text: str) -> str:
    """Remove a leading "The answer is" and any wrappers, and rewrite the rest with `canonical_math`."""
    text = text.strip()
    if lead := _LEAD.match(text):
        text = text[lead.end() :]
    return canonical_math(next((inner for inner in spellings(text) if inner), ""))


def compact(text: str) -> str:
    """Remove `\\text` from normalized text, and all spaces except those between two letters or two digits."""
    spaced = " ".join(unwrap_text(text).split())
    tight = _NEEDLESS_SPACE.sub("", spaced)
    if ", " in spaced and parse_number(tight) is not None:  # `5, 600` is a list
        return tight.replace(",", ", ")
    return tight


def rational(text: str) -> Fraction | None:
    """Return the value of compact text that is one number: decimal, fraction, mixed, repeating or scientific."""
    if (value := parse_number(text.replace(" ", "") if _SPACED_THOUSANDS.fullmatch(text) else text)) is not None:
        return value
    if match := _FRACTION.fullmatch(text):
        sign, whole, *terms = match.groups()
        top, bottom = (parse_number(term) for term in terms if term)
        if top is None or not bottom or (whole and not 0 < top < bottom):
            return None
        return (int(whole or 0) + top / bottom) * (-1 if sign == "-" else 1)
    if match := _REPEATING.fullmatch(text.removeprefix("-")):
        whole, fixed, cycle = match.groups()
        top = Fraction(int(whole + fixed + cycle) - int(whole + fixed or "0"))
        return top / int("9" * len(cycle) + "0" * len(fixed)) * (-1 if text[0] == "-" else 1)
    if (match := _SCIENTIFIC.fullmatch(text)) and (factor := parse_number(match[1] or f"{match[2]}1")) is not None:
        return factor * Fraction(10) ** int(match[3])
    return None


def rounds_to(text: str, value: Fraction) -> bool:
    """Whether text is `value` rounded or cut to at least six decimal places and six significant digits."""
    whole, _, places = text.lstrip("+-").partition(".")
    if not places.isdecimal() or len(places) < 6 or len((whole + places).lstrip("0")) < 6:
        return False
    written, zeros = parse_number(text), len(places) - len(places.lstrip("0"))
    return written is not None and abs(written - value) < Fraction(1, 10 ** min(len(places), 15 + zeros))
