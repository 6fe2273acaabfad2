"""Reading the cells of a dataset's rows as text, without changing their values."""

import ast
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Row = Mapping[str, Any]

_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')  # how a spreadsheet is told to keep leading zeros
_BROKEN_LATEX = re.compile(r"\frac|\x08[a-z]{2}|\t(?:imes\b|ext\{|heta\b)|\right[)\]|\\]")  # \f is a form feed
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""", re.DOTALL)
_QUOTED_LIST = re.compile(rf"\[\s*+(?:(?:{_QUOTED.pattern})\s*+,?\s*+)++\]", re.DOTALL)


class Unusable(Exception):
    """Drops a row. `reason` is its counter in `task.dropped`, and `detail` explains it to the user.

    Set `declared` if the dataset itself marks the row as unusable. Such rows don't suggest that it was misread.
    """

    def __init__(self, reason: str, detail: str = "", declared: bool = False) -> None:
        self.reason, self.detail, self.declared = reason, detail, declared


class SemicolonRow(dict[str, Any]):
    """A row of a file separated by semicolons, in which a comma may be the decimal mark."""


class JsonFloat(float):
    """A JSON number that remembers how it was written, so that `1.50` doesn't become `1.5`."""

    def __init__(self, text: str) -> None:
        self.text = text


def cell_of(row: Row, column: str) -> Any:
    """The cell of a column, or None. The column `a.b` is the field `b` of the object in column `a`."""
    if column in row:
        return row[column]
    outer, _, inner = column.partition(".")
    return row[outer].get(inner) if isinstance(row.get(outer), dict) else None


def check_latex(text: str) -> None:
    """Drop a row in which JSON has read the backslash of a LaTeX command as an escape."""
    if ("\f" in text or "\b" in text or "\t" in text or "\r" in text) and (broken := _BROKEN_LATEX.search(text)):
        raise Unusable("broken_latex", f"{broken[0]!r} has a control character. In JSON, double each backslash.")


def text_of(cell: Any) -> str:
    """A cell as text. The text is empty if the cell has no value."""
    if isinstance(cell, str):
        cell = cell.strip()
        return kept[1] if cell.startswith("=") and (kept := _KEPT_AS_TEXT.fullmatch(cell)) else cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float):
        return cell.text if isinstance(cell, JsonFloat) else repr(cell).removesuffix(".0")
    if isinstance(cell, list) and len(cell) <= 1:
        return text_of(cell[0]) if cell else ""
    if isinstance(cell, list) and all(isinstance(item, int | float) for item in cell):
        return f"[{', '.join(map(text_of, cell))}]"
    if isinstance(cell, list | dict | bytes):
        raise Unusable(
            "not_text",
            f"{cell!r:.80} is not text. Name a field inside it, as in `question_column: question.stem` or "
            "`answer_column: answers.text`, or give a function as `ground_truth`.",
        )
    return str(cell)


def parsed(text: str) -> Any:
    """Parse a list or object that was saved as JSON or by pandas. Any other text is returned unchanged."""
    with suppress(ValueError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.replace("}\n {", "}, {"))  # numpy leaves out the commas
    return text


def texts_in(cell: Any) -> list[str] | None:
    """The items of a list of strings, even if it was saved as one string such as `["4"]`. None for other cells."""
    if isinstance(cell, list):
        return [item.strip() for item in cell] if cell and all(isinstance(item, str) for item in cell) else None
    if not (isinstance(cell, str) and _QUOTED_LIST.fullmatch(cell := cell.strip())):
        return None
    with suppress(ValueError, Unusable):
        check_latex("".join(items := json.loads(cell)))
        return texts_in(items)
    return [re.sub(r"""\\([\\'"])""", r"\1", item[1:-1]).strip() for item in _QUOTED.findall(cell)]
