"""Finding reference answers that a model's right answer would fail to match, such as "9 (apples)" against "9"."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from rltasks.checking.lazy import Scorer
from rltasks.checking.report import LevelReport
from rltasks.scoring.compare import NUMBER
from rltasks.scoring.spelling import closing_brace, spellings
from rltasks.task import Problem

PLACEHOLDERS = {"proof", "notfound", "not found", "n/a", "nan", "null", "todo", "tbd", "see solution", "no answer", "?"}

_VALUE = rf"(?:{NUMBER.pattern})(?:/\d+)?"
_WRAPPED_ANSWERS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"({_VALUE}) +\([a-z][a-z .'/-]+\)",  # 9 (apples)
        r"(?:.*\s)?#### +([^\s#][^\n#]*)",  # a worked solution in GSM8K's style
        r"(?:the )?(?:final )?answer(?: is:?|:) +(.+)",
        r"<answer>(.+)</answer>",
    )
]


def check_references(report: LevelReport, problems: Sequence[Problem], score: Scorer, graded: int) -> None:
    if missing := _placeholders(problems):
        report.faults.append(
            f"{len(missing)} of {len(problems)} references are placeholders, not answers: {missing[0].answer!r} for "
            f"{missing[0].question!r:.80}. Leave those problems out."
        )
    forms = _plain_forms(problems)[:graded]
    scores = score([problem for problem, _ in forms], [form for _, form in forms])
    if lost := [pair for pair, value in zip(forms, scores, strict=True) if value < 1]:
        problem, form = lost[0]
        report.faults.append(
            f"A plain answer doesn't match {len(lost)} of the references: {form!r:.60} is wrong against "
            f"{problem.answer!r:.60}. Store the answer alone as the reference."
        )


def _plain_forms(problems: Sequence[Problem]) -> list[tuple[Problem, str]]:
    """Pair each problem with the plain form of its reference, if that differs. A model would write the plain form."""
    references = [(problem, problem.answer.strip()) for problem in problems if problem.answer is not None]
    lists = [items for _, reference in references if (items := _items(reference)) is not None]
    wrapped = sum(len(items) == 1 for items in lists) > 0.8 * len(lists)  # else the task asks for lists
    forms = [(problem, _plain(reference, problem.question, wrapped)) for problem, reference in references]
    return [(problem, form) for problem, form in forms if form]


def _placeholders(problems: Sequence[Problem]) -> list[Problem]:
    """Return the problems whose reference is a placeholder such as "N/A", unless most answers are words anyway."""
    references = [(problem, problem.answer.strip().casefold()) for problem in problems if problem.answer is not None]
    others = [reference for _, reference in references if reference not in PLACEHOLDERS]
    if sum(reference.isalpha() for reference in others) > len(others) / 2:
        return []
    return [
        problem
        for problem, reference in references
        if reference in PLACEHOLDERS and (reference == "proof" or reference not in problem.question.casefold())
    ]


def _items(reference: str) -> list[object] | None:
    if reference.startswith("[") and len(reference) < 1000:
        with suppress(ValueError, RecursionError):
            return json.loads(reference.replace("'", '"'))
    return None


def _plain(reference: str, question: str, wrapped: bool) -> str | None:
    if wrapped and (items := _items(reference)) and len(items) == 1 and isinstance(items[0], str | int | float):
        return None if re.search(r"\[|\b(?:list|array|json)\b", question, re.IGNORECASE) else str(items[0])
    for pattern in _WRAPPED_ANSWERS:
        if match := pattern.fullmatch(reference):
            return spellings(match[1])[0]
    _, box, rest = reference.rpartition("\\boxed{")
    if box and (end := closing_brace(rest, 0)):
        return rest[:end]
    plain = spellings(reference)[0]
    return plain if plain != reference and NUMBER.fullmatch(plain) else None  # **4**, $4$
