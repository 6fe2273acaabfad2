"""An evaluation's folder. Each reply is saved as it arrives, so the process can be stopped at any time.

evaluation.json  the settings, which a resumed evaluation must repeat
replies.jsonl    each reply as it arrives, before it is graded; removed once every sample is done
samples.jsonl    each graded sample
evals.jsonl      the summary
"""

import json
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import filelock

from rltasks.chat.transcript import Reply
from rltasks.errors import ConfigError
from rltasks.evaluation.records import FORMAT, Attempt, Record
from rltasks.utils.files import replacing

logger = logging.getLogger(__name__)

SETTINGS, REPLIES, SAMPLES, SUMMARY = "evaluation.json", "replies.jsonl", "samples.jsonl", "evals.jsonl"
STEPS = "steps.jsonl"  # a training run has this, beside samples and summaries of its own


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The objects of a JSONL file, if it exists. A last line that is still being written, or was cut, is left out."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                fields = json.loads(line)
                version = fields.pop("format", FORMAT)
            except (ValueError, AttributeError, TypeError):
                if line.endswith(b"\n"):
                    raise ConfigError(f"Line {number:,} of {path} is not a JSON object. Fix or delete it.") from None
                return
            if version != FORMAT:
                raise ConfigError(f"{path} has format {version}, from a newer rltasks. Upgrade to read it.")
            yield fields


def final_evaluation(lines: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    """Return the `evals.jsonl` line of a run's saved model: the best with `load_best_model_at_end`, else the last."""
    return next((line for line in lines if line.get("kept")), lines[-1])


def read_records(folder: Path) -> list[Record]:
    try:
        return [Record(**fields) for fields in read_lines(folder / SAMPLES)]
    except TypeError as error:
        raise ConfigError(f"{folder / SAMPLES} does not hold an evaluation's samples: {error}.") from None


def read_settings(folder: Path) -> dict[str, Any]:
    if (settings := next(read_lines(folder / SETTINGS), None)) is None:
        raise ConfigError(f"{folder} holds no {SETTINGS}. Give a folder that `rltasks eval` wrote.")
    return settings


def write_lines(path: Path, lines: Iterable[Mapping[str, Any]]) -> None:
    """Replace a JSONL file atomically."""
    with replacing(path) as draft, draft.open("w") as file:
        file.writelines(json.dumps({"format": FORMAT, **line}) + "\n" for line in lines)


class Store:
    """Locks an evaluation's folder and loads what it holds. Failed samples are dropped, so that they are retried."""

    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self.folder, self.settings = folder, json.loads(json.dumps(settings))
        self._writing = threading.Lock()

    def __enter__(self) -> "Store":
        with ExitStack() as stack:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(self.folder / ".lock", blocking=False))
            except filelock.Timeout:
                raise ConfigError(f"Another evaluation is writing to {self.folder}.") from None
            except OSError as error:
                raise ConfigError(f"Can't write to {self.folder}: {error.strerror}.") from None
            taken = [name for name in (SAMPLES, SUMMARY, REPLIES) if (self.folder / name).exists()]
            if taken and not (self.folder / SETTINGS).exists():
                raise ConfigError(f"{self.folder} already has a {taken[0]} from something else. Choose another output.")
            self.records = [record for record in read_records(self.folder) if record.error is None]
            journal = list(read_lines(self.folder / REPLIES))
            if self.records or journal:
                self._check_settings()
            else:  # nothing was generated yet, as after a mistyped model name, so the settings may change
                write_lines(self.folder / SETTINGS, [self.settings])
            self.replies = {tuple(line["key"]): Reply(*line["reply"]) for line in journal}
            write_lines(self.folder / SAMPLES, map(Record.line, self.records))
            write_lines(self.folder / REPLIES, journal)
            (self.folder / SUMMARY).unlink(missing_ok=True)
            self._samples, self._journal = (
                stack.enter_context((self.folder / name).open("a", buffering=1)) for name in (SAMPLES, REPLIES)
            )
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing:
            self._close()

    def keep(self, attempt: Attempt, reply: Reply) -> None:
        if reply.error is None:
            self._append(self._journal, {"format": FORMAT, "key": attempt.next_turn, "reply": reply})

    def add(self, record: Record) -> None:
        self._append(self._samples, record.line())

    def finish(self, summary: Mapping[str, Any]) -> None:
        write_lines(self.folder / SUMMARY, [{"step": 0, **summary}])
        if not summary["failed"]:
            (self.folder / REPLIES).unlink()

    def _append(self, file: TextIO, line: Mapping[str, Any]) -> None:
        with self._writing:
            if not file.closed:
                file.write(json.dumps(line) + "\n")

    def _check_settings(self) -> None:
        stored = read_settings(self.folder)
        changes = {key: (stored.get(key), new) for key, new in self.settings.items() if stored.get(key) != new}
        moved = changes.pop("base_url", None)
        if changes:
            listed = "; ".join(f"`{key}` was {old!r:.80}, and is {new!r:.80}" for key, (old, new) in changes.items())
            raise ConfigError(f"{self.folder} holds a different evaluation: {listed}. Choose another output.")
        if moved:
            logger.warning(f"The samples in {self.folder} came from {moved[0]}, which is taken for the same model.")
