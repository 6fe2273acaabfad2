"""reasoning-core's published rows, in which each row names the task that made it."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from reasoning_core import match_task_name

from rltasks.errors import ConfigError
from rltasks.sources.core.tasks import CoreScorer, data_of
from rltasks.sources.hf.parts import find_parts
from rltasks.sources.hf.rows import Row, RowTask, Unusable
from rltasks.task import Problem

logger = logging.getLogger(__name__)

MAX_LEVEL = 99


def load_rows(
    hub_id: str,
    *,
    path: str | Path | None = None,
    split: str | None = None,
    test_split: str | None = None,
    use: str | None = None,
    revision: str | None = None,
    size: int | None = None,
    shuffle_seed: int | None = None,
) -> RowTask:
    """`path` is a local copy of the dataset, as a file or a folder."""
    scorer = CoreScorer(hub_id.partition("/")[2])
    if path is not None and not Path(str(path)).expanduser().exists():
        raise ConfigError(f"The `path` of {scorer.name} is {path}, but there is no such file or folder.")
    lacking: Counter[str] = Counter()
    parts = find_parts(str(path or hub_id), split=split, test_split=test_split, use=use, revision=revision)
    parts = [replace(part, rows=_scorable(part.label, part.rows, lacking)) for part in parts]
    task = RowTask(scorer.name, parts, _problem, scorer, size=size, shuffle_seed=shuffle_seed)
    if lacking:
        task.dropped["no_scorer"] = lacking.total()
        logger.warning(f"{task.name}: skipped {lacking.total():,} rows whose task {_lacks(lacking)}")
    return task


def _lacks(tasks: Iterable[str]) -> str:
    return f"the installed reasoning-core lacks: {', '.join(sorted(tasks)[:20])}."


@cache
def _installed(name: str) -> str | None:
    try:
        return match_task_name(name, include_dev=True)
    except ValueError:
        return None


def _scorable(label: str, rows: Iterable[Row], lacking: Counter[str]) -> Iterator[Row]:
    """The rows whose task is installed, however few they are, with their metadata decoded."""
    kept, skipped = 0, set()
    for raw in rows:
        row = {key.strip().lower(): cell for key, cell in raw.items()}
        metadata = _decoded(row.get("metadata"))
        name = (metadata or {}).get("_task") or row.get("task")
        if name and _installed(str(name)) is None:
            lacking[str(name)] += 1
            skipped.add(str(name))
        else:
            kept += 1
            yield {**row, "task": name and _installed(str(name)), "metadata": metadata}
    if skipped and not kept:
        raise ConfigError(f"Every row of {label} is of a task that {_lacks(skipped)}")


def _decoded(metadata: Any) -> dict[str, Any] | None:
    try:
        metadata = json.loads(metadata) if isinstance(metadata, str) else metadata
    except (ValueError, RecursionError):
        return None
    if not isinstance(metadata, Mapping):
        return None
    return {key: value for key, value in metadata.items() if value is not None}  # Arrow pads mappings with nulls


def _problem(row: Row) -> Problem:
    for column in ("prompt", "answer", "task", "metadata"):
        if row.get(column) is None or not str(row[column]).strip():
            raise Unusable(f"no_{column}", f"its `{column}` is missing or unreadable.")
    level = str(row["metadata"].get("_level", 0) if row.get("level") in (None, "") else row["level"]).strip()
    if not (level.isdecimal() and len(level) < 9 and int(level) <= MAX_LEVEL):
        raise Unusable("no_level", f"its level must be a whole number up to {MAX_LEVEL}, not {level!r:.40}.")
    return Problem(str(row["prompt"]), str(row["answer"]), data_of(row["task"], row["metadata"]), level=int(level))
