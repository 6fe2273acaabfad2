"""Recognising the label in `N = 4` and the unit in `4 legs`, in answers to generated tasks.

Both are checked against the question, so that words such as "maybe" or "million" are not discarded as labels or units.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from rltasks.scoring.expressions import FUNCTIONS

_WORD = re.compile(r"[^\W\d_]\w*")
_SENTENCE_END = re.compile(r"(?<=[.?])\s+|\n")
_ASKS = re.compile(
    r"\?|\b(?:solve|find|compute|calculate|evaluate|count|determine|return|give|answer)\b", re.IGNORECASE
)
_COUNTED = re.compile(r"\b(?:how many|number of|count the) ((?:[\w-]+ ?){1,4})")
_MEASURE = re.compile(r"\d[ -]([a-z]{2,})")
_LABEL = re.compile(r"([^\W\d_][\w ]{0,40}?)'* ?(\([^()]*\)|\[[^][]*\])?")
_SYMBOL = re.compile(r"[^\W\d_](?:\d+|_\w+)?")
_COUNTING = re.compile(r"[CP]\(\d+, ?\d+\)")  # a binomial is a value
_WORDS = re.compile(r"[^\W\d]\w*(?:(?:,? |-)\w+)*")
_QUANTITY = re.compile(r"(.*\d[}*$]{0,2}) ?(%|(?<= )[A-Za-z][A-Za-z -]{1,40}|\([A-Za-z ]{2,40}\))")
_NOUN_FIRST = re.compile(r"(?i:(state|node|option|statement|case|column|row|box|ball|point)) ([A-Z]|[A-Za-z]?\d+)")

_FILLERS = {"in", "total", "altogether", "unit"}
_NAMES = _FILLERS | {"the", "of", "final", "number", "count", "value", "result", "output", "solution", "proof"}
_DOUBTS = {"not", "no", "none", "never", "or", "if", "maybe", "perhaps", "probably", "wrong", "false", "except"}
_VERDICTS = {"yes", "true", "sat", "unsat", "ok", "infeasible", "equal"}
_SCALES = {"hundred", "thousand", "million", "billion", "dozen", "half", "third", "quarter", "times", "percent"}
_NO_UNITS = _DOUBTS | {"and", "to", "of", "in", "on", "at", "for", "from", "between", "that", "there", "than", "less"}
_NO_UNITS |= {"is", "are", "was", "were", "do", "does", "did", "has", "have", "can", "will", "would", "should", "must"}
# Units that a question implies without naming them.
_IMPLIED = {
    r"(?s)^(?!.*how many).*(?:\$|dollar)": "dollars",
    r"what percent|percentage": "percent %",
    r"how old": "years old",
    r"\bbits\b": "ones set",
    r"\bsteps\b": "moves",
    r"\btimes does": "occurrences",
    r"are misses": "misses",
    r"(?:many|the) \w*days|of \w+day\b": "days",
}


class _QuestionWords(NamedTuple):
    words: set[str]
    asked: set[str]  # the words of the sentences that say what is wanted
    units: set[str]  # as stems


def _stem(word: str) -> str:
    return word.lower().removesuffix("s").removesuffix("e")


def _shape(name: str) -> str:
    """Reduce a name to its pattern of capitals, small letters and digits: `x1` and `x2` both give `a0`."""
    return re.sub(r"\d+", "0", re.sub("[A-Z]+", "A", re.sub("[a-z]+", "a", name)))


@lru_cache(maxsize=256)
def _question_words(question: str) -> _QuestionWords:
    asked, lower = " ".join(filter(_ASKS.search, _SENTENCE_END.split(question))), question.lower()
    units = []
    for phrase in _COUNTED.findall(asked.lower()) or _COUNTED.findall(lower):
        words = _WORD.findall(phrase)
        units += words[: next((at for at, word in enumerate(words) if word in _NO_UNITS), len(words))]
    units = [word for word in units if word not in ("more", "fewer")]
    units = units or list(set(_MEASURE.findall(lower)) - _NO_UNITS - _SCALES - {"more", "fewer"})
    units += [unit for sign, implied in _IMPLIED.items() if re.search(sign, lower) for unit in implied.split()]
    return _QuestionWords(set(_WORD.findall(question)), set(_WORD.findall(asked)), set(map(_stem, [*units, *_FILLERS])))


def without_unit(text: str, question: str) -> str:
    """Turn `152 legs` into `152` if the question asks how many legs, and `box x2` into `x2`."""
    if (named := _NOUN_FIRST.fullmatch(text)) and named[1].lower() in question.lower():
        return named[2]
    if len(text) > 200 or not (match := _QUANTITY.fullmatch(text)):
        return text
    words = re.findall(r"[A-Za-z]+|%", match[2])
    is_unit = words not in (["in"], ["set"]) and set(map(_stem, words)) <= _question_words(question).units
    return match[1] if is_unit else text


def is_label(text: str, value: str, question: str, unknown: str = "") -> bool:
    """Whether `text` is a name for `value`, such as `N`, `F(x)`, `gcd(4, 6)` or `total legs`, and no second answer.

    `unknown` is the variable to solve for, if there is one.
    """
    if len(text) > 200 or not (match := _LABEL.fullmatch(re.sub(r"\\angle ?|[\\{}∠]|_(?=\{?\d)", "", text))):
        return False
    name, words = match[1], set(match[1].lower().split())
    if words <= _NAMES:
        return True
    if unknown:
        return name.casefold() == unknown.casefold()
    read = _question_words(question)
    if name in read.words - read.asked and _shape(name) != "a" and _shape(name) in map(_shape, read.asked):
        return False  # it names another of the question's variables or people
    if _SYMBOL.fullmatch(name):
        return not _COUNTING.fullmatch(text) and bool(match[2] or not _WORDS.fullmatch(value))
    known = _NAMES | set(map(str.lower, read.words))
    return words <= known - _DOUBTS - _VERDICTS - FUNCTIONS.keys() and not value[:1].isalpha()
