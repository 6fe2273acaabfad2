"""Finding the lettered options in a question's text, as in `(A) 64 (B) 72`.

Scoring uses `listed`, which accepts any style of label, because a false find rarely changes a score. Loading uses
`split_options`, which is stricter, because a false find there could remove a training row or alter a prompt.
"""

import re
from functools import lru_cache

FORMATTED_LETTER = re.compile(r"(?:\\(?:text|math)[a-z]* ?\{|\*\*) ?(\(?[A-Za-z][).:]?)[ \\~]*(?:\}|\*\*)(?:\\ |~)?")
_ANY_LABEL = re.compile(r"(?<!\b[fghP])\(([A-Ka-k])\)|(?<![^\s$])([A-Ka-k])(?:\)|[.:](?![a-z]))")
_CAPITAL_LABEL = re.compile(r"([A-J])(?<![^\s${}(].)(?<!\w\(.)[).:]")
_LABEL_B = re.compile(r"B[).:]")
_SPACING = re.compile(r"\\q?quad|\\\\(?=\s*$)|(?<!\\)\$|^(?:\s|~|\\ )+")
_HEADING = re.compile(r"\n\s*(?:answer )?(?:options|choices):?\s*\Z", re.IGNORECASE)


@lru_cache(maxsize=1024)
def listed(question: str) -> dict[str, str]:
    """The options of the longest list in a question, by their letters."""
    text = FORMATTED_LETTER.sub(r" \1 ", question)
    labels = max(reversed(_label_runs(_ANY_LABEL, text, "AaF")), key=len, default=[])  # the ACT also starts at F
    if len(labels) < 2:
        return {}
    texts = [text[label.end() : following.start()] for label, following in zip(labels, labels[1:], strict=False)]
    texts.append(text[labels[-1].end() :].strip().partition("\n")[0])
    return {
        _letter(label).upper(): _SPACING.sub("", option).strip().rstrip(",;").removesuffix(" or").rstrip(", ")
        for label, option in zip(labels, texts, strict=True)
    }


def split_options(question: str) -> tuple[str, list[str]]:
    """Split a question that ends with options into the text before them and the text of each option."""
    if not _LABEL_B.search(question) or not (runs := _label_runs(_CAPITAL_LABEL, question, "A")):
        return question, []
    labels = runs[-1]
    starts = [label.start() - (question[label.start() - 1] == "(") for label in labels]
    if len(labels) < 2 or (len(labels) < 4 and any(question[start - 1] != "\n" for start in starts)):
        return question, []  # more likely points or people, as in "from A. Bob leaves B."
    options = [question[label.end() : end].strip() for label, end in zip(labels, [*starts[1:], None], strict=True)]
    stem = question[: starts[0]]
    return _HEADING.sub("", stem) if stem.rstrip().endswith(("s:", "s")) else stem, options


def _label_runs(pattern: re.Pattern[str], text: str, first_letters: str) -> list[list[re.Match[str]]]:
    """The sequences of labels that have one style and consecutive letters. Some tests skip the letter I."""
    runs: list[list[re.Match[str]]] = []
    for label in pattern.finditer(text):
        last = _letter(runs[-1][-1]) if runs and runs[-1][-1].lastindex == label.lastindex else ""
        if last and (ord(_letter(label)) == ord(last) + 1 or last + _letter(label) == "HJ"):
            runs[-1].append(label)
        elif _letter(label) in first_letters:
            runs.append([label])
    return runs


def _letter(label: re.Match[str]) -> str:
    return label[1] or label[2]
