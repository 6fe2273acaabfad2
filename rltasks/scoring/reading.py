"""Finding the final answer in a completion."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rltasks.errors import TaskError, check_names
from rltasks.scoring.compare import NUMBER, parse_number

ANSWER_FORMATS = ("tags", "boxed", "plain")

Completion = str | Sequence[dict[str, Any]]
_Mark = tuple[int, int, str]  # the start, end and content of an answer block or a box
Extractor = Callable[[str], str | None]

CHANNEL_TOKENS = ("<|channel|>", "<|message|>", "<|channel>", "<channel|>")  # of gpt-oss, and of Gemma 4

_OPENINGS = (
    "<think>", "<seed:think>", "[THINK]", "<|channel|>analysis<|message|>", "<|channel>thought", "<answer>", "\\boxed{"
)  # fmt: skip
_THINK = re.compile(  # one fixed first character lets the search skip through the reasoning
    r"<(?:(?:think|thinking|seed:think|\|channel)>|\|channel\|>(?:analysis|commentary)"
    r"|(?P<end>/(?:think|thinking|seed:think)>|channel\|>|\|channel\|>final<\|message\|>))"
)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_SHALLOW_BOX = re.compile(rf"{_BOX.pattern}((?:[^{{}}\\]|\\.|\{{[^{{}}\\]*\}})*+)\}}")  # the common case, in one step
_BOX_OR_BRACE = re.compile(rf"{_BOX.pattern}|\\.|[{{}}]", re.DOTALL)
_ECHOES = (re.compile(rf"{_BOX.pattern}\s*+\}}"), re.compile(r"<answer>\s*+</answer>"))
_LAYOUT = r"(?:[\s$*~{}]|\\[ ,;:!()\[\]]|\\(?:q?quad|text(?:rm|bf)?|mathrm|mbox))*+"
_JOINT = re.compile(  # between two boxes of one answer, as in `\boxed{1}$ or $x = \boxed{2}`
    rf"{_LAYOUT}(?P<comma>[,;])?{_LAYOUT}(?P<word>and/or|and|or)?{_LAYOUT}"
    rf"(?:(?P<name>[a-z])(?:_\{{?\d\}}?)? ?=)?{_LAYOUT}",
    re.IGNORECASE,
)
_PROSE_NUMBER = re.compile(rf"(?<![\w.])(?>{NUMBER.pattern})(?:/\d+)?|(?<=\.\.)\d+", re.ASCII)
_IN_FORMULA = ("}{", "\\sqrt{", "√", "^", "^{", "_{")  # a number after one of these is no answer by itself
_LABEL = re.compile(r"\**(?:A:|####|(?:the )?(?:final )?answer\**(?: is\b:?|:))(?:\*\*(?=\s))?\s*", re.IGNORECASE)
_ANSWER_LINE = re.compile(r"(?:####(?!#) *|(?:#+ *)?\**(?:final )?answer\**:(?:\*\*(?=\s|$))?\s*)++", re.IGNORECASE)


class Reading(NamedTuple):
    answer: str | None  # None if the reply has no answer
    marked: bool = False  # whether it was picked out of the reply; otherwise it is the whole reply
    well_formed: bool = False  # whether the reply has the format that the prompt asked for


@dataclass(frozen=True)
class Reader:
    """Finds a completion's answer, in the given `answer_format` or with the user's `extractor`."""

    answer_format: str = "tags"
    extractor: Extractor | None = None

    def __post_init__(self) -> None:
        check_names("answer_format", [self.answer_format], ANSWER_FORMATS)

    def read(self, completion: Completion, opening: str = "", reference: str | None = None) -> Reading:
        """Find the answer in a completion. `opening` is the start of the reply that the prompt already holds.

        `reference` only shows what kind of answer to look for, such as a number or three lines. Its value is not used.
        """
        text, tidy = visible_text(completion, opening)
        if self.extractor:
            answer = self.extractor(text)
            if not isinstance(answer, str | None):
                raise TaskError(f"The extractor must return a string or None, not {answer!r:.80}.")
            return Reading(answer, answer is not None, tidy and answer is not None)
        plain = self.answer_format == "plain"
        reply = text
        style, marks = _last_marks(text)
        if reference != "" and marks and (len(marks) > 1 or marks[0][2].endswith(("{}", "{ }")) or not marks[0][2]):
            for echo in _ECHOES:  # an empty box or block only repeats the instruction, unless the reference is empty
                text = echo.sub("", text)
            style, marks = _last_marks(text)
        if marks:
            start, end, answer = marks[-1]
            answer, count = _joined(text, marks, reference) if len(marks) > 1 else (answer, 1)
            if plain or style != self.answer_format:
                as_asked = plain
            elif style == "boxed":
                as_asked = text.count("\\boxed") == count
            else:
                as_asked = text.count("<answer>") == 1 and reply.rstrip().endswith(text[start:end])
            return Reading(answer, True, tidy and as_asked and bool(answer))
        if answer := _answer_line(text, reference):
            if plain and len(_PROSE_NUMBER.findall(answer.rpartition("=")[2])) == 1:
                answer = _last_number(answer, reference) or answer
            return Reading(answer, True, tidy and plain)
        if len(text) < len(reply) and not (text.strip() and (reference or plain)):
            return Reading("", True)
        if plain:
            answer = _from_prose(text, reference)
            return Reading(answer, answer is not None, tidy and answer is not None)
        return Reading(text.strip() or None)


def opening_of(prompt: Completion | None) -> str:
    """Return the start of the reply that a prompt already holds: a prefilled message, or an unclosed tag."""
    if not prompt:
        return ""
    if not isinstance(prompt, str):
        return _content(prompt[-1]) if prompt[-1].get("role") == "assistant" else ""
    end = prompt[-32:].rstrip()
    return next((tag for tag in _OPENINGS if end.endswith(tag)), "")


def visible_text(completion: Completion, opening: str = "") -> tuple[str, bool]:
    """Return the reply without its reasoning, and whether the reasoning was at most one closed block."""
    if not isinstance(completion, str):
        reply = next((message for message in reversed(completion) if message.get("role") != "tool"), {})
        completion = _content(reply)
        if any(reply.get(key) is not None for key in ("reasoning_content", "reasoning", "thinking")):
            opening = ""  # the parser has already taken the block that the prompt opened
    text = opening + completion
    if "[" in text:
        text = text.replace("[THINK]", "<think>").replace("[/THINK]", "</think>")
    kept: list[str] = []
    start, thinking, blocks = 0, False, 0
    for tag in _THINK.finditer(text):
        if tag["end"]:
            if not thinking:  # a block that the template opened
                kept.clear()
            start, thinking, blocks = tag.end(), False, blocks + 1
        elif not thinking:
            kept.append(text[start : tag.start()])
            thinking = True
    if not thinking:
        kept.append(text[start:])
    return "\n".join(kept), not thinking and blocks <= 1


def _content(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _last_marks(text: str) -> tuple[str, list[_Mark]]:
    """Return the answer format and its marks: the boxes after the last `<answer>` block, or else the blocks."""
    blocks: list[_Mark] = []
    after = 0
    while (opened := text.find("<answer>", after)) >= 0 and (close := text.find("</answer>", opened)) >= 0:
        start, after = text.rindex("<answer>", opened, close), close + len("</answer>")
        blocks.append((start, after, text[start + len("<answer>") : close].strip()))
    boxes = _boxes(text, first.start()) if (first := _BOX.search(text, after)) else []
    return ("boxed", boxes) if boxes else ("tags", blocks)


def _boxes(text: str, start: int) -> list[_Mark]:
    """Find the boxes that are closed and are not inside another box."""
    if (box := _SHALLOW_BOX.match(text, start)) and not _BOX.search(text, start + 1):
        return [(start, box.end(), box[1].strip())]
    boxes: list[tuple[re.Match[str], int]] = []
    groups: list[re.Match[str] | None] = []  # the opening of each open box; None for other open braces
    for token in _BOX_OR_BRACE.finditer(text, start):
        if token[0] == "}":
            if groups and (box := groups.pop()):
                while boxes and boxes[-1][1] > box.start():
                    boxes.pop()
                boxes.append((box, token.start()))
        elif token[0] != "\\{" and token[0].endswith("{"):
            groups.append(None if token[0] == "{" else token)
    return [(box.start(), close + 1, text[box.end() : close].strip()) for box, close in boxes]


def _joined(text: str, marks: list[_Mark], reference: str | None) -> tuple[str, int]:
    """Return the last answer and its number of marks. Marks joined by a comma, "and" or "or" are one answer."""
    listed = "," in (reference or "") and parse_number(reference or "") is None
    parts = [marks[-1][2]]
    for at in range(len(marks) - 1, 0, -1):
        start, end, content = marks[at - 1]
        joint = _JOINT.fullmatch(text, end, marks[at][0])
        if not joint or not (joint["comma"] or joint["word"]):
            break
        before = text[max(0, start - 12) : start]
        if joint["name"] and not listed and not re.search(rf"\b{joint['name']}(?:_\S+)? ?=\W*$", before):
            break  # `a = \boxed{1}, b = \boxed{2}` are steps, of which the last is the answer
        parts += [" or " if (joint["word"] or "").lower().endswith("or") else ", ", content]
    repeated = len(set(parts[::2])) == 1 and not listed
    return parts[0] if repeated else "".join(reversed(parts)), len(parts[::2])


def _answer_line(text: str, reference: str | None) -> str | None:
    """Return what follows `####` or `Answer:` at the end of a reply. Some datasets ask for these forms."""
    if "####" not in text and "answer" not in text.lower():
        return None
    lines, wanted = _lines(text), _lines(reference or "")
    if any(_ANSWER_LINE.match(line) for line in wanted):  # the reference itself has such a line, as a maze may
        return None
    for count in dict.fromkeys((1, len(wanted) or 1, (len(wanted) or 1) + 1)):
        last = "\n".join(lines[-count:]).strip()
        if (label := _ANSWER_LINE.match(last)) and (answer := last[label.end() :]).count("\n") < (len(wanted) or 1):
            return answer.replace("**", "", 1) if label[0].count("**") == 1 == answer.count("**") else answer
    return None


def _from_prose(text: str, reference: str | None) -> str | None:
    if (number := _last_number(text, reference)) is not None:
        return number or None
    last = "\n".join(_lines(text)[-(len(_lines(reference or "")) or 1) :]).strip()
    if label := _LABEL.match(last):
        last = last[label.end() :]
    return last or None


def _last_number(text: str, reference: str | None) -> str | None:
    """Return the last number, or "" if none. Return None if it is in a formula, or no number is expected."""
    if reference is None or parse_number(reference) is None:
        return None
    signed = text.replace("-$", "-").replace("-\\$", "-")
    line = signed.rfind("\n", 0, -2) + 1  # search the last line first, for speed
    if not (numbers := list(_PROSE_NUMBER.finditer(signed, line)) or list(_PROSE_NUMBER.finditer(signed))):
        return ""
    return None if signed.endswith(_IN_FORMULA, 0, numbers[-1].start()) else numbers[-1][0]


def _lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip() not in ("", "```")]
