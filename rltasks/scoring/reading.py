"""Finding the final answer in a completion."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rltasks.errors import TaskError, check_names
from rltasks.scoring.compare import NUMBER, parse_number

ANSWER_FORMATS = ("tags", "boxed", "plain")

Completion = str | Sequence[dict[str, Any]]
Extractor = Callable[[str], str | None]

CHANNEL_TOKENS = ("<|channel|>", "<|message|>", "<|channel>", "<channel|>")  # of gpt-oss, and of Gemma 4

_OPENINGS = (
    "<think>", "<seed:think>", "[THINK]", "<|channel|>analysis<|message|>", "<|channel>thought", "<answer>", "\\boxed{"
)  # fmt: skip
_THINK = re.compile(  # one fixed first character lets the search skip through the reasoning
    r"<(?:(?:think|thinking|seed:think|\|channel)>|\|channel\|>(?:analysis|commentary)"
    r"|(?P<end>/(?:think|thinking|seed:think)>|channel\|>|\|channel\|>final<\|message\|>))"
)
_BOX_OR_BRACE = re.compile(r"\\(?:boxed|fbox) ?\{|\\.|[{}]", re.DOTALL)
_PROSE_NUMBER = re.compile(rf"(?<![\w.])(?>{NUMBER.pattern})(?:/\d+)?|(?<=\.\.)\d+", re.ASCII)
_IN_FORMULA = ("}{", "\\sqrt{", "√", "^", "^{", "_{")  # a number after one of these is no answer by itself
_LABEL = re.compile(r"\**(?:A:|####|(?:the )?(?:final )?answer\**(?: is\b:?|:))(?:\*\*(?=\s))?\s*", re.IGNORECASE)


class Reading(NamedTuple):
    answer: str | None  # None if the reply gives none
    marked: bool = False  # it was picked out of the reply, as opposed to being the whole reply
    well_formed: bool = False  # the reply has the shape that the prompt asked for


@dataclass(frozen=True)
class Reader:
    answer_format: str = "tags"
    extractor: Extractor | None = None

    def __post_init__(self) -> None:
        check_names("answer_format", [self.answer_format], ANSWER_FORMATS)

    def read(self, completion: Completion, opening: str = "", reference: str | None = None) -> Reading:
        """Read a completion that continues `opening`. Only the shape of `reference` is used, and only by `plain`."""
        text, tidy = visible_text(completion, opening)
        if self.extractor:
            answer = self.extractor(text)
            if not isinstance(answer, str | None):
                raise TaskError(f"The extractor must return a string or None, not {answer!r:.80}.")
            return Reading(answer, answer is not None, tidy and answer is not None)
        if found := _last_marked(text):
            style, answer, end = found
            as_asked = self.answer_format == "plain" or (
                style == self.answer_format and _stands_alone(text, style, end)
            )
            return Reading(answer.strip(), True, tidy and as_asked and bool(answer.strip()))
        if self.answer_format == "plain":
            answer = _from_prose(text, reference)
            return Reading(answer, answer is not None, tidy and answer is not None)
        return Reading(text.strip() or None)


def opening_of(prompt: Completion | None) -> str:
    """The start of the reply that a prompt already holds: a prefilled message, or a tag left open at its end."""
    if not prompt:
        return ""
    if not isinstance(prompt, str):
        return _content(prompt[-1]) if prompt[-1].get("role") == "assistant" else ""
    end = prompt[-32:].rstrip()
    return next((tag for tag in _OPENINGS if end.endswith(tag)), "")


def visible_text(completion: Completion, opening: str = "") -> tuple[str, bool]:
    """The reply outside its reasoning, and whether the reasoning was at most one closed block."""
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


def _last_marked(text: str) -> tuple[str, str, int] | None:
    """The style, content and end of the last answer block or box."""
    block, after = None, 0
    if (close := text.rfind("</answer>")) >= 0 and (start := text.rfind("<answer>", 0, close)) >= 0:
        close = text.index("</answer>", start)
        after = close + len("</answer>")
        block = ("tags", text[start + len("<answer>") : close], after)
    firsts = [at for name in ("\\boxed", "\\fbox") if (at := text.find(name, after)) >= 0]
    if not firsts:
        return block
    box = None
    groups: list[int | None] = []  # where each open box's content starts; None for other open braces
    for token in _BOX_OR_BRACE.finditer(text, min(firsts)):
        if token[0] == "}":
            if groups and (content := groups.pop()) is not None:
                box = (content, token.start())
        elif token[0] != "\\{" and token[0].endswith("{"):
            groups.append(None if token[0] == "{" else token.end())
    return ("boxed", text[box[0] : box[1]], box[1] + 1) if box else block


def _stands_alone(text: str, style: str, end: int) -> bool:
    if style == "boxed":
        return text.count("\\boxed") == 1
    return text.count("<answer>") == 1 and not text[end:].strip()


def _from_prose(text: str, reference: str | None) -> str | None:
    if reference is not None and parse_number(reference) is not None:
        signed = text.replace("-$", "-").replace("-\\$", "-")
        if not (numbers := list(_PROSE_NUMBER.finditer(signed))):
            return None
        if not signed.endswith(_IN_FORMULA, 0, numbers[-1].start()):
            return numbers[-1][0]
    lines = [line for line in text.splitlines() if line.strip() and line.strip() != "```"]
    wanted = sum(bool(line.strip()) for line in (reference or "").splitlines()) or 1
    last = "\n".join(lines[-wanted:]).strip()
    if label := _LABEL.match(last):
        last = last[label.end() :]
    return last or None
