"""Separating a number from its unit, or from the name of what it counts."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from rltasks.scoring.latex import rewriter
from rltasks.scoring.math.notation import NUMBER_WORDS, TRIGONOMETRY, compact, is_word, rational
from rltasks.scoring.math.statements import split_outside_brackets

SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
MAX_UNIT_WORDS = 5

_SAME_UNITS = (
    "mm millimeter millimetre|cm centimeter centimetre|m meter metre|km kilometer kilometre|in inch inches|"
    "ft foot feet|yd yard|mi mile|mg milligram|g gram|kg kilogram|lb pound £|oz ounce|ml milliliter millilitre|"
    "l liter litre|gal gallon|s sec second|min minute|h hr hour|day|week|month|yr year|° deg degree|rad radian|"
    "% percent|¤ dollar usd|€ euro|¥ yen yuan|₹ rupee rs rs.|cent ¢|"
    "/ per|2 sq square|3 cu cubic|c celsius|f fahrenheit|am|pm|mph|kph|hz hertz|"
    "J joule|N newton|K kelvin|V volt|W watt|A amp ampere|Ω ohm|μm micrometer micrometre micron"
)
_ALIASES = {alias: names.split()[0] for names in _SAME_UNITS.split("|") for alias in names.split()}
_DIMENSIONS = [
    set(names.split())
    for names in ("mm cm m km in ft yd mi", "mg g kg lb oz", "ml l gal", "s min h day week month yr", "° rad", "¤ cent")
]
_SPEEDS = {"mph": ("/", "h", "mi"), "kph": ("/", "h", "km")}
_CHANGES_THE_NUMBER = re.compile(
    r"not?|isn|n?or|and|but|either|maybe|perhaps|probably|wrong|incorrect|false|is|if|unless|than|at|plus|minus|over|"
    r"divided|squared|cubed|doubled|tripled|halved|twice|factorial|root|power|mod|modulo|negative|k|bn"
)
_IS_A_NUMBER = re.compile(
    rf"{'|'.join(NUMBER_WORDS)}|(?:thir|for|fif|six|seven|eigh|nine)ty|half|halve|third|quarter|quadrillion|lakh|crore|"
    r"(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie|hundred|thousand|\w+illion)th"
)
_MONTH = re.compile(r"january|february|march|april|may|june|july|august|(?:septem|octo|novem|decem)ber")
_COUNTED_NAME = re.compile(r"[a-zA-Z&]{2,}'?s\b|[A-Z]-[a-z]{3}|[a-zA-Z]+ [a-z]{2,}s\b")  # DVDs, T-shirt, TV shows
_SYMBOL = re.compile(r"[kMGcmnpμ]?(?:[mgsJNKVWALB]|Hz|Pa|eV|mol|Wh)|[lhCF]")
_CURRENCY = re.compile(r"(-?) ?(?:US)?([¤€£¥₹]|Rs\.?(?= ?\d)) ?")
_WORD = r"[a-zA-Zμ][a-zA-Z.]*+(?:(?:-(?=[a-zA-Z]{3})|(?<=[a-z]{3})-|['&](?=s\b|[A-Z]s))[a-zA-Z]+)*"
_TOKEN = re.compile(rf"\\text\{{([^{{}}]*)\}}|\^\{{([23]|-[1-3])\}}|(\\[a-zA-Z]+)|({_WORD}|[°%¢€/Ω])|\S")
_UNIT_WORD = re.compile(r"[^\W\d_]+(?:['&][a-zA-Z]+)?|\S")
_respell_units = rewriter(
    (r"(?<=[\d}] )\( ?([a-zA-Z][a-zA-Z ./-]*)\)$", lambda match: _unbracketed(match)),
    (r" an? (?=(?:minute|hour|day|week|month|year)$)", " per "),
    (r"(?<=[a-z]{3}) ?, ?(?=[a-z]{3,}$)", " "),  # `18 cats and dogs`
    (r"\\mu ?\\text\{ ?", r"\\text{μ"),
    (r"\\(Omega|AA)$", lambda match: "Ω" if match[1] == "Omega" else "\\text{angstrom}"),
    (r"\\text\{((?:[^{}]|\^\{-?\d\})*)\}", lambda match: re.sub(r"\^\{-?\d\}", r"}\g<0>\\text{", match[0])),
)
_MEASURES = re.compile(
    r"\b(?:how (?:long|far|tall|high|wide|deep|heavy)|length|distance|height|width|depth|mass|weight?|volume)\b",
    re.IGNORECASE,
)
_ASKED = re.compile(r"\b(?:how many|number of) (?:more |fewer |square |cubic )?(\w+)(?: per (\w+))?|\bin (\w+s)\b")


class Quantity(NamedTuple):
    body: str  # the value, in compact notation
    unit: tuple[str, ...] = ()
    scale: int = 1


def quantity(text: str, expected: tuple[str, ...] = (), question: str = "") -> Quantity:
    """Split normalized text into value and unit. The `m` of `2m` is a unit only if `expected` or in the question."""
    last = _one_quantity(text, expected, question)
    if last.unit and len(items := split_outside_brackets(text, ",")) > 1:  # `3 cm, 4 cm`
        each = [_one_quantity(item, last.unit, question) for item in items]
        if all(one[1:] == last[1:] for one in each):
            return last._replace(body=", ".join(one.body for one in each))
    return last


def same_unit(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Whether two units agree. One may say less, as `°` does for `°C`, but not drop a power or a rate."""
    fewer, more = sorted((set(first), set(second)), key=len)
    return not fewer or (fewer <= more and (more - fewer).isdisjoint("23/"))


