"""Refusing a dataset that keeps part of its questions in a column that the prompt would leave out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from rltasks.errors import ConfigError
from rltasks.sources.hf.cells import Row, Unusable, cell_of
from rltasks.sources.hf.columns import ColumnFinder, ColumnRoles
from rltasks.sources.hf.instructions import is_boilerplate

SAMPLE = 64  # the first 64 rows are checked, and then every 64th
LONG = 200  # characters. A remark this long may well be part of the question

# A column with one of these words in its name describes the question or its solution, and isn't part of it.
_ABOUT_WORDS = """
    solution sol answer rationale explanation reasoning reason cot thought thinking step trace trajectory attempt
    generation generated response output completion prediction pred reply chosen rejected message conversation proof
    derivation working work equation formula program code test gt gold target label reference truth justification
    analysis feedback critique review revision validator ev nev judge judgement grading rubric verification reward
    id uid uuid idx index url link source src origin license licence copyright citation author writer canary file path
    meta metadata extra other config kwargs type category topic subject domain subdomain field tag skill concept
    keyword title name difficulty contest competition exam dataset original raw translation translated en zh
"""
_ABOUT = frozenset(_ABOUT_WORDS.split())
# These words mark a column that may be part of the question, even if its name also has a word from `_ABOUT`.
_PART = {"document", "body", "story", "passage", "context", "background", "setup", "premise"}
_REMARKS = {"note", "comment", "remark", "hint", "support"}  # such columns are usually not needed for the answer
_SUBJECTS = {"code", "program", "equation", "review", "title"}  # a fixed question, like "Solve it.", may refer to these
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_SENTENCE_END = re.compile(r"[.?!](?:\s|$)|[。？！\n]")
_DIGIT = re.compile(r"\d")
_WORKED = re.compile(r"\\boxed|####|</think>|\banswer(?: is\b|:)", re.IGNORECASE)


def watch_unused(rows: Iterable[Row], columns: ColumnFinder, label: str) -> Iterator[Row]:
    """Yield the rows unchanged. Raise an error if an unused column often holds text that the prompt lacks."""
    filled: Counter[str] = Counter()
    missed: Counter[str] = Counter()
    examples: dict[str, tuple[Any, str]] = {}
    templates: dict[str, str] = {}
    asked: dict[str, Row] = {}  # the first row with each question, among the first rows

    def look(row: Row, roles: ColumnRoles) -> None:
        shown = " ".join(str(cell_of(row, name)) for name in (*roles.before, *roles.question, *roles.choices))
        twin = asked.setdefault(shown, row) if len(asked) < SAMPLE else row
        # Whether the same question has two answers.
        clash = any(cell_of(twin, name) != cell_of(row, name) for name in roles.answer[:1])
        for name in roles.unused:
            if row[name] in (None, "") or not (_may_matter(name) or (clash and name.lower() in _SUBJECTS)):
                continue
            filled[name] += 1
            decides = clash and twin.get(name) != row[name] and isinstance(row[name], str | list) and not roles.media
            if decides or _adds_to_question(name, shown, row, roles, templates):
                missed[name] += 1
                examples.setdefault(name, (_text(row[name]) or row[name], roles.question[0]))

    def judge(least: int) -> None:
        for name, count in missed.items():
            if count >= least and count > filled[name] / 4:
                text, question = examples[name]
                raise ConfigError(
                    f"The column {name!r} of {label} holds text that the model would not see, such as {text!r:.80}. "
                    f"If it is part of the question, set `question_column: {[name, question]}`. "
                    f"If not, set `ignore_columns: {[name]}`."
                )

    for number, row in enumerate(rows, 1):
        if number < SAMPLE or number % SAMPLE == 0:
            with suppress(Unusable, ConfigError):  # converting the row reports these
                look(row, columns.roles(row))
        if number % SAMPLE == 0:
            judge(least=3)
        yield row
    judge(least=1)


@lru_cache(maxsize=1024)
def _name_words(name: str) -> frozenset[str]:
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    return frozenset(words + [word.removesuffix("s") for word in words])


def _may_matter(name: str) -> bool:
    return _name_words(name).isdisjoint(_ABOUT) or not _name_words(name).isdisjoint(_PART)


def _text(cell: Any) -> str:
    """The text in a cell, however deeply it is nested."""
    if isinstance(cell, Mapping):
        return " ".join(_text(value) for key, value in cell.items() if _may_matter(str(key)) and key != "role").strip()
    if isinstance(cell, list):
        return " ".join(_text(one) for one in cell if not (isinstance(one, str) and one.isascii() and " " not in one))
    return cell.strip() if isinstance(cell, str) else ""


def _adds_to_question(name: str, shown: str, row: Row, roles: ColumnRoles, templates: dict[str, str]) -> bool:
    """Whether a cell is prose that is neither a worked solution nor a copy of what the prompt already has."""
    text = _text(row[name])
    words = _WORD.findall(text[:LONG])
    if _SENTENCE_END.search(text) or not _name_words(name).isdisjoint(_PART):
        prose = len(words) >= 4
    else:
        prose = " " in text and sum(map(str.isalpha, words)) >= 8
    if not prose or _WORKED.search(text) or is_boilerplate(text):
        return False
    if not _name_words(name).isdisjoint(_REMARKS) and len(text) < LONG:
        numeric = roles.answer and _DIGIT.match(str(cell_of(row, roles.answer[0])))
        return bool(numeric and _DIGIT.search(text) and not _DIGIT.search(shown))
    if (question := _text(cell_of(row, roles.question[0]))) and question in text:
        others = [cell for other, cell in row.items() if other != name and isinstance(cell, str)]
        for cell in sorted(others, key=len)[::-1]:
            text = text.replace(cell.strip(), "")
        if templates.setdefault(name, text) == text:  # a fixed template around other columns
            return False
    new = set(_WORD.findall(text.lower())).difference(_WORD.findall(shown.replace("\\n", " ").lower()))
    return sum(len(word) > 1 or not word.isascii() for word in new) > 2 or any(map(str.isdecimal, new))
