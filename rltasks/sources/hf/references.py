"""Reading the reference answers of a row, and dropping rows that have none."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rltasks.errors import ConfigError
from rltasks.scoring.compare import NUMBER
from rltasks.sources.hf.cells import Row, SemicolonRow, Unusable, cell_of, check_latex, parsed, text_of, texts_in
from rltasks.sources.hf.columns import ambiguous
from rltasks.sources.hf.ground_truth import GROUND_TRUTHS, WORD, alternatives, without_counted_noun
from rltasks.sources.hf.scorer import RowScorer
from rltasks.task import Problem

MAX_GOLD_WORDS = 20  # a longer cell with no marked answer is a worked solution

_NO_ANSWER = ("n/a", "#n/a", "<na>", "nan", "null", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "?")
_PLACEHOLDER = re.compile(
    r"(?:\\text[a-z]*\{ ?|[\[<(])?(?:proofs?|proved?|proven|not[ _-]?(?:found|available|provided)|no_?answer|q\.?e\.?d"
    r"|todo|tbd|see (?:the )?(?:solution|proof|explanation|above|below)|\\blacksquare|略|(?:证明)?见解析)\.?[ }\]>)]*",
    re.IGNORECASE,
)
_TEST_CASES = re.compile(r"""\[?\{\s*["'](?:inputs?|outputs?|assert_case|fn_name|import_prefix|question_id)["']:""")
_COMMA_NUMBER = re.compile(r"[-−]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+|[-−]?[1-9]\d{0,2}(?:\.\d{3})+")


@dataclass
class ReferenceReader:
    """Reads reference answers ("golds") as the options `ground_truth` and `decimal_mark` say."""

    ground_truth: str | Callable[[Any], Any]
    decimal_mark: str | None

    def of(self, row: Row, columns: Sequence[str], scoring: str) -> tuple[Any, list[str]]:
        """The answer cell and the answers that it accepts. If `scoring` is "text", the cell is taken unchanged."""
        if len(columns) == 1:
            return (cell := cell_of(row, columns[0])), self._golds(cell, scoring, row)
        cells = [cell for column in columns if (cell := cell_of(row, column)) not in (None, "")] or [None]
        golds = self._golds(cells[0], scoring, row)
        for cell in cells[1:]:
            try:
                agree = _same(self._golds(cell, scoring, row)[0], golds[0])
            except Unusable:
                agree = False
            if not agree:
                raise ambiguous(columns, "answer_column")
        return cells[0], golds

    def _golds(self, cell: Any, scoring: str, row: Row) -> list[str]:
        if self.ground_truth == "auto" and (type(cell) is int or (isinstance(cell, str) and cell.isdecimal())):
            return [str(cell)]  # a whole number, which is the common case
        if isinstance(cell, str):
            check_latex(cell)
        if callable(self.ground_truth):
            try:
                gold = text_of(self.ground_truth(cell)) if cell not in (None, "") else ""
            except Exception as error:
                raise ConfigError(f"`ground_truth` failed on {cell!r:.80}: {error!r}") from error
            return alternatives(_required(gold, cell))
        if scoring == "text":  # tidying only the right option would make it stand out from the wrong ones
            return [_required(text_of(cell), cell)]
        literal = self.ground_truth == "direct" or scoring == "custom"
        if not literal and isinstance(cell, str) and cell.startswith("{") and "ground_truth" in cell:
            cell = inner.get("ground_truth") if isinstance(inner := parsed(cell), dict) else cell  # as verl saves it
        if literal or not (items := texts_in(cell)):
            gold = self._gold(text_of(cell), scoring, row)
            if gold[0] == "[" and not literal and gold[-1] == "]" and NUMBER.fullmatch(gold[1:-1]):
                return [gold[1:-1], gold]
            return alternatives(gold)
        if scoring == "exact" and self.ground_truth == "auto" and isinstance(cell, str):
            return [cell.strip(), *items] if len(items) == 1 else [cell.strip()]  # the list itself may be the answer
        golds = [self._gold(item, scoring, row) for item in list(filter(None, items)) or [""]]
        if self.ground_truth == "all":
            return [", ".join(golds)]
        if self.ground_truth != "any" and not all(_same(gold, golds[0]) for gold in golds[1:]):
            raise Unusable(
                "several_answers",
                f"{cell!r:.80} lists several answers. Set `ground_truth` to `any` if each is right alone, to `all` if "
                "a right answer has them all, or to `direct` if the list itself is the answer.",
            )
        return list(dict.fromkeys(golds))

    def _gold(self, text: str, scoring: str, row: Row) -> str:
        extract = GROUND_TRUTHS[str(self.ground_truth)]
        gold = (extract(self._with_decimal_point(text, isinstance(row, SemicolonRow))) or "").strip()
        if extract is not GROUND_TRUTHS["auto"] or gold.isdecimal():
            return _required(gold, text)
        if gold.lower() in _NO_ANSWER:
            gold = ""
        if scoring == "math" or scoring.startswith("numeric"):
            if _PLACEHOLDER.fullmatch(gold):
                detail = f"the answer {gold!r} is a placeholder. If it is meant, set `ground_truth: direct`."
                raise Unusable("no_answer", detail, declared=True)
            if _TEST_CASES.match(gold):
                raise Unusable("not_text", f"{gold!r:.80} holds test cases. Give a function as `scoring`.")
            gold = without_counted_noun(gold)
        if scoring == "math" and len(gold) > 2 * MAX_GOLD_WORDS and len(WORD.findall(gold)) > MAX_GOLD_WORDS:
            raise Unusable("no_answer", f"{gold!r:.80} marks no final answer. Set `ground_truth`.")
        return _required(gold, text)

    def _with_decimal_point(self, text: str, semicolons: bool) -> str:
        if self.decimal_mark == "." or not (semicolons or self.decimal_mark) or not _COMMA_NUMBER.fullmatch(text):
            return text
        if self.decimal_mark is None:
            raise ConfigError(
                f'the answer {text} is ambiguous in a file separated by semicolons. Set `decimal_mark` to "," or ".".'
            )
        return text.replace(".", "").replace(",", ".")


def _required(gold: str, cell: Any) -> str:
    if not gold:
        raise Unusable("no_answer", f"no answer was found in {cell!r:.80}. See `answer_column` and `ground_truth`.")
    return gold


def _same(one: str, other: str) -> bool:
    """Whether two references are the same answer, as far as can be told without algebra."""
    pairs = ((one, other), (other, one))
    return one == other or any(RowScorer().quick_score(answer, Problem("", gold)) == 1 for answer, gold in pairs)
