"""Removing harmless wrappers from an answer: a full stop, bold, a code fence, math delimiters or a box."""

import re

MAX_LAYERS = 8

_PAIRS = (("**", "**"), ("__", "__"), ("$$", "$$"), ("$", "$"), ("\\(", "\\)"), ("\\[", "\\]"), ("`", "`"), ("*", "*"))
_COMMAND = re.compile(r"\\(?:boxed|fbox|text|textbf|texttt|mathbf|mathrm) ?\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_LANGUAGE = re.compile(  # any other first line may be part of the answer
    r"(?:text|txt|plain|plaintext|output|console|bash|sh|shell|python3?|py|json5?|javascript|js|latex|tex|math|markdown"
    r"|md|yaml|csv|xml|html|css|cpp|java)[ \t\r]*\n",
    re.IGNORECASE,
)


def spellings(answer: str) -> list[str]:
    """List the answer with its wrappers removed one by one, barest first: `**4**.` gives `4`, `**4**`, `**4**.`.

    Every stage is kept, because in some tasks a final full stop or a pair of stars belongs to the answer.
    """
    stages = [answer.strip()]
    while len(stages) <= MAX_LAYERS and (inner := _unwrap(stages[-1])):
        stages.append(inner)
    return stages[::-1]


def closing_brace(text: str, start: int) -> int | None:
    """Find the brace that closes the group whose content begins at `start`."""
    depth = 1
    for match in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if not depth:
            return match.start()
    return None


def _unwrap(text: str) -> str:
    """Remove the outermost wrapper. Return "" if there is none."""
    if text.endswith(".") and not text.endswith(".."):
        return text[:-1].rstrip()
    if len(text) > 6 and text.startswith("```") and text.endswith("```"):
        language = _LANGUAGE.match(text, 3)
        return text[language.end() if language else 3 : -3].strip()
    for left, right in _PAIRS:
        if text.startswith(left) and text.endswith(right):
            return text[len(left) : -len(right)].strip()
    if (command := _COMMAND.match(text)) and closing_brace(text, command.end()) == len(text) - 1:
        return text[command.end() : -1].strip()
    return ""
