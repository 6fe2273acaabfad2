"""Building the chat messages that ask a row's question."""

import json
import re
from collections.abc import Mapping
from typing import Any

from rltasks.sources.hf.cells import Row, Unusable, cell_of, check_latex, parsed, text_of
from rltasks.sources.hf.columns import ColumnRoles, ambiguous
from rltasks.sources.hf.repeats import question_key
from rltasks.task import Message

_ROLE_NAMES = {"human": "user", "gpt": "assistant"}
_CHATML = re.compile(r"<\|im_start\|>(\w+)\s(.*?)(?=<\|im_(?:end|start)\|>|\Z)", re.DOTALL)
_LABEL = re.compile(r"[A-Za-z/_-]+(?: [A-Za-z/_-]+){0,2}")  # such as "number theory" in a column named `context`


def conversation(row: Row, roles: ColumnRoles) -> list[Message]:
    """A row's system prompt, story and question as messages. The last message is always the user's."""
    asked = _messages(cell_of(row, roles.question[0]))
    for column in roles.question[1:]:
        other = _messages(cell_of(row, column))
        if asked and other and other != asked and question_key(question_of(other)) != question_key(question_of(asked)):
            raise ambiguous(roles.question, "question_column")
        asked = asked or other
    messages = asked or [{"role": "user", "content": ""}]
    for column in reversed(roles.before):
        first = next(message for message in messages if message["role"] == "user")
        first["content"] = _joined(passage(row, column), first["content"])
    if not (asked or (roles.before and not roles.stories and messages[0]["content"])):
        raise Unusable("no_question", f"the question in {roles.question[0]!r} is empty. See `question_column`.")
    for column in roles.numbers:
        for at, value in enumerate(str(row[column]).split()):
            messages[-1]["content"] = re.sub(rf"\bnumber{at}\b", value.replace("\\", r"\\"), messages[-1]["content"])
    for column in roles.system:
        if " " in (system := text_of(row[column])) or not system.isascii():  # a single word is likely a model's name
            own = messages.pop(0)["content"] if messages[0]["role"] == "system" else ""
            messages.insert(0, {"role": "system", "content": _joined(system, own)})
    return messages


def question_of(messages: list[Message]) -> str:
    if len(messages) == 1:
        return str(messages[0]["content"]).strip()
    return "\n\n".join(message["content"] for message in messages if message["role"] != "system").strip()


def passage(row: Row, column: str) -> str:
    """The text of a column that goes before the question."""
    cell = cell_of(row, column)
    if isinstance(cell, list) and all(isinstance(item, str) for item in cell):
        cell = "\n".join(cell)
    text = json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list | dict) else text_of(cell)
    check_latex(text)
    if text.lower() in ("none", "null", "nan", "n/a", "empty", "-"):
        return ""
    return "" if column.lower() in ("context", "scenario", "table") and _LABEL.fullmatch(text) else text


def _joined(first: str, second: str) -> str:
    """Join two texts, unless one of them already contains the other."""
    one, other = f" {' '.join(first.split())} ", f" {' '.join(second.split())} "
    if not first or (len(one) > 12 and one in other) or one == other:
        return second
    return first if not second or (len(other) > 12 and first.endswith(second)) else f"{first}\n\n{second}"


def _messages(cell: Any) -> list[Message]:
    """The messages in a cell. Any after the last user message are cut, because they would give the answer away."""
    if isinstance(cell, str):
        check_latex(cell)
        if (text := cell.strip()) and text[0] not in "[<=":  # plain text, which is the common case
            return [{"role": "user", "content": text}]
        if cell.startswith("[{") and "content" in cell:
            cell = parsed(cell)
    if isinstance(cell, list) and cell and all(isinstance(item, dict) for item in cell):
        messages = list(map(_message, cell))
    else:
        messages = [{"role": "user", "content": text_of(cell)}]
    if len(messages) == 1 and messages[0]["content"].startswith("<|im_start|>"):  # a chat template was applied
        turns = _CHATML.findall(messages[0]["content"])
        messages = [_message({"role": role, "content": content.strip()}) for role, content in turns]
    while messages and messages[-1]["role"] != "user":
        messages.pop()
    return messages if messages and messages[-1]["content"].strip() else []


def _message(item: Mapping[str, Any]) -> Message:
    role, content = str(item.get("role") or item.get("from")).lower(), item.get("content", item.get("value"))
    if isinstance(content, list) and all(isinstance(part, Mapping) and part.get("text") for part in content):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str) or _ROLE_NAMES.get(role, role) not in ("system", "user", "assistant", "tool"):
        raise Unusable("not_text", f"a message needs a `role` and text as its `content`: {item!r:.80}")
    return {"role": _ROLE_NAMES.get(role, role), "content": content}
