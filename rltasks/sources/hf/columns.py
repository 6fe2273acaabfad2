"""Finding the columns that hold the question, the answer, the options and so on, by their names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rltasks.errors import ConfigError
from rltasks.sources.hf.cells import Row, Unusable, cell_of

# Names are compared in lower case and without separators. Each string is one rank, and the first rank wins.
QUESTION_NAMES = ("question problem questions", "prompt", "query input instruction messages q")
ANSWER_NAMES = (
    "answer answers finalanswer groundtruth gold goldanswer expectedanswer correctanswer answerkey",
    "target label reference expected rewardmodel.groundtruth a",
    "solution",
    "output response completion",
    "correct correctoption correctchoice goldenanswers gt gtanswer referenceanswer rewardmodel",
)
_QUESTION = "|".join(" ".join(QUESTION_NAMES).split())
_ANSWER = "|".join(map(re.escape, " ".join(ANSWER_NAMES).split()))
_STORY = r"(?:question|problem)?(?:body|story|passages?|contexts?|paragraphs?|article|scenario|table)"
_SYSTEM = r"system(?:prompt|message|instruction)?"
_CHOICES = r"(?:answer|mc)?(?:choices|options)"
_NUMBERED_OPTION = r"(?:option|choice)\d\d?"
_WRONG = r"(?:(?:incorrect|wrong)(?:answer|option|choice)|distractor)(?:\d+|s)"
_ORIGINAL = r"(?:original|seed)(?:question|problem)"
_MEDIA = r"(?:decoded)?(?:image|img|picture|audio|video)(?:s|\d|path|url)?"
_VALIDITY = r"(?:problem|solution)isvalid"

MAX_KNOWN = 256  # how many sets of column names a finder remembers


class ColumnRoles(NamedTuple):
    """The names of a row's columns, grouped by what they hold."""

    question: list[str]  # if there are several, they must agree, and so must several answer columns
    answer: list[str]
    before: list[str]  # text that goes before the question
    stories: list[str]  # the columns in `before` that several questions may share
    system: list[str]
    choices: list[str]
    numbered: bool  # the choices are columns such as option1 and option2, which the answer may name by number
    wrong: list[str]  # wrong answers, to be offered beside the right one
    level: list[str]
    original: list[str]  # the question that this one rewords
    media: list[str]
    validity: list[str]
    numbers: list[str]  # the values of `number0`, `number1` and so on in the question, as in SVAMP's CSV files
    unused: list[str]