def contradicts(unit: tuple[str, ...], question: str) -> bool:
    """Whether an answer is in hours, say, where the question ends by asking how many minutes."""
    asked = _asked(question)
    return "/" not in unit and any(
        names & asked and names & set(unit) and not names & asked & set(unit) for names in _DIMENSIONS
    )


def asks_in_scale(scale: int, question: str) -> bool:
    """Whether the question asks how many dozens or millions, so that the word is a unit."""
    return any(SCALES.get(word) == scale for word in _asked(question))


def question_has(amount: Quantity, question: str) -> bool:
    """Whether the question has this number with this scale, as in "2 dozen"."""
    words = re.findall(rf"(?<![\d.]){re.escape(amount.body)}\W*([a-z]+)", question)
    return any(SCALES.get(_canonical(word)) == amount.scale for word in words)


def _one_quantity(text: str, expected: tuple[str, ...], question: str) -> Quantity:
    words: list[str] = []
    if currency := _CURRENCY.match(text):
        text, words = currency[1] + text[currency.end() :], [currency[2]]
    whole, text = text, _respell_units(text)
    start, tail = len(text), list[str]()
    for token in _TOKEN.finditer(text):
        found = _unit_words(token, expected, bool(tail), question) if token.start() else None
        if found is None:
            start, tail = len(text), []
        else:
            start, tail = min(start, token.start()), tail + found if len(tail) <= MAX_UNIT_WORDS else tail
    body = compact(text[:start])
    if len(tail) > MAX_UNIT_WORDS or not _is_amount(body) or not _only_labels(tail, question):
        return Quantity(compact(whole), tuple(map(_canonical, words)))
    names = [_canonical(word) for word in words + tail]
    unit = {part for name in names if name not in SCALES for part in _SPEEDS.get(name, [name])}
    return Quantity(body, tuple(sorted(unit)), math.prod(SCALES.get(name, 1) for name in names))


def _unbracketed(remark: re.Match[str]) -> str:
    """Turn the `(apples)` of `9 (apples)` into text. `9 (a-b)` is a product, and `9 (C)` names an option."""
    words = re.findall("[a-zA-Z]+", remark[1])
    named = any(is_word(word) or _COUNTED_NAME.match(word) for word in words)
    symbol = (remark[1] in _ALIASES or _SYMBOL.fullmatch(remark[1])) and remark[1].lower() not in ("a", "b", "c", "f")
    return f"\\text{{{remark[1]}}}" if named or symbol else remark[0]


def _unit_words(token: re.Match[str], expected: tuple[str, ...], in_unit: bool, question: str) -> list[str] | None:
    written, power, command, bare = token.groups()
    if written is not None:
        words = _UNIT_WORD.findall(written.replace(".", "").replace("-", " ").replace("\\cdot", " "))
        return words if all(word[0].isalpha() or word in "/%°" for word in words) else None
    if power or bare == "/" or command == "\\cdot":
        return list((power or bare or "").replace("-", "/").replace("1", "")) if in_unit else None
    if not bare:
        return None
    word, before = bare.replace(".", ""), token.string[: token.start()]
    name, spaced = _canonical(word), before.endswith(" ")
    counted = _COUNTED_NAME.match(token.string, token.start()) is not None
    if len(word) == 1 and word.isascii() and word.isalpha():
        is_unit = name in _ALIASES and (name in expected or in_unit)
    elif name in _ALIASES or name in SCALES:
        is_unit = True
    elif word.islower():
        adjective = counted and len(word) > 2 and not word.endswith("s")  # as in "hot dogs"
        is_unit = spaced and (in_unit or is_word(word) or _is_plural(word, question) or adjective)
    else:  # a name, as in `4 July`, is no unit
        known = is_word(word) and not _MONTH.fullmatch(name) and (name in expected or name in _words_of(question))
        is_unit = spaced and (known or counted)
    return word.split("-") if is_unit or _is_symbol(word, before, in_unit, question) else None


