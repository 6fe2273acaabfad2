"""Multiple choice: reading options from a row's cells or a question's text, and finding which one an answer names."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import pairwise
from string import ascii_uppercase as LETTERS
from typing import Any

from rltasks.errors import ConfigError
from rltasks.scoring.compare import same_answer
from rltasks.scoring.spelling import spellings
from rltasks.sources.hf.cells import Unusable, parsed, text_of

_LEAD = re.compile(r"^(?:the )?(?:correct |final )?(?:answer|option|choice)(?: is)?:?\s+", re.IGNORECASE)
_LETTERED = re.compile(r"[(\[]?([A-Za-z])(?:[)\]]?|(?:[)\]]|[.:](?=\s)|\s+-)\s*(\S.*))", re.DOTALL)
_LETTER_LAST = re.compile(r"(.*\S) \((?:option |choice )?([A-Z])\)", re.DOTALL)
_FORMATTED_LETTER = re.compile(r"(?:\\(?:text|math)[a-z]* ?\{|\*\*) ?(\(?[A-Za-z][).:]?)[ \\~]*(?:\}|\*\*)(?:\\ |~)?")
_ANY_LABEL = re.compile(r"(?<!\b[fghP])\(([A-Ka-k])\)|(?<![^\s$])([A-Ka-k])(?:\)|[.:](?![a-z]))")
_CAPITAL_LABEL = re.compile(r"([A-J])(?<![^\s${}(].)(?<!\w\(.)[).:]")
_LABEL_B = re.compile(r"B[).:]")
_SPACING = re.compile(r"\\q?quad|\\\\(?=\s*$)|(?<!\\)\$|^(?:\s|~|\\ )+")
_HEADING = re.compile(r"\n\s*(?:answer )?(?:options|choices):?\s*\Z", re.IGNORECASE)

Comparison = Callable[[str, str], bool]


def options_of(cell: Any) -> dict[str, Any]:
    """The options in a cell, keyed by the dataset's own labels, or else by letters."""
    cell = parsed(cell) if isinstance(cell, str) else cell
    if isinstance(cell, Mapping) and cell.keys() == {"label", "text"}:
        cell = dict(zip(cell["label"], cell["text"], strict=False))
    if isinstance(cell, list) and len(cell) <= len(LETTERS):
        cell = dict(zip(LETTERS, cell, strict=False))
    options = {str(label): text for label, text in cell.items() if text_of(text)} if isinstance(cell, Mapping) else {}
    if not 2 <= len(options) <= len(LETTERS):
        raise Unusable("no_choices", f"its choices are not a list of 2 to {len(LETTERS)} options: {cell!r:.80}")
    return options


def texts_of(options: Mapping[str, Any]) -> list[str]:
    """The options' texts. If they all start with their letter, as in `A) Rome`, the letters are removed."""
    texts = [text_of(option) for option in options.values()]
    matches = [_LETTERED.fullmatch(text) for text in texts]
    bare = [match[2] for match, letter in zip(matches, LETTERS, strict=False) if match and match[1].upper() == letter]
    return bare if len(bare) == len(texts) and all(bare) else texts


def gold_letter(cell: Any, gold: str, options: Mapping[str, Any]) -> str | None:
    """The right option's letter, given its label, text or position from 0. An integer cell is first a position."""
    if gold in options:
        return LETTERS[list(options).index(gold)]
    position = type(cell) is int and cell not in options.values()
    if not position and (letter := pick(gold, dict(zip(LETTERS, texts_of(options), strict=False)))):
        return letter
    if not gold.isdecimal():
        return None
    if int(gold) >= len(options):
        raise ConfigError(
            f"the answer {gold} is no position among {len(options)} choices, counted from 0. Give letters, or a "
            "function as `ground_truth`."
        )
    return LETTERS[int(gold)]


def pick(answer: str, options: Mapping[str, str], same: Comparison = same_answer) -> str | None:
    """The letter of the one option that an answer names by letter, text or both, or None.

    `options` is empty if they are unknown. `same` compares the answer with the options if it is the text of none.
    """
    bare = spellings(_FORMATTED_LETTER.sub(r"\1 ", _LEAD.sub("", answer)))[0]
    letter, rest = _letter_and_text(bare)
    named = _by_text(bare, options)
    if letter and not rest and (letter in options or not options) and not (bare.islower() and named):
        return letter
    if rest and not options and _LETTERED.fullmatch(bare):
        return None if re.search(r"(?<!\w)[B-J](?!\w)|(?<!\w)A(?! ?\w)|\(\w\)", rest) else letter
    if rest and letter in options and not named:
        own = _by_text(rest, options) or _by_text(rest, {letter: options[letter]}, same)
        if letter in own:
            return letter
    named = named or _by_text(bare, options, same)
    if len(named) > 1:  # options with equal values, such as 1/2 and 2/4
        named = [one for one in named if re.findall(r"\d+", options[one]) == re.findall(r"\d+", bare)]
    return named[0] if len(named) == 1 else None


@lru_cache(maxsize=1024)
def listed(question: str) -> dict[str, str]:
    """The options of the longest list in a question, by their letters."""
    text = _FORMATTED_LETTER.sub(r" \1 ", question)
    labels = max(reversed(_label_runs(_ANY_LABEL, text, "AaF")), key=len, default=[])  # the ACT also starts at F
    if len(labels) < 2:
        return {}
    texts = [text[label.end() : following.start()] for label, following in pairwise(labels)]
    texts.append(text[labels[-1].end() :].strip().partition("\n")[0])
    return {
        _letter(label).upper(): _SPACING.sub("", option).strip().rstrip(",;").removesuffix(" or").rstrip(", ")
        for label, option in zip(labels, texts, strict=True)
    }


def split_options(question: str) -> tuple[str, list[str]]:
    """Split a question that ends with options into the text before them and the text of each option.

    This accepts fewer styles of label than `listed`, because a false find would remove a row or alter a prompt.
    """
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


def _letter_and_text(answer: str) -> tuple[str, str]:
    if first := _LETTERED.fullmatch(answer):
        return first[1].upper(), spellings(first[2] or "")[0]
    last = _LETTER_LAST.fullmatch(answer)
    return (last[2], spellings(last[1])[0]) if last else ("", "")


def _by_text(answer: str, options: Mapping[str, str], same: Comparison = same_answer) -> list[str]:
    return [letter for letter, text in options.items() if same(answer, spellings(text)[0])]
