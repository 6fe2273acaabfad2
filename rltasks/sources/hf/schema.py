"""From a raw row to a problem: which columns to read, and what their cells mean."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rltasks.errors import ConfigError
from rltasks.scoring.compare import NUMBER
from rltasks.scoring.math import number_of
from rltasks.sources.hf import choices as mc
from rltasks.sources.hf.files import SemicolonRow
from rltasks.sources.hf.golds import GROUND_TRUTHS, alternatives, text_of
from rltasks.sources.hf.rows import Row, Unusable
from rltasks.task import Message, Problem

# Obvious names, best first. Two columns of the same rank are ambiguous.
QUESTION_NAMES = ("question problem questions", "prompt", "query input instruction messages q")
ANSWER_NAMES = (
    "answer answers finalanswer groundtruth gold goldanswer expectedanswer correctanswer answerkey",
    "target label reference expected rewardmodel.groundtruth a",
    "solution",
    "output response completion",
)
MAX_GOLD_WORDS = 20  # an unmarked cell with more is a worked solution
MAX_LAYOUTS = 256  # sets of column names that are remembered

_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
_LEVEL_PREFIX = re.compile(r"^(?:level|grade|difficulty)[\s_:]*")
_LEVEL_WORDS = ("very easy", "easy", "medium", "hard", "very hard")
_NO_LEVEL = ("", "?", "level ?", "n/a", "na", "nan", "none", "null", "unknown", "-")
_NO_ANSWER = ("n/a", "#n/a", "nan", "null", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "?")
_COMMA_NUMBER = re.compile(r"[-−]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+|[-−]?[1-9]\d{0,2}(?:\.\d{3})+")
_EATEN_LATEX = re.compile(r"\frac|\x08[a-z]{2}|\t(?:imes\b|ext\{|heta\b)|\right[)\]|\\]")  # \f is a form feed
_ROLES = {"human": "user", "gpt": "assistant"}


class Layout(NamedTuple):
    question: str
    answer: str
    level: str | None
    choices: list[str]


@dataclass
class Schema:
    question_column: str | None
    answer_column: str | None
    level_column: str | None
    level_order: Sequence[Any] | None
    choices: str | Sequence[str] | None
    ground_truth: str | Callable[[Any], Any]
    scoring: str | None  # None: multiple choice where a row has choices, else math
    tolerance: float | None
    decimal_mark: str | None
    _layouts: dict[tuple[str, ...], Layout] = field(default_factory=dict)

    def is_header(self, cells: Sequence[str]) -> bool:
        try:
            self._find_layout(dict.fromkeys(cells))
        except Unusable:
            return False
        except ConfigError:
            pass  # a header, with a fault that its first row will report
        return True

    def problem(self, row: Row) -> Problem:
        layout = self._layout(row)
        asked, cell = _cell(row, layout.question), _cell(row, layout.answer)
        for text in (asked, cell):
            if isinstance(text, str) and not text.isprintable() and (eaten := _EATEN_LATEX.search(text)):
                raise Unusable("broken_latex", f"{eaten[0]!r} has a control character. In JSON, double each backslash.")
        question, messages = _question(asked)
        scoring = self.scoring or ("multiple_choice" if layout.choices else "math")
        gold, *others = alternatives(self._gold(cell, scoring, isinstance(row, SemicolonRow)))
        problem = Problem(question, gold, {} if scoring == "math" else {"scoring": scoring}, messages)
        if others:
            problem.data["also"] = others
        if scoring == "numeric_tolerance":
            problem.data["tolerance"] = self.tolerance
        if scoring.startswith("numeric") and number_of(gold) is None:
            raise Unusable("not_a_number", f"the answer {gold!r:.80} is not a number, as `scoring: {scoring}` needs.")
        if layout.choices:
            cells = [_cell(row, column) for column in layout.choices]
            _offer(problem, mc.options_of(cells if len(cells) > 1 else cells[0]), cell, scoring)
        elif scoring == "multiple_choice":
            problem.answer = mc.chosen(gold, ())
        if problem.answer is None:
            raise Unusable("not_a_choice", f"the answer {gold!r:.80} names none of the choices. See `choices`.")
        return problem

    def level(self, row: Row) -> float | None:
        if (column := self._layout(row).level) is None:
            return None
        text = text_of(_cell(row, column)).lower()
        order = [str(value).lower() for value in self.level_order] if self.level_order else _LEVEL_WORDS
        if text in order:
            return order.index(text)
        if not self.level_order and NUMBER.fullmatch(number := _LEVEL_PREFIX.sub("", text).replace(",", ".")):
            with suppress(ValueError):
                return float(number)
        if text in _NO_LEVEL or not (self.level_column or self.level_order):
            return None
        raise ConfigError(f"can't rank the level {text!r:.40}. List the levels in `level_order`, easiest first.")

    def _gold(self, cell: Any, scoring: str, semicolons: bool) -> str:
        if callable(self.ground_truth):
            try:
                gold = text_of(self.ground_truth(cell)) if cell not in (None, "") else ""
            except Exception as error:
                raise ConfigError(f"`ground_truth` failed on {cell!r:.80}: {error!r}") from error
        else:
            text = self._with_decimal_point(text_of(cell), semicolons)
            gold = (GROUND_TRUTHS[self.ground_truth](text) or "").strip()
            unmarked = self.ground_truth == "auto" and scoring == "math" and len(gold) > 2 * MAX_GOLD_WORDS
            if unmarked and len(_WORD.findall(gold)) > MAX_GOLD_WORDS:
                raise Unusable("no_answer", f"{gold!r:.80} marks no final answer. Set `ground_truth`.")
            if self.ground_truth == "auto" and gold.lower() in _NO_ANSWER:
                gold = ""
        if not gold:
            raise Unusable("no_answer", f"no answer was found in {cell!r:.80}. See `answer_column` and `ground_truth`.")
        return gold

    def _with_decimal_point(self, text: str, semicolons: bool) -> str:
        if self.decimal_mark == "." or not (semicolons or self.decimal_mark) or not _COMMA_NUMBER.fullmatch(text):
            return text
        if self.decimal_mark is None:
            raise ConfigError(
                f'the answer {text} is ambiguous in a file separated by semicolons. Set `decimal_mark` to "," or ".".'
            )
        return text.replace(".", "").replace(",", ".")

    def _layout(self, row: Row) -> Layout:
        if (columns := tuple(row)) not in self._layouts:
            if len(self._layouts) == MAX_LAYOUTS:
                self._layouts.clear()
            self._layouts[columns] = self._find_layout(row)
        return self._layouts[columns]

    def _find_layout(self, row: Row) -> Layout:
        nested = [f"{name}.{key}" for name, cell in row.items() if isinstance(cell, Mapping) for key in cell]
        columns = [name for name in (*row, *nested) if name]
        lettered = [name for letter in "abcdefghij" for name in columns if _plain(name) in _option_names(letter)]
        if self.choices is not None:
            given = [self.choices] if isinstance(self.choices, str) else self.choices
            choices = [_pick(columns, "choices", name) for name in given]
        elif self.scoring in (None, "multiple_choice"):
            choices = [name for name in columns if _plain(name) in ("choices", "options")][:1]
            choices = choices or (lettered if len(lettered) > 2 and self.scoring else [])
            choices = choices or (lettered if len(lettered) > 3 and isinstance(row[lettered[0]], str) else [])
        else:
            choices = []
        if self.level_column or self.level_order:
            level: str | None = _pick(columns, "level_column", self.level_column, ["level"])
        else:
            level = next((name for name in columns if _plain(name) == "level"), None)
        return Layout(
            _pick(columns, "question_column", self.question_column, QUESTION_NAMES),
            _pick([name for name in columns if name not in choices], "answer_column", self.answer_column, ANSWER_NAMES),
            level,
            choices,
        )


def _plain(name: str) -> str:
    return re.sub(r"[\s_\-:\ufeff]", "", str(name).casefold())


def _option_names(letter: str) -> tuple[str, ...]:
    return letter, f"option{letter}", f"choice{letter}"


def _pick(columns: Sequence[str], option: str, given: str | None, obvious: Iterable[str] = ()) -> str:
    """The column that the user named, whatever its case, or else the one with an obvious name."""
    if given in columns:
        return str(given)
    for names in obvious if given is None else [_plain(given)]:
        if len(found := [column for column in columns if _plain(column) in names.split()]) > 1:
            raise ConfigError(f"the columns {' and '.join(map(repr, found))} are both likely. Set `{option}`.")
        if found:
            return found[0]
    problem = f"set `{option}`" if given is None else f"`{option}` is {given!r}, but must be"
    listed = ", ".join(f"{column!r:.60}" for column in columns[:50])
    raise Unusable("no_column", f"{problem}{' to' * (given is None)} one of the columns: {listed}.")


def _cell(row: Row, column: str) -> Any:
    if column in row:
        return row[column]
    outer, _, inner = column.partition(".")
    return row[outer].get(inner) if isinstance(row.get(outer), Mapping) else None


def _question(cell: Any) -> tuple[str, list[Message] | None]:
    """The question's text, and its messages where it has more than one."""
    if isinstance(cell, str) and cell.startswith("[{") and '"content"' in cell:
        with suppress(ValueError):
            cell = json.loads(cell)
    messages = None
    if isinstance(cell, list) and cell and all(isinstance(item, Mapping) for item in cell):
        messages = list(map(_message, cell))
        while messages and messages[-1]["role"] != "user":  # a stored reply would give the answer away
            messages.pop()
        cell = "\n\n".join(message["content"] for message in messages if message["role"] != "system")
    if not (question := text_of(cell)):
        raise Unusable("no_question", "the question is empty. See `question_column`.")
    return question, messages if messages and len(messages) > 1 else None


def _message(item: Mapping[str, Any]) -> Message:
    role, content = str(item.get("role") or item.get("from")).lower(), item.get("content", item.get("value"))
    if isinstance(content, list) and all(isinstance(part, Mapping) and part.get("text") for part in content):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str) or _ROLES.get(role, role) not in ("system", "user", "assistant", "tool"):
        raise Unusable("not_text", f"a message needs a `role` and text as its `content`: {item!r:.80}")
    return {"role": _ROLES.get(role, role), "content": content}


def _offer(problem: Problem, options: Mapping[str, Any], cell: Any, scoring: str) -> None:
    """List the options under the question."""
    texts = mc.texts_of(options)
    listing = "\n\n" + "\n".join(f"{letter}. {text}" for letter, text in zip(mc.LETTERS, texts, strict=False))
    problem.question += listing
    if problem.messages:
        problem.messages[-1]["content"] += listing
    if scoring == "multiple_choice":
        problem.answer = mc.gold_letter(cell, str(problem.answer), options)
        problem.data["choices"] = texts