@dataclass
class ColumnFinder:
    """Finds the roles of a row's columns. Its fields are the user's options, such as `question_column`."""

    question: Sequence[str] = ()
    answer: str | None = None
    level: str | None = None
    choices: Sequence[str] | None = None
    ignored: Sequence[str] = ()
    scoring: str | None = None
    needs_answer: bool = True
    _known: dict[tuple[str, ...], ColumnRoles] = field(default_factory=dict, repr=False)

    def is_header(self, cells: Sequence[str]) -> bool:
        try:
            self._find(dict.fromkeys(cells))
        except Unusable:
            return False
        except ConfigError:
            pass  # this is a header, and its fault is reported when the first row is read
        return True

    def roles(self, row: Row) -> ColumnRoles:
        if (roles := self._known.get(names := tuple(row))) is None:
            if len(self._known) == MAX_KNOWN:
                self._known.clear()
            roles = self._known[names] = self._find(row)
        return roles

    def _find(self, row: Row) -> ColumnRoles:
        ignored = set(map(plain, self.ignored))
        nested = [f"{name}.{key}" for name, cell in row.items() if isinstance(cell, Mapping) for key in cell]
        names = [name for name in (*row, *nested) if name and plain(name) not in ignored]

        given = [_only(names, "question_column", name) for name in self.question]
        before, question = given[:-1], given[-1:] or _pick(names, "question_column", None, QUESTION_NAMES)
        if sorted(map(plain, question)) == ["input", "instruction"]:  # as in Alpaca
            before, question = ([name] for name in sorted(question, key=plain, reverse=True))
        choices = self._choices(names, row, question[0])
        rest = [name for name in names if name not in (*before, *question, *choices)]
        if self.needs_answer or self.answer or _named(rest, _ANSWER):
            answer = _pick(names if self.answer else rest, "answer_column", self.answer, ANSWER_NAMES)
        else:
            answer = []
        if choices and not self.answer and all(cell_of(row, name) is None for name in answer):  # as in AGIEval
            answer = [name for name in rest if plain(name) == "label"] or answer
        level = [_only(names, "level_column", self.level)] if self.level else _named(names, "level")[:1]

        rest = [name for name in rest if name not in (*answer, *level)]
        if len(given) < 2:
            before += [name for name in _named(rest, _STORY) if not isinstance(row[name], Mapping)]
        stories = [name for name in before if plain(name) not in ("instruction", "prompt")]
        wrong = _named(rest, _WRONG) if not choices and self.scoring in (None, "multiple_choice") else []
        system, original, media, validity = (_named(rest, kind) for kind in (_SYSTEM, _ORIGINAL, _MEDIA, _VALIDITY))
        used = {*before, *system, *original, *media, *_named(rest, _WRONG), *(_named(rest, _QUESTION) if given else ())}
        used |= {name.partition(".")[0] for name in (*question, *before, *answer) if name not in row}
        numbered = self.choices is None and bool(_named(choices, _NUMBERED_OPTION))
        unused = [name for name in rest if name in row and name not in used]
        return ColumnRoles(
            question, answer, before, stories, system, choices, numbered, wrong, level, original, media, validity,
            _named(rest, "numbers"), unused,
        )  # fmt: skip

    def _choices(self, names: Sequence[str], row: Row, question: str) -> list[str]:
        if self.choices is not None:
            return [_only(names, "choices", name) for name in self.choices]
        if self.scoring not in (None, "multiple_choice"):
            return []
        beside = f"{question.partition('.')[0]}.choices"  # as `question.choices` is beside `question.stem` in ARC
        if listed := _named(names, _CHOICES) or [name for name in names if name == beside and question not in row]:
            return listed[:1]
        if len(numbered := _named(names, _NUMBERED_OPTION)) > 1:
            return sorted(numbered, key=lambda name: (len(name), plain(name)))
        lettered = [name for letter in "abcdefghij" for name in _named(names, f"(?:option|choice|answer)?{letter}")]
        answers = [row[name] for name in row if plain(name) in ANSWER_NAMES[0].split()]
        if len(lettered) > 1 and any(answer in list("ABC"[: len(lettered)]) for answer in answers):
            return lettered
        if len(lettered) > 2 and (self.scoring or len(plain(lettered[0])) > 1):
            return lettered
        return lettered if len(lettered) > 3 and isinstance(row[lettered[0]], str) else []


def plain(name: str) -> str:
    """A column's name in lower case and without separators."""
    return re.sub(r"[\s_\-:\ufeff]", "", str(name).casefold())


def ambiguous(columns: Sequence[str], option: str) -> ConfigError:
    both = f", or to {list(columns)} to ask both" if option == "question_column" else ""
    return ConfigError(
        f"the columns {' and '.join(map(repr, columns))} are both likely, and they differ. Set `{option}` to one{both}."
    )


def _named(names: Iterable[str], pattern: str) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, plain(name))]


def _only(names: Sequence[str], option: str, given: str) -> str:
    if len(found := _pick(names, option, given)) > 1:
        raise ambiguous(found, option)
    return found[0]


def _pick(names: Sequence[str], option: str, given: str | None, ranks: Iterable[str] = ()) -> list[str]:
    """The column that the user gave, in any letter case. If none was given, the columns of the best rank."""
    if given in names:
        return [str(given)]
    for rank in ranks if given is None else [plain(given)]:
        if found := [name for name in names if plain(name) in rank.split()]:
            return found
    problem = f"set `{option}` to" if given is None else f"`{option}` is {given!r}, but must be"
    raise Unusable("no_column", f"{problem} one of the columns: {', '.join(f'{name!r:.60}' for name in names[:50])}.")
