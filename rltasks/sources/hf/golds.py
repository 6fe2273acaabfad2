"""`ground_truth`: taking the reference answer from a row's answer cell."""

import math
import re
from collections.abc import Callable
from typing import Any

from rltasks.scoring.compare import NUMBER
from rltasks.scoring.spelling import closing_brace, spellings
from rltasks.sources.hf.files import Written
from rltasks.sources.hf.rows import Unusable

_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-z])\s*(?:\{|([^\s$]+))")
_NUMBER = re.compile(rf"(?<![\w.])(?>{NUMBER.pattern})(?:/\d+)?", re.ASCII)
_EITHER = re.compile(r"(\d+) or (\d+) \(both (?:were |are )?accepted\)")
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')  # how spreadsheets are told to keep leading zeros


def text_of(cell: Any) -> str:
    """A cell as text, which is empty where it has no value."""
    if isinstance(cell, str):
        cell = cell.strip()
        return kept[1] if cell.startswith("=") and (kept := _KEPT_AS_TEXT.fullmatch(cell)) else cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float):
        return cell.text if isinstance(cell, Written) else repr(cell).removesuffix(".0")
    if isinstance(cell, list) and len(cell) <= 1:
        return text_of(cell[0]) if cell else ""
    if isinstance(cell, list) and all(isinstance(item, int | float) for item in cell):
        return f"[{', '.join(map(text_of, cell))}]"
    if isinstance(cell, list | dict | bytes):
        raise Unusable("not_text", f"{cell!r:.80} is not text. For an answer, give a function as `ground_truth`.")
    return str(cell)


def boxed(text: str) -> str | None:
    """The content of the last box."""
    if not (box := _BOX.match(text, max(text.rfind("\\boxed"), text.rfind("\\fbox"), 0))):
        return None
    if box[1]:
        return box[1].rstrip(".")
    end = closing_brace(text, box.end())
    return None if end is None else text[box.end() : end]


def numeric(text: str) -> str | None:
    """The last number, of the marked answer where there is one."""
    numbers = _NUMBER.findall((marked(text) or "").replace("-$", "-").replace("-\\$", "-"))
    return numbers[-1] if numbers else None


def last_line(text: str) -> str:
    return text.rpartition("\n")[2].strip().removeprefix("####")


def marked(text: str) -> str | None:
    """What follows a final `####`, or else the last box, or else the whole text without its `$...$`."""
    _, hashes, after = text.rpartition("####")
    if hashes and "\n" not in after.strip() and "\\boxed" not in after:
        return after.replace(",", "") if NUMBER.fullmatch(after.strip()) else after
    if "\\boxed" in text or "\\fbox" in text:
        return boxed(text)
    if text.startswith("$") and text.endswith("$") and "$" not in text.strip("$").replace("\\$", ""):
        return spellings(text)[-2:][0]
    return text


def alternatives(gold: str) -> list[str]:
    """The answers that a gold accepts: two, for the contest problems on which the jury took either."""
    return list(either.groups()) if (either := _EITHER.fullmatch(gold)) else [gold]


GROUND_TRUTHS: dict[str, Callable[[str], str | None]] = {
    "auto": marked,
    "boxed": boxed,
    "numeric": numeric,
    "last_line": last_line,
    "direct": str,
}
