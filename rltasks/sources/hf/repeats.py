"""Recognising one problem in two datasets, whose copies differ in spacing, punctuation and LaTeX."""

import re
import unicodedata

from rltasks.task import stable_hash

_COMMAND = re.compile(r"\\([a-z]+|.)", re.DOTALL)
_LAYOUT = (
    "left right big bigg bigl bigr displaystyle textstyle limits quad qquad text textbf textit textrm mathrm mathbf "
    "mathit mathbb mathcal mbox emph operatorname begin end dots ldots cdots dotsb dotsc dotsm ( ) [ ] , ; : ! \\"
)
_SYNONYMS = {
    **dict.fromkeys(_LAYOUT.split(), ""),
    **dict.fromkeys(("dfrac", "tfrac", "cfrac"), "frac"),
    **dict.fromkeys(("dbinom", "tbinom"), "binom"),
    **dict.fromkeys(("times", "cdot"), "*"),
    "leq": "le",
    "geq": "ge",
    "neq": "ne",
    "lt": "<",
    "gt": ">",
    "vert": "|",
    "mid": "|",
    "bar": "overline",
}
_SYMBOLS = str.maketrans(
    {**dict.fromkeys("‘’“”\u200b\ufeff"), **dict.fromkeys("−–—‐", "-"), **dict.fromkeys("×·⋅", "*")}
    | {"≤": "le", "≥": "ge", "≠": "ne", "π": "pi", "°": "^circ", "√": "sqrt", "∠": "angle", "△": "triangle"}
)
_ENVIRONMENT = re.compile(r"\{(?:align|equation|eqnarray|gather|center)\*?\}")
_IGNORED = b" \t\r\n${}~&?'\"`"
_STOP = re.compile(rb"[.,:;](?!\d)")


def question_key(question: str) -> int:
    """A hash of the words, numbers and operators of a question, less its diagram."""
    text = question.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
    if 0 < (start := text.find("[asy]")) < (end := text.rfind("[/asy]")):
        text = text[:start] + text[end + len("[/asy]") :]
    if "\\" in text:
        text = _COMMAND.sub(lambda match: _SYNONYMS.get(match[1], match[1]), _ENVIRONMENT.sub("", text))
    return stable_hash(_STOP.sub(b"", text.encode(errors="replace").translate(None, _IGNORED)))