def _is_plural(letters: str, question: str) -> bool:
    """Whether letters read as a plural noun, such as `pts`, or `ads` if the question mentions ads."""
    plural = len(letters) > 2 and letters.endswith("s")
    return plural and (list(letters) != sorted(letters) or _canonical(letters) in _words_of(question))


def _is_symbol(word: str, before: str, in_unit: bool, question: str) -> bool:
    """Whether letters that could be variables are a unit: the question names it, or it follows a measurement."""
    if not _SYMBOL.fullmatch(word):
        return False
    if in_unit:
        return True
    amount = compact(before.rpartition("=")[2])
    if re.search(r"[a-df-zA-Z]", re.sub(r"\\[a-z]+", "", amount)):
        return False
    if _is_variable(word, question):
        return False
    if _canonical(word) in _units_of(question):
        return True
    measured = re.search(r"[.e]|10\^", amount) or _MEASURES.search(question)
    return before.endswith(" ") and rational(amount) is not None and measured is not None


def _is_variable(letters: str, question: str) -> bool:
    """Whether the question uses the letters as a variable, and not only as in `5 m`, `(in m)` or `km/h`."""
    alone = rf"(?<![\w'’./~{{\\])(?<![\d$}}{{] )(?<!\d\$)(?<!\bin ){letters}\b(?![./]\w)|\bin {letters} [a-z]"
    return re.search(rf"{alone}|[-+=^*] ?\d*{letters}\b|(?<![a-zA-Z]){letters} ?[-+=*_]", question) is not None


def _only_labels(words: list[str], question: str) -> bool:
    """Whether the words after a number leave its value alone. `3 quarters` does if the question counts quarters."""
    if len(words) > 1 and words[-1].endswith("s") and " ".join(words) in question:  # such as "power drills"
        return True
    for at, word in enumerate(map(str.lower, words), 1):
        name = _canonical(words[at - 1])
        if _CHANGES_THE_NUMBER.fullmatch(name) or _CHANGES_THE_NUMBER.fullmatch(word) and name not in _ALIASES:
            return False
        if _IS_A_NUMBER.fullmatch(name) and not (name in _words_of(question) and (word != name or at < len(words))):
            return False
        if len(words) == 1 and re.fullmatch(r"\w{3,}[^er]ed", word) and name not in _words_of(question):
            return False
    return True


@lru_cache(maxsize=1024)
def _words_of(question: str) -> frozenset[str]:
    """Collect the question's words, except fractions such as the quarters in "three quarters of"."""
    words = re.findall(rf"(?<![\\\w])({_WORD})( of\b)?", question)
    parts = [(_canonical(part.rstrip(".")), share) for word, share in words for part in {word, *word.split("-")}]
    return frozenset(name for name, share in parts if not (share and _IS_A_NUMBER.fullmatch(name)))


@lru_cache(maxsize=1024)
def _units_of(question: str) -> frozenset[str]:
    """Collect the units that the question spells out, or writes after a number or "in"."""
    found = re.findall(r"(?:\d\$? ?|\bin \$?|\\(?:text|mathrm) ?\{[ ~]?)([a-zA-Z]+)\b|([a-zA-Z]{3,})", question)
    return frozenset(_canonical(symbol or word) for symbol, word in found)


def _asked(question: str) -> set[str]:
    """The words after "how many" and "in" in the last two sentences."""
    ending = " ".join(re.split(r"(?<=[.?]) +(?=[A-Z(])", question[-600:].strip())[-2:]).lower()
    return {_canonical(word) for words in _ASKED.findall(ending) for word in words if word}


def _is_amount(body: str) -> bool:
    if TRIGONOMETRY.search(body):  # a final degree sign belongs to the angle
        return False
    return bool(body) and (body[-1].isdigit() or body[-1] in "})" or body.endswith("\\pi"))


def _canonical(word: str) -> str:
    if word not in _ALIASES:
        word = word.lower()
    if word not in _ALIASES and len(word) > 2:
        word = word.removesuffix("s").removesuffix("'")
    return _ALIASES.get(word, word)
