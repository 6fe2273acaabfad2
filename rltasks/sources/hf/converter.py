"""Converting a row to a problem, with its question, reference answer, options and level."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from rltasks.errors import ConfigError
from rltasks.scoring.compare import NUMBER
from rltasks.scoring.math import number_of
from rltasks.sources.hf.cells import Row, Unusable, cell_of, text_of, texts_in
from rltasks.sources.hf.choices import LETTERS, gold_letter, listed, options_of, pick, split_options, texts_of
from rltasks.sources.hf.columns import ColumnFinder, ColumnRoles, plain
from rltasks.sources.hf.instructions import InstructionRemover
from rltasks.sources.hf.questions import conversation, passage, question_of
from rltasks.sources.hf.references import ReferenceReader
from rltasks.task import Message, Problem, stable_hash

FIRST_ROWS = 64  # how many rows are searched for preambles

_LEVEL_PREFIX = re.compile(r"^(?:level|grade|difficulty)[\s_:]*")
_LEVEL_WORDS = ("very easy", "easy", "medium", "hard", "very hard")
_NO_LEVEL = ("", "?", "level ?", "n/a", "na", "nan", "none", "null", "unknown", "-")


@dataclass
class RowConverter:
    """Converts a dataset's rows. Its `repr` is part of the cache key, so it must show every option that it uses."""

    columns: ColumnFinder
    level_order: Sequence[str]  # in lower case
    references: ReferenceReader
    tolerance: float | None
    _preambles: set[str] = field(default_factory=set, repr=False)
    _removers: dict[str, InstructionRemover] = field(
        default_factory=lambda: defaultdict(InstructionRemover), repr=False
    )

    def note_preambles(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows unchanged, after noting the texts in the story column that are only preambles.

        Rows with the same story go in the same split, but rows with the same preamble need not. A text is a preamble if
        all of the first rows have it, or if it is short and many of them have it.
        """
        rows, head, stories = iter(rows), [], Counter[str]()
        for row in islice(rows, FIRST_ROWS):
            head.append(row)
            with suppress(Unusable, ConfigError):
                stories[_story(row, self.columns.roles(row))] += 1
        for story, count in stories.items():
            if 1 < count == len(head) or (count > FIRST_ROWS / 5 and len(story) < 60):
                self._preambles.add(story)
        yield from head
        yield from rows

    def problem(self, row: Row) -> Problem:
        roles = self.columns.roles(row)
        _check_usable(row, roles)
        written = conversation(row, roles)
        messages = self._without_instructions(written)
        problem = Problem(question_of(messages), None, {}, messages if len(messages) > 1 else None)
        if not problem.question:
            raise Unusable("no_question", f"{roles.question[0]!r} holds only an instruction. See `question_column`.")
        if (roles.stories or roles.original) and (story := _story(row, roles)) and story not in self._preambles:
            problem.key = story

        options = _options(row, roles) if roles.choices else None
        wrong = _wrong_answers(row, roles) if roles.wrong else []
        scoring = self.columns.scoring or ("multiple_choice" if options or wrong else "math")
        if scoring != "math":
            problem.data["scoring"] = scoring
        if messages is not written:
            problem.data["as_written"] = written  # the prompt to use with `instruction: ""`
        if not self.columns.needs_answer and all(cell_of(row, name) in (None, "") for name in roles.answer):
            if options:
                _append_options(problem, texts_of(options))
            return problem
        cell, (gold, *others) = self.references.of(row, roles.answer, "text" if wrong else scoring)
        problem.answer = gold
        if others:
            problem.data["also"] = others
        if scoring == "numeric_tolerance":
            problem.data["tolerance"] = self.tolerance
        if scoring.startswith("numeric") and number_of(gold) is None:
            raise Unusable("not_a_number", f"the answer {gold!r:.80} is not a number, as `scoring: {scoring}` needs.")

        if wrong:
            texts = sorted({gold, *wrong}, key=lambda text: stable_hash(problem.question, text))
            problem.answer, problem.data["choices"] = LETTERS[texts.index(gold)], texts
            _append_options(problem, texts)
        elif options:
            _append_options(problem, texts := texts_of(options))
            if scoring == "multiple_choice":
                problem.data["choices"] = texts
                problem.answer = gold_letter(cell, _by_number(gold, options) if roles.numbered else gold, options)
        elif scoring == "multiple_choice":
            problem.answer = pick(gold, {}) or pick(gold, listed(problem.question))
        elif roles.choices and (type(cell) is int or gold in tuple(LETTERS)):
            raise Unusable("no_choices", f"{roles.choices[0]!r} is empty. If it has no use, set `ignore_columns`.")
        if problem.answer is None:
            raise Unusable("not_a_choice", f"the answer {gold!r:.80} names none of the choices. See `choices`.")
        return problem

    def level(self, row: Row) -> float | None:
        if not (column := self.columns.roles(row).level):
            return None
        text = text_of(cell_of(row, column[0])).lower()
        order = self.level_order or _LEVEL_WORDS
        if text in order:
            return order.index(text)
        if not self.level_order and NUMBER.fullmatch(number := _LEVEL_PREFIX.sub("", text).replace(",", ".")):
            with suppress(ValueError):
                return float(number)
        if text in _NO_LEVEL or not self.columns.level:
            return None
        raise ConfigError(f"can't rank the level {text!r:.40}. List the levels in `level_order`, easiest first.")

    def _without_instructions(self, messages: list[Message]) -> list[Message]:
        """Remove instructions on the answer's format. If there are none, the same list object is returned."""
        kept = messages
        for at, message in enumerate(messages):
            role, content = message["role"], message["content"]
            if role in ("system", "user") and (bare := self._removers[role](content)) != content:
                kept = [*kept[:at], {"role": role, "content": bare}, *kept[at + 1 :]]
        return kept[1:] if kept is not messages and kept[0] == {"role": "system", "content": ""} else kept


def _story(row: Row, roles: ColumnRoles) -> str:
    """The text that links related rows: the question that this row rewords, or else its story."""
    return " ".join(passage(row, column) for column in roles.original or roles.stories).strip()


def _check_usable(row: Row, roles: ColumnRoles) -> None:
    for column in roles.media:
        if (cell := cell_of(row, column)) and str(cell)[:5].lower() not in ("none", "null", "nan", "[]"):
            detail = f"the model would not see {column!r}. If the text is enough, set `ignore_columns: [{column!r}]`."
            raise Unusable("needs_media", detail)
    for column in roles.validity:
        if (verdict := text_of(row[column])).lower() not in ("", "yes", "true", "1"):
            detail = f"its {column!r} is {verdict!r:.40}. To keep such rows, set `ignore_columns: [{column!r}]`."
            raise Unusable("marked_invalid", detail, declared=True)


def _options(row: Row, roles: ColumnRoles) -> dict[str, Any] | None:
    """A row's options by label, or None if this row is an open question."""
    cells = [cell_of(row, column) for column in roles.choices]
    if all(cell in (None, "", [], "[]") for cell in cells):
        return None
    first = cells[0]
    if isinstance(first, list) and all(isinstance(one, dict) and {"label", "text"} <= one.keys() for one in first):
        return options_of({one["label"]: one["text"] for one in first})
    if roles.numbered:
        return options_of({plain(name)[len("option") :]: row[name] for name in roles.choices})
    if len(cells) == 1 and isinstance(first, str) and (written := split_options(f"\n{first}"))[0] == "\n":
        return options_of(written[1])  # as in "A) 1 B) 2 C) 3 D) 4"
    return options_of(cells if len(cells) > 1 else first)


def _by_number(gold: str, options: Mapping[str, Any]) -> str:
    """The label named by an answer such as `2` or `option2`, if the options are in numbered columns."""
    texts = {text_of(text): label for label, text in options.items()}
    if texts.get(gold, gold) != gold and gold in options or (gold == "0" and gold not in (*options, *texts)):
        raise ConfigError(
            f"the answer {gold} may be an option's number, its position from 0 or its text. List the columns of the "
            "options in `choices`, and give a function as `ground_truth` if the answers count from 1."
        )
    return label if (label := plain(gold)[len("option") :]) in options and gold not in texts else gold


def _wrong_answers(row: Row, roles: ColumnRoles) -> list[str]:
    wrong = [text for name in roles.wrong for text in texts_in(row[name]) or [text_of(row[name])] if text]
    if len(wrong) >= len(LETTERS):
        raise Unusable("no_choices", f"it has over {len(LETTERS)} options. For open questions, set `scoring: math`.")
    return wrong


def _append_options(problem: Problem, texts: Sequence[str]) -> None:
    """List the options under the question, unless it already ends with them."""
    if problem.question.endswith(texts[-1]) and split_options(problem.question)[1] == texts:
        return
    listing = "\n\n" + "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, texts, strict=False))
    problem.question += listing
    for messages in filter(None, (problem.messages, problem.data.get("as_written"))):
        messages[-1] = {"role": "user", "content": messages[-1]["content"] + listing}
