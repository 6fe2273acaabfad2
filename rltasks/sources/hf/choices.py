"""Multiple choice: lettering a row's options, and reading which one a gold or an answer names."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from rltasks.errors import ConfigError
from rltasks.scoring.compare import same_answer
from rltasks.scoring.spelling import spellings
from rltasks.sources.hf.golds import text_of
from rltasks.sources.hf.rows import Unusable

_LEAD = re.compile(r"(?:(?:the )?(?:correct |final )?(?:answer|option|choice)(?: is)?:?\s+)?", re.IGNORECASE)
_LETTERED = re.compile(r"[(\[]?([A-Za-z])(?:[)\]]?|(?:[)\]]|[.:](?=\s)|\s+-)\s*(\S.*))", re.DOTALL)


def options_of(cell: Any) -> dict[str, Any]:
    """Each option by the label that the dataset gives it, or else by its letter."""
    if isinstance(cell, str):
        cell = _parse(cell)
    if isinstance(cell, Mapping) and cell.keys() == {"label", "text"}:
        cell = dict(zip(cell["label"], cell["text"], strict=False))
    if isinstance(cell, list) and len(cell) <= len(LETTERS):
        cell = dict(zip(LETTERS, cell, strict=False))
    options = {str(label): text for label, text in cell.items() if text_of(text)} if isinstance(cell, Mapping) else {}
    if not 2 <= len(options) <= len(LETTERS):
        raise Unusable("no_choices", f"its choices are not a list of 2 to {len(LETTERS)} options: {cell!r:.80}")
    return options


def _parse(text: str) -> Any:
    """A list that a table holds as JSON, or as pandas writes it."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            continue
    return text


def texts_of(options: Mapping[str, Any]) -> list[str]:
    """The options' texts, less the letters that all of them may already start with."""
    texts = [text_of(option) for option in options.values()]
    matches = [_LETTERED.fullmatch(text) for text in texts]
    bare = [match[2] for match, letter in zip(matches, LETTERS, strict=False) if match and match[1].upper() == letter]
    return bare if len(bare) == len(texts) and all(bare) else texts


def gold_letter(cell: Any, gold: str, options: Mapping[str, Any]) -> str | None:
    """The letter of a gold that is an option's label, text or position from 0. A stored integer is a position first."""
    if gold in options:
        return LETTERS[list(options).index(gold)]
    position = type(cell) is int and cell not in options.values()
    if not position and (letter := chosen(gold, texts_of(options))):
        return letter
    if not gold.isdecimal():
        return None
    if int(gold) >= len(options):
        raise ConfigError(
            f"the answer {gold} is no position among {len(options)} choices, counted from 0. Give letters, or a "
            "function as `ground_truth`."
        )
    return LETTERS[int(gold)]


def chosen(answer: str, texts: Sequence[str]) -> str | None:
    """The one option that an answer names by letter, text or both. `texts` is empty if the question lists them."""
    lead = _LEAD.match(answer)
    bare = spellings(answer[lead.end() if lead else 0 :])[0]
    lettered = _LETTERED.fullmatch(bare)
    if lettered and not lettered[2] and (not texts or LETTERS.index(lettered[1].upper()) < len(texts)):
        return lettered[1].upper()
    named = [letter for letter, text in zip(LETTERS, texts, strict=False) if same_answer(bare, spellings(text)[0])]
    if lettered and lettered[2] and not named:
        letter, rest = lettered[1].upper(), spellings(lettered[2])[0]
        if not texts:
            return None if re.search(r"(?<!\w)[B-J](?!\w)|(?<!\w)A(?! ?\w)|\(\w\)", rest) else letter
        own = texts[LETTERS.index(letter) :][:1]
        return letter if own and same_answer(rest, spellings(own[0])[0]) else None
    return named[0] if len(named) == 1 else None
