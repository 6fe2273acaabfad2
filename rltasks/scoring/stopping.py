"""Cutting a reply at a stop string."""

import re
from collections.abc import Sequence

_CLOSING_MARK = re.compile(r"\s*(?:</[\w:]+>|\}|```)")


def kept_part(stop: str) -> str:
    """Return the closing tag, brace or fence that a stop string starts with. That part stays in the reply."""
    return mark[0] if (mark := _CLOSING_MARK.match(stop)) else ""


def cut_at_stop(text: str, stops: Sequence[str]) -> str:
    """Cut the reply at the stop string that it completes first."""
    found = [(at + len(stop), at + len(kept_part(stop))) for stop in stops if (at := text.find(stop)) >= 0]
    return text[: min(found)[1]] if found else text
