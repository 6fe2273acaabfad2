"""Recognising copies of a question that differ in formatting, in the order of options or in the text around them."""

import os
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from rltasks.sources.hf.choices import split_options
from rltasks.task import Problem

MIN_OWN_TEXT = 30  # characters. If a question has fewer of its own, the shared sentences are most of the problem.

_COMMAND = re.compile(r"\\([a-z]+|.)", re.DOTALL)
_FORMATTING = (
    "left right big bigg bigl bigr displaystyle textstyle limits quad qquad text textbf textit textrm mathrm mathbf "
    "mathit mathbb mathcal mbox emph operatorname begin end dots ldots cdots dotsb dotsc dotsm ( ) [ ] , ; : ! \\"
)
_SYNONYMS = (
    dict.fromkeys(_FORMATTING.split(), "")
    | {"dfrac": "frac", "tfrac": "frac", "cfrac": "frac", "dbinom": "binom", "tbinom": "binom", "bar": "overline"}
    | {"times": "*", "cdot": "*", "leq": "le", "geq": "ge", "neq": "ne", "lt": "<", "gt": ">", "vert": "|", "mid": "|"}
)
_SYMBOLS = str.maketrans(
    {**dict.fromkeys("‘’“”\u200b\ufeff", ""), **dict.fromkeys("−–—‐", "-"), **dict.fromkeys("×·⋅", "*")}
    | {"≤": "le", "≥": "ge", "≠": "ne", "π": "pi", "°": "^circ", "√": "sqrt", "∠": "angle", "△": "triangle"}
)
_ENVIRONMENT = re.compile(r"\{(?:align|equation|eqnarray|gather|center)\*?\}")
_IGNORED = b" \t\r\n${}~&?'\"`"
_STOP = re.compile(rb"[.,:;](?!\d)")
# Shared sentences that hold a number are part of the problem, unless they are as long as a worked example.
_OPENING = re.compile(r"(?:.{300,}|\D*)(?:(?<![A-J])[.!:]\s|\n)", re.DOTALL)
_CLOSING = re.compile(r"(?:\n|(?<=[.?!$]) )\D*\Z")


def hash_questions(problems: Sequence[Problem]) -> np.ndarray:
    """Three hashes for each problem of a batch that comes from one dataset.

    The first is of the whole question. The second is of the problem's `key`, or else of the question without the
    sentences that all questions of the batch share. The third is of the text before the options. It matches only
    between a question with options and one without, because two lists of options make two different problems.
    """
    before, after = _shared_sentences([problem.question for problem in problems])
    hashes: list[int] = []
    for problem in problems:
        whole, stem = _whole_and_stem(problem.question)
        core, own_text = whole, problem.question.removeprefix(before).removesuffix(after)
        if MIN_OWN_TEXT <= len(own_text) < len(problem.question):
            core, stem = _whole_and_stem(own_text)
        hashes += whole, core if problem.key is None else question_key(problem.key), whole ^ 1 if stem is None else stem
    return np.array(hashes, np.uint64).reshape(-1, 3)


def banned_hashes(test_hashes: np.ndarray) -> np.ndarray:
    """The hashes that no training question may have. Flipping a bit gives the third hash its one-sided match."""
    return np.unique(test_hashes ^ np.array([0, 0, 1], np.uint64))


def question_key(question: str) -> int:
    """A hash of the words, numbers and operators of a question, without its diagram."""
    return xxh3_64_intdigest(_plain(question))


def _shared_sentences(questions: Sequence[str]) -> tuple[str, str]:
    """The sentences that a dataset puts before and after each of its questions."""
    if len(set(questions)) < 3:
        return "", ""
    before = _OPENING.match(os.path.commonprefix(questions))
    after = _CLOSING.search(os.path.commonprefix([question[:-1000:-1] for question in questions])[::-1])
    return before[0] if before else "", after[0] if after else ""


def _whole_and_stem(question: str) -> tuple[int, int | None]:
    """Hash a question in a way that ignores the order of its options. If it has any, also hash the text before them."""
    stem, options = split_options(question)
    if not options:
        return question_key(question), None
    plain_stem, *plain_options = _plain("\0".join([stem, *options])).split(b"\0")
    return xxh3_64_intdigest(b"\0".join([plain_stem, *sorted(set(plain_options))])), xxh3_64_intdigest(plain_stem)


def _plain(question: str) -> bytes:
    """A question without its letter case, spacing, punctuation, LaTeX formatting and diagram."""
    text = question.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
    if 0 < (start := text.find("[asy]")) < (end := text.rfind("[/asy]")):
        text = text[:start] + text[end + len("[/asy]") :]
    if "\\" in text:
        text = _ENVIRONMENT.sub("", text) if "\\begin" in text else text
        text = _COMMAND.sub(lambda command: _SYNONYMS.get(command[1], command[1]), text)
    return _STOP.sub(b"", text.encode(errors="replace").translate(None, _IGNORED))
