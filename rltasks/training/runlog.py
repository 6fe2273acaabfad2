"""A run's log files, from which its report is drawn, and early warnings when a run can't learn."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from rltasks.evaluation.records import FORMAT
from rltasks.evaluation.store import SAMPLES, STEPS, SUMMARY, read_lines, write_lines
from rltasks.training.collecting import EpisodeGroup
from rltasks.training.watching import Watcher

logger = logging.getLogger(__name__)

FILES = (SUMMARY, STEPS, SAMPLES)
SAMPLES_PER_BATCH = 4


class RunLog:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.rollouts = 0
        self._started = self._last = time.monotonic()
        self._spent: dict[str, float] = defaultdict(float)
        self._watcher = Watcher()
        self._warned: set[str] = set()
        self._pending: dict[str, Any] | None = None  # a batch's line is written once its update has been timed

    def exists(self) -> bool:
        return any((self.folder / name).exists() for name in FILES)

    def read(self, name: str) -> list[dict[str, Any]]:
        return list(read_lines(self.folder / name))

    def last_step(self) -> int:
        return max((line["step"] for name in (SUMMARY, STEPS) for line in self.read(name)), default=0)

    def start(self, step: int) -> None:
        """Continue from `step`, and drop any lines that a killed run wrote after its checkpoint."""
        self.folder.mkdir(parents=True, exist_ok=True)
        kept = {name: [line for line in self.read(name) if step and line["step"] <= step] for name in FILES}
        for name, lines in kept.items():
            write_lines(self.folder / name, ({k: v for k, v in line.items() if k != "kept"} for line in lines))
        last = kept[STEPS][-1] if kept[STEPS] else {}
        self.rollouts, self._last = last.get("rollouts", 0), time.monotonic()
        self._started = self._last - last.get("seconds", 0)
        self._spent.clear()

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Time a phase of the step. Time in a nested phase counts only for the inner one."""
        start, before = time.monotonic(), sum(self._spent.values())
        try:
            yield
        finally:
            self._spent[phase] += time.monotonic() - start - (sum(self._spent.values()) - before)

    def add_batch(self, step: int, groups: Sequence[EpisodeGroup]) -> None:
        episodes = [episode for group in groups for episode in group.episodes]
        self.rollouts += len(episodes)
        self._pending = line = {
            "format": FORMAT,
            "step": step,
            "rollouts": self.rollouts,
            "accuracy": fmean(one.grade.correct for one in episodes),
            "signal": fmean(group.has_signal for group in groups),
            "mean_length": fmean(sum(len(reply.tokens) for reply in one.replies) for one in episodes),
            "truncated": fmean(one.truncated for one in episodes),
            "groups": [
                [sample.problem.task, sample.problem.level, sum(one.grade.correct for one in own), len(own)]
                for sample, own in groups
            ],
        }
        for one in episodes[:: max(len(episodes) // SAMPLES_PER_BATCH, 1)][:SAMPLES_PER_BATCH]:
            problem = one.sample.problem
            about = {"step": step, "task": problem.task, "level": problem.level, "question": problem.question}
            reply = {"completion": one.replies[-1].text, "extracted": one.grade.answer, "answer": problem.answer}
            verdict = {"correct": one.grade.correct, "truncated": one.truncated}
            self._append(SAMPLES, {**about, **reply, **verdict})
        for warning in self._watcher.warnings(line):
            self.warn(warning)

    def end_batch(self) -> None:
        if self._pending:
            now = time.monotonic()
            spent = {**self._spent, "update": now - self._last - sum(self._spent.values())}
            times = {phase: round(seconds, 4) for phase, seconds in spent.items()}
            self._append(STEPS, {**self._pending, "seconds": round(now - self._started, 2), "time": times})
            self._pending, self._last = None, now
            self._spent.clear()

    def add_evaluation(self, step: int, summary: Mapping[str, Any]) -> None:
        seconds = round(time.monotonic() - self._started, 2)
        self._append(SUMMARY, {"step": step, **summary, "rollouts": self.rollouts, "seconds": seconds})

    def mark_kept(self, step: int | None) -> None:
        """Mark the evaluation of the best model, which a run with `load_best_model_at_end` ends with."""
        lines = [{**line, "kept": line["step"] == step} for line in self.read(SUMMARY)]
        write_lines(self.folder / SUMMARY, lines)

    def _append(self, name: str, line: Mapping[str, Any]) -> None:
        with (self.folder / name).open("a") as file:
            file.write(json.dumps(line) + "\n")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logger.warning(message)
