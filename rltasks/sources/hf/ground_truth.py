"""The methods of the `ground_truth` option, which take the reference answer from the text of an answer cell."""

import re
from collections.abc import Callable

from rltasks.scoring.compare import NUMBER
from rltasks.scoring.math import number_of
from rltasks.scoring.reading import Reader
from rltasks.scoring.spelling import closing_brace, spellings

WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-z])\s*(?:\{|([^\s$]+))")
_NUMBER = re.compile(rf"(?<![\w.])(?>{NUMBER.pattern})(?:/\d+)?", re.ASCII)
_LETTER = re.compile(r"(?:\\[a-z]+|\W)*[A-E]\W*")
_EITHER = re.compile(r"(\d+) or (\d+) \(both (?:were |are )?accepted\)")
_STATED = re.compile(
    r"<answer>(?P<tagged>(?s:(?!<answer>).)*)</answer>\Z"
    r"|(?:^|(?<=[.!] ))\**(?:(?:So|Thus|Therefore|Hence),? )?"
    r"(?:the (?:final |correct )?answer is\b:?|(?:final )?answer:)\** *(?P<line>.+?)\.?\**\Z",
    re.IGNORECASE | re.MULTILINE,
)
_COUNTED = re.compile(  # a number and what it counts, as in `9 (apples)`, but not `5 (million)` or `3 (or more)`
    r"(?<=[\d$%]) +\( ?(?!.{0,40}\b(?:or|mod|modulo|base|hundred|thousand|[mb]illion)s?\b)"
    r"(?:[a-z]{2}|[a-z][-/]|[mgl]\b)[a-z '/.-]*(?:\^?[23²³])?\)",
    re.IGNORECASE,
)


def without_counted_noun(gold: str) -> str:
    """Turn `9 (apples)` into `9`, and `3 (boys); 4 (girls)` into `3, 4`."""
    bare = _COUNTED.sub("", gold) if gold.endswith(")") else gold
    return bare.replace(";", ",") if bare != gold and re.fullmatch(r"[-\d\s.,;:/$%]+", bare) else gold


def boxed(text: str) -> str | None:
    """The content of the last box. Boxes just before it are included if they hold other parts of the same answer."""
    last = _last_box(text)
    if not last or text.count("\\boxed") < 2 or _LETTER.fullmatch(last):
        return last
    joined = Reader().read(text).answer or ""
    if not joined.endswith((f", {last.strip()}", f" or {last.strip()}")):
        return last
    values = set(map(number_of, re.split(", | or ", joined)))
    differ = " or " not in joined if None in values else len(values) > 1  # "1/2 or 0.5" is one answer, said twice
    return joined.replace(" or ", ", ") if differ else last


def _last_box(text: str) -> str | None:
    if not (box := _BOX.match(text, max(text.rfind("\\boxed"), text.rfind("\\fbox"), 0))):
        return None
    if box[1]:
        return box[1].rstrip(".")
    end = closing_brace(text, box.end())
    return None if end is None else text[box.end() : end]


def numeric(text: str) -> str | None:
    """The last number of the marked answer, or of the whole text if no answer is marked."""
    numbers = _NUMBER.findall((marked(text) or "").replace("-$", "-").replace("-\\$", "-"))
    return numbers[-1] if numbers else None


def marked(text: str) -> str | None:
    """What follows a final `####`, or else the last box, or else a closing "The answer is", or else the whole text."""
    _, hashes, after = text.rpartition("####")
    if hashes and "\n" not in after.strip() and "\\boxed" not in after:
        return after.replace(",", "") if NUMBER.fullmatch(after.strip()) else after
    if "\\boxed" in text or "\\fbox" in text:
        return boxed(text)
    if "answer" in text.lower() and (stated := _STATED.search(text)):
        line = stated["line"] or ""
        text = text if len(WORD.findall(line)) > 3 else (stated["tagged"] or line).strip()  # a clause is no answer
    if text.startswith("$") and text.endswith("$") and "$" not in text.strip("$").replace("\\$", ""):
        return spellings(text)[-2:][0]
    return text


def alternatives(gold: str) -> list[str]:
    """Split a reference such as `80 or 81 (both were accepted)` into the answers that it accepts."""
    return list(either.groups()) if (either := _EITHER.fullmatch(gold)) else [gold]


GROUND_TRUTHS: dict[str, Callable[[str], str | None]] = {
    "auto": marked,
    "boxed": boxed,
    "numeric": numeric,
    "last_line": lambda text: text.rpartition("\n")[2].strip().removeprefix("####"),
    "direct": str,
    "any": marked,  # `any` and `all` differ from `auto` only for a cell that lists several answers
    "all": marked,
}
