"""Reading a run's files into the data that the report draws. That data stays small, however long the run is."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import yaml

from rltasks.errors import ConfigError
from rltasks.evaluation.statistics import summarise
from rltasks.evaluation.store import SAMPLES, SETTINGS, STEPS, SUMMARY, final_evaluation, read_lines, read_records
from rltasks.utils.redacting import without_secrets

T = TypeVar("T")
Line = Mapping[str, Any]

MAX_POINTS = 500  # on a curve
MAX_COLUMNS = 120  # of a heat map
MAX_SAMPLES = 3000
MAX_TEXT = 6000  # characters of a question or completion

_CURVES = ("accuracy", "signal", "mean_length", "truncated")
_FIGURES = ("accuracy", "interval", "n", "k", "pass_at", "truncated", "unreadable", "failed")


def read_run(folder: Path) -> dict[str, Any]:
    if not any((folder / name).is_file() for name in (SUMMARY, STEPS, SAMPLES, SETTINGS)):
        raise ConfigError(f"{folder} is not the folder of a run or an evaluation: it has no {SUMMARY} or {STEPS}.")
    try:
        return _finite(_read(folder))
    except (KeyError, TypeError, IndexError) as error:
        raise ConfigError(f"The files in {folder} are not as rltasks writes them: {error!r}.") from error


def _read(folder: Path) -> dict[str, Any]:
    evals = _without_abandoned(read_lines(folder / SUMMARY), "step")
    steps = _without_abandoned(read_lines(folder / STEPS), "rollouts")
    settings = next((path for name in ("recipe.yaml", SETTINGS) if (path := folder / name).exists()), None)
    evaluation = (folder / SETTINGS).exists()
    unfinished = evaluation and not evals
    if unfinished:
        evals = [{"step": 0, **summarise(read_records(folder))}]
    return {
        "evaluation": evaluation,
        "unfinished": unfinished,
        "settings": _settings_text(settings) if settings else "",
        "evals": _evals(_evenly_spaced(evals, MAX_POINTS)),
        "first": _table(evals[0]) if evals else None,
        "last": _table(final_evaluation(evals)) if evals else None,
        "totals": {key: steps[-1].get(key) for key in ("step", "rollouts", "seconds")} if steps else None,
        "curves": _curves(steps),
        "time": _time(steps),
        "heat": _heat(steps),
        **_samples(read_lines(folder / SAMPLES)),
    }


def _settings_text(path: Path) -> str:
    """Return the text of a settings file. Credentials are removed, because reports get shared."""
    text = path.read_text("utf-8")
    try:
        settings = yaml.safe_load(text)
    except yaml.YAMLError:
        return ""
    return text if (safe := without_secrets(settings)) == settings else yaml.safe_dump(safe, sort_keys=False)


def _without_abandoned(lines: Iterable[Line], clock: str) -> list[Line]:
    """Drop the lines that a run abandoned by resuming from an earlier checkpoint. `clock` is a field that counts up."""
    kept: list[Line] = []
    for line in lines:
        while kept and kept[-1][clock] >= line[clock]:
            kept.pop()
        kept.append(line)
    return kept


def _evenly_spaced(items: Sequence[T], most: int) -> Sequence[T]:
    """Return up to `most` items, including the first and the last."""
    return items if len(items) <= most else [items[at * (len(items) - 1) // (most - 1)] for at in range(most)]


def _bins(steps: Sequence[Line], most: int) -> list[Sequence[Line]]:
    """Neighbouring lines, in bins that differ in size by at most one."""
    count = math.ceil(len(steps) / (math.ceil(len(steps) / most) or 1))
    return [steps[at * len(steps) // count : (at + 1) * len(steps) // count] for at in range(count)]


def _evals(evals: Sequence[Line]) -> dict[str, Any]:
    def curve(figures: Sequence[Line]) -> dict[str, list]:
        return {key: [one.get(key) for one in figures] for key in ("accuracy", "interval")}

    tasks = sorted({task for line in evals for task in line["tasks"]})
    return {
        **{key: [line.get(key, 0) for line in evals] for key in ("step", "rollouts")},
        "all": curve(evals),
        "tasks": [[task, curve([line["tasks"].get(task, {}) for line in evals])] for task in tasks],
    }


def _table(line: Line) -> list[dict[str, Any]]:
    """A row overall, for each task, and for each level of a task that has several."""
    rows: list[tuple[str | None, str | None, Line]] = [(None, None, line)]
    for task, figures in line["tasks"].items():
        levels = figures.get("levels", {})
        rows += [(task, None, figures), *((task, level, own) for level, own in levels.items() if len(levels) > 1)]
    return [{"task": task, "level": level, **{key: own.get(key) for key in _FIGURES}} for task, level, own in rows]


def _curves(steps: Sequence[Line]) -> dict[str, list]:
    bins = _bins(steps, MAX_POINTS)
    curves: dict[str, list] = {"step": [lines[-1]["step"] for lines in bins]}
    for key in _CURVES:
        values = ([line[key] for line in lines if line.get(key) is not None] for lines in bins)
        curves[key] = [fmean(some) if some else None for some in values]
    return curves


def _time(steps: Sequence[Line]) -> dict[str, float]:
    seconds: Counter[str] = Counter()
    for line in steps:
        seconds.update(line.get("time", {}))
    return {**seconds, "other": max(steps[-1].get("seconds", 0) - seconds.total(), 0)} if steps else {}


def _heat(steps: Sequence[Line]) -> dict[str, Any]:
    """For each task and level, the bins in which it was drawn: [bin, groups, groups with signal, right, total]."""
    bins = _bins(steps, MAX_COLUMNS)
    rows: dict[tuple[str, int], dict[int, list[int]]] = defaultdict(dict)
    for column, lines in enumerate(bins):
        for line in lines:
            for task, level, right, total in line.get("groups", ()):
                cell = rows[task, level or 0].setdefault(column, [column, 0, 0, 0, 0])
                for at, count in enumerate((1, 0 < right < total, right, total), 1):
                    cell[at] += count
    return {
        "steps": [lines[-1]["step"] for lines in bins],
        "rows": [[task, level, list(cells.values())] for (task, level), cells in sorted(rows.items())],
    }


def _samples(lines: Iterable[Line]) -> dict[str, Any]:
    """Choose a reproducible random subset of the samples, with an equal share for each task and verdict."""
    rng = random.Random(0)
    pools: dict[tuple[str, str], list[tuple[float, int, Line]]] = defaultdict(list)
    count = held = 0
    ceilings: dict[tuple[str, str], float] = {}
    for count, line in enumerate(lines, 1):
        key, priority = (line["task"], _verdict(line)), rng.random()
        if priority < ceilings.get(key, 1):
            pools[key].append((priority, count, line))
            if (held := held + 1) > 2 * MAX_SAMPLES:
                held = _thin(pools, ceilings)
    _thin(pools, ceilings)
    chosen = sorted((place, line) for pool in pools.values() for _, place, line in pool)
    return {"sample_count": count, "samples": [_sample(line) for _, line in chosen]}


def _thin(pools: Mapping[Any, list], ceilings: dict[Any, float]) -> int:
    """Shrink the largest pools until all fit, keeping their lowest random numbers. Return how many samples remain."""
    room = MAX_SAMPLES
    for done, (key, pool) in enumerate(sorted(pools.items(), key=lambda item: len(item[1]))):
        if len(pool) > (share := room // (len(pools) - done)):
            pool.sort()
            ceilings[key] = pool[share][0]
            del pool[share:]
        room -= len(pool)
    return MAX_SAMPLES - room


def _verdict(line: Line) -> str:
    return "failed" if line.get("error") is not None else "right" if line["correct"] else "wrong"


def _sample(line: Line) -> dict[str, Any]:
    turns = [f"{turn['completion']}\n\n[feedback] {turn['feedback']}\n\n" for turn in line.get("earlier", ())]
    texts = {key: line.get(key) for key in ("question", "reasoning", "extracted", "answer", "error")}
    texts["completion"] = "".join([*turns, line["completion"]])
    return {
        **{key: line.get(key) for key in ("step", "task", "level", "truncated")},
        "unreadable": line.get("unreadable", line.get("extracted") is None),
        "verdict": _verdict(line),
        **{key: _clip(str(text)) for key, text in texts.items() if text is not None},
    }


def _clip(text: str) -> str:
    """Shorten a long text by removing its middle, since the answer is at the end."""
    if (over := len(text) - MAX_TEXT) <= 0:
        return text
    return f"{text[: MAX_TEXT // 2]}\n[… {over:,} characters left out …]\n{text[-MAX_TEXT // 2 :]}"


def _finite(value: Any) -> Any:
    """Round every float, and replace NaN and infinity, which JSON lacks, with None."""
    if isinstance(value, float):
        return round(value, 5) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return [_finite(item) for item in value] if isinstance(value, list) else value
