"""Telling a quantity's unit from the rest of it."""

import re
from string import ascii_lowercase
from typing import NamedTuple

from rltasks.scoring.math.notation import TRIGONOMETRY, compact

SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_SAME_UNITS = (
    "mm millimeter millimetre|cm centimeter centimetre|m meter metre|km kilometer kilometre|in inch inches|"
    "ft foot feet|yd yard|mi mile|mg milligram|g gram|kg kilogram|lb pound £|oz ounce|ml milliliter millilitre|"
    "l liter litre|gal gallon|s sec second|min minute|h hr hour|yr year|° deg degree|rad radian|% percent|"
    "¤ dollar usd|€ euro|cent ¢|/ per|2 sq square|3 cu cubic|c celsius|f fahrenheit|am|pm|mph|kph|hz"
)
_ALIASES = {alias: names.split()[0] for names in _SAME_UNITS.split("|") for alias in names.split()}
_SPEEDS = {"mph": ("/", "h", "mi"), "kph": ("/", "h", "km")}
_CHANGE_THE_NUMBER = (
    "not no isn or and but nor either maybe perhaps probably wrong incorrect false is if unless than at "
    "plus minus times over divided squared cubed factorial root power mod modulo negative point half halves "
    "zero one two three four five six seven eight nine ten third fourth fifth sixth eighth tenth hundredth "
    "thousandth millionth quadrillion lakh crore k bn"
)
_NOT_UNITS = set(_CHANGE_THE_NUMBER.split())
_CURRENCY = re.compile(r"(-?) ?([¤€£]) ?")
_TOKEN = re.compile(r"\\text\{([^{}]*)\}|\^\{([23])\}|(\\[a-zA-Z]+)|([a-zA-Z][a-zA-Z.]*|[°%¢€/])|\S")
_UNIT_WORD = re.compile(r"[a-zA-Z]+|\S")
MAX_UNIT_WORDS = 5


class Quantity(NamedTuple):
    body: str  # compact
    unit: tuple[str, ...] = ()
    scale: int = 1


def is_word(letters: str) -> bool:
    """Whether a run of letters reads as a word. Products of variables, such as `abx`, are short and in order."""
    lower = letters.lower()
    if len(lower) < 3 or set(lower).isdisjoint("aeiou" if len(lower) == 3 else "aeiouy") or lower in ascii_lowercase:
        return False
    return len(lower) > 3 or lower == "not" or list(lower) != sorted(lower)


def quantity(text: str, expected: tuple[str, ...] = ()) -> Quantity:
    """Split normalized text. A bare single letter is a variable, as in `2m`, unless it is in the `expected` unit."""
    words: list[str] = []
    if currency := _CURRENCY.match(text):
        text, words = currency[1] + text[currency.end() :], [currency[2]]
    start, tail = len(text), list[str]()
    for token in _TOKEN.finditer(text):
        found = _unit_words(token, text, expected, bool(tail)) if token.start() else None
        if found is None:
            start, tail = len(text), []
        else:
            start, tail = min(start, token.start()), tail + found if len(tail) <= MAX_UNIT_WORDS else tail
    names = [_canonical(word) for word in words + tail]
    body = compact(text[:start])
    if len(tail) > MAX_UNIT_WORDS or not _NOT_UNITS.isdisjoint(names) or not _is_amount(body):
        return Quantity(compact(text), tuple(map(_canonical, words)))
    scale = 1
    for name in names:
        scale *= SCALES.get(name, 1)
    unit = {part for name in names if name not in SCALES for part in _SPEEDS.get(name, [name])}
    return Quantity(body, tuple(sorted(unit)), scale)


def same_unit(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether two units agree. One may say less, as `°` does for `°C`, but not drop a power or a rate."""
    fewer, more = sorted((set(first), set(second)), key=len)
    return not fewer or (fewer <= more and (more - fewer).isdisjoint("23/"))


def _unit_words(token: re.Match[str], text: str, expected: tuple[str, ...], in_unit: bool) -> list[str] | None:
    written, power, _, bare = token.groups()
    if written is not None:
        words = _UNIT_WORD.findall(written.replace(".", "").replace("-", " "))
        return words if all(word.isalpha() or word in "/%°" for word in words) else None
    if power or bare == "/":
        return [power or bare] if in_unit else None
    if not bare:
        return None
    word = bare.replace(".", "")
    name = _canonical(word)
    if len(word) == 1 and word.isalpha():
        return [word] if name in _ALIASES and (name in expected or in_unit) else None
    noun = text[token.start() - 1] == " " and word.islower()  # not a name, as in `4 July`
    return [word] if name in _ALIASES or name in SCALES or (noun and (in_unit or is_word(word))) else None


def _is_amount(body: str) -> bool:
    if TRIGONOMETRY.search(body):  # a final degree sign belongs to the angle
        return False
    return bool(body) and (body[-1].isdigit() or body[-1] in "})" or body.endswith("\\pi"))


def _canonical(word: str) -> str:
    word = word.lower()
    if word not in _ALIASES and word not in _NOT_UNITS and len(word) > 2:
        word = word.removesuffix("s")
    return _ALIASES.get(word, word)
