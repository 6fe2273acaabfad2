"""Noticing early that a run can't learn, without alarming the user of one that can."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

WATCHED_BATCHES = 3
WATCHED_GROUPS = 24  # fewer groups than this may all lack signal by chance
MISSED_GROUPS = 20  # a run that has had signal must first go without it for as long as it took to find this many

Line = Mapping[str, Any]  # of steps.jsonl


class Watcher:
    def __init__(self) -> None:
        self._recent: deque[Line] = deque()
        self._groups = self._since_signal = 0
        self._with_signal = 0.0

    def warnings(self, line: Line) -> Iterator[str]:
        """Take a batch's figures, and yield what the user should be told."""
        self._recent.append(line)
        if _is_enough(list(self._recent)[1:]):
            self._recent.popleft()
        if fmean(one["truncated"] for one in self._recent) >= 0.9:
            yield (
                "Nearly every completion is truncated. Raise max_completion_length, or ask for shorter replies (for a "
                "thinking model, chat_template_kwargs: {enable_thinking: false})."
            )
        self._groups += len(line["groups"])
        self._with_signal += line["signal"] * len(line["groups"])
        self._since_signal = 0 if line["signal"] else self._since_signal + len(line["groups"])
        unusual = self._since_signal * self._with_signal >= MISSED_GROUPS * (self._groups - self._since_signal)
        if unusual and _is_enough(self._recent) and not any(one["signal"] for one in self._recent):
            advice = _advice(fmean(one["accuracy"] for one in self._recent))
            yield f"No recent group has signal, so correctness teaches nothing. {advice}"


def _is_enough(lines: Sequence[Line]) -> bool:
    return len(lines) >= WATCHED_BATCHES and sum(len(line["groups"]) for line in lines) >= WATCHED_GROUPS


def _advice(accuracy: float) -> str:
    if accuracy == 1:
        return "The model solves them all: raise the levels, add harder tasks or use `curriculum: adaptive`."
    if accuracy == 0:
        return (
            "The model solves none: read samples.jsonl to see if it follows answer_format, then lower the levels, add "
            "few_shot examples or use `curriculum: adaptive`. `rltasks profile` finds suitable tasks."
        )
    return "The model always solves some problems and never the rest: raise `temperature`, or add levels."
