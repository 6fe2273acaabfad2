"""`hf:`: a dataset on the Hugging Face Hub, or a local file or folder. docs/datasets.md describes the options.

`parts` finds the rows, `columns` finds what each column holds, and `converter` turns each row into a problem. `rows`
serves the problems as a task, from an Arrow file that `store` writes and `cache` keeps. `scorer` scores the answers.
Another source of stored rows can use `find_parts` and `RowTask` with its own converter and scorer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from rltasks.errors import ConfigError, check_names, check_number
from rltasks.sources.hf.cache import cache_key
from rltasks.sources.hf.columns import ColumnFinder
from rltasks.sources.hf.converter import RowConverter
from rltasks.sources.hf.ground_truth import GROUND_TRUTHS
from rltasks.sources.hf.own_scorer import needs_reference, own_scorer
from rltasks.sources.hf.parts import DatasetPart, find_parts
from rltasks.sources.hf.presets import preset_of
from rltasks.sources.hf.references import ReferenceReader
from rltasks.sources.hf.rows import RowTask
from rltasks.sources.hf.scorer import DEFAULT_TOLERANCE, SCORINGS, RowScorer
from rltasks.sources.hf.unused import watch_unused
from rltasks.task import Task
from rltasks.utils.imports import import_object


def load(
    name: str,
    ladder: bool,
    *,
    subset: str | Sequence[str] | None = None,
    split: str | None = None,
    test_split: str | None = None,
    use: str | None = None,
    revision: str | None = None,
    question_column: str | Sequence[str] | None = None,
    answer_column: str | None = None,
    ignore_columns: str | Sequence[str] | None = None,
    level_column: str | None = None,
    level_order: Sequence[Any] | None = None,
    choices: str | Sequence[str] | None = None,
    ground_truth: str | Callable[[Any], Any] | None = None,
    scoring: str | Callable[..., Any] | Task | None = None,
    tolerance: float | None = None,
    decimal_mark: str | None = None,
    size: int | None = None,
    shuffle_seed: int | None = None,
) -> RowTask:
    preset = preset_of(name)
    if answer_column is None:
        answer_column, ground_truth = preset.answer_column, ground_truth or preset.ground_truth
    if tolerance is not None:
        check_number("tolerance", tolerance)
        if (scoring := scoring or "numeric_tolerance") != "numeric_tolerance":
            raise ConfigError("`tolerance` needs `scoring: numeric_tolerance`.")
    if decimal_mark is not None:
        check_names("decimal_mark", [decimal_mark], (".", ","))
    if not isinstance(level_order, list | tuple | None):
        raise ConfigError(f"`level_order` must list the levels, easiest first, not {level_order!r}.")
    method = None if scoring is None else _name_or_function("scoring", scoring, SCORINGS)
    own = None if isinstance(method, str | None) else own_scorer(method)
    columns = ColumnFinder(
        _columns("question_column", question_column),
        answer_column,
        level_column or ("level" if level_order else None),
        None if choices is None else _columns("choices", choices),
        _columns("ignore_columns", ignore_columns),
        "custom" if own else method,
        needs_answer=own is None or needs_reference(own),
    )
    extract = _name_or_function("ground_truth", ground_truth or "auto", tuple(GROUND_TRUTHS))
    order = [str(level).lower() for level in level_order or ()]
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    converter = RowConverter(columns, order, ReferenceReader(extract, decimal_mark), tolerance)
    selection = (subset, split, test_split, revision, use)
    find = lru_cache(lambda: find_parts(name, *selection, columns.is_header))

    def parts() -> Iterator[DatasetPart]:
        for part in find():
            yield replace(part, rows=converter.note_preambles(watch_unused(part.rows, columns, part.label)))

    def key() -> str | None:
        if callable(extract):  # there is no telling what a user's function depends on
            return None
        if (path := Path(name).expanduser().absolute()).is_file():  # finding its parts may mean reading all of it
            return cache_key([path], (name, path, selection, converter))
        files = [file for part in find() for file in part.files]
        sources = [(part.label, part.split, len(part.files)) for part in find()]
        return cache_key(files, (sources, converter)) if all(part.files for part in find()) else None

    scorer = RowScorer(own)
    return RowTask(
        f"hf:{name}", parts(), converter.problem, scorer,
        level_of=converter.level, size=size, shuffle_seed=shuffle_seed, cache_key=key,
    )  # fmt: skip


def load_scorer(name: str) -> Task:
    scorer = RowScorer()
    scorer.name = f"hf:{name}"
    return scorer


def _columns(option: str, value: Any) -> list[str]:
    if not isinstance(value, str | list | tuple | None):
        raise ConfigError(f"`{option}` must be a column or a list of columns, not {value!r}.")
    return [value] if isinstance(value, str) else list(map(str, value or ()))


def _is_code(value: Any) -> bool:
    return callable(value) or isinstance(value, Task)


def _name_or_function(option: str, value: Any, names: Sequence[str]) -> Any:
    if isinstance(value, str) and ":" in value and not _is_code(value := import_object(value)):
        raise ConfigError(f"`{option}` must name a function, not {value!r:.80}.")
    if not _is_code(value):
        check_names(option, [value], names)
    return value
