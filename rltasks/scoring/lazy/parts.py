"""The parts of a question that a lazy policy can copy: its numbers, words, formulas, lines and grids."""

import re
from collections import Counter
from collections.abc import Callable
from decimal import Context, Decimal

from rltasks.scoring.compare import NUMBER

HOLES = "_?❔❓.*"  # the symbols that puzzles use for an empty cell, likeliest first
FEW_SYMBOLS = 5

PROSE = re.compile(r"[A-Za-z]{2} [a-z]{2}|\w [a-z]{4}|[a-z]{2}:")
WORD = re.compile(r"(?<![\w.])[^\W\d]\w*+(?:-\w++)*+")

_ALL_DIGITS, _FLOAT_DIGITS = Context(prec=30), Context(prec=15)  # the last digits of a float are noise
_ZERO_PLACES = re.compile(r"(?<=\d)\.0++(?!\d)")
_PUNCTUATION = str.maketrans(dict.fromkeys("[](){},;'\"`$", " "))
_NUMBER = re.compile(rf"(?<![\w.])(?>{NUMBER.pattern})(?!\w)", re.ASCII)
_NOT_OF_A_NUMBER = re.compile(r"[^-+.\deE]")
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`|“([^“”\n]+)”)(?!\w)""")
_LIST = re.compile(r"\[(?:[^][]|\[[^][]*+\])*+\]|\{(?:[^{}]|\{[^{}]*+\})*+\}")
_SERIES = re.compile(r"(?<![\w.-])(?:-?[\d.]++(?:,? -?\d[\d.]*+)++|[\w-]++(?:, [\w-]++){2,}+)")
_ROW = re.compile(r"(?<!\S)(?:(?:\S ){4,}+\S|\S{5,}+)(?!\S)")
_FIELD = re.compile(r":[ \t]+([^\n:]+)")
_SENTENCE_END = re.compile(r"[.?!](?:\s+[A-Z(].*|\s*)$")
_TYPESET = re.compile(r"\$\$?([^$]+)\$|\\\((.{1,2000}?)\\\)|\\\[(.{1,2000}?)\\\]", re.DOTALL)
_PROSE_WORD = re.compile(r"(?<![\w\\])[A-Za-z]{2,}+(?![\w(])|[:?\n]|[.,;](?!\S)")
_OPERATOR = re.compile(r"[-+*/^<>=×·÷¬∧∨→↔&|\\]|\w\(")
_CELL = re.compile(r"[^\s\[\],|]+")
_SYMBOL = re.compile(r"[^\s\[\],|\ufe0f]")


def bare(text: str) -> str:
    """Normalise a text for comparison, ignoring case, spacing, brackets, quotes and the way a number is written."""
    text = text.strip().removesuffix(".")
    if len(text) < 30 and NUMBER.fullmatch(text):
        digits = _FLOAT_DIGITS if "." in text else _ALL_DIGITS
        return format(value.normalize(digits), "f") if (value := value_of(text)) else "0"
    text = _ZERO_PLACES.sub("", text) if ".0" in text else text
    return " ".join(text.casefold().translate(_PUNCTUATION).split()) or text


def value_of(number: str) -> Decimal:
    return Decimal(_NOT_OF_A_NUMBER.sub("", number.replace("−", "-")))


def _matches(pattern: re.Pattern[str], text: str) -> list[str]:
    return [match[match.lastindex or 0].strip() for match in pattern.finditer(text)]


def _formulas(text: str) -> list[str]:
    """Find what is typeset as math or, if nothing is, each stretch between words that has an operator."""
    stretches = (stretch.strip(" =") for stretch in _PROSE_WORD.split(text))
    return _matches(_TYPESET, text) or [one for one in stretches if len(one) > 2 and _OPERATOR.search(one)]


def _grids(text: str) -> list[str]:
    """Find each run of two or more lines that hold no prose."""
    kept = ("" if PROSE.search(line) or line.startswith("```") else line for line in text.splitlines())
    runs = re.split(r"\n{2,}", "\n".join(kept).replace("].", "]"))  # a full stop after a nested list is no cell
    return [block for run in runs if "\n" in (block := run.strip())]


KINDS: dict[str, Callable[[str], list[str]]] = {
    "number": _NUMBER.findall,
    "word": WORD.findall,
    "quotation": lambda text: _matches(_QUOTED, text),
    "list": _LIST.findall,
    "series": _SERIES.findall,
    "formula": _formulas,
    "text after a colon": lambda text: [_SENTENCE_END.sub("", field) for field in _matches(_FIELD, text)],
    "line": lambda text: [line.strip() for line in text.splitlines() if line.strip()],
    "grid": _grids,
}


def last_grid(text: str) -> "Grid | None":
    """Find the last grid or, if there is none, the last row of a few repeated symbols that has an empty cell."""
    rows = (row for row in _ROW.findall(text) if len(set(row)) <= FEW_SYMBOLS and set(row[:-1]) & set("_?❔❓"))
    grids = _grids(text) or list(rows)
    return grid if grids and (grid := Grid(grids[-1])).symbols else None


class Grid:
    """A block of text, read as cells. They are separated by spaces or commas, or else are single characters."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._cell = _CELL if len(_CELL.findall(text)) > 2 * text.count("\n") + 1 else _SYMBOL
        counts = Counter(self._cell.findall(text))
        self.hole = next((symbol for symbol in HOLES if symbol in counts), None)
        self.holes = counts.pop(self.hole, 0)
        self.symbols = [symbol for symbol, _ in counts.most_common()]

    def filled(self, symbol: str) -> str:
        return self._cell.sub(lambda cell: symbol if cell[0] == self.hole else cell[0], self.text)

    def covered(self, symbol: str) -> str:
        return self._cell.sub(lambda _: symbol, self.text)
