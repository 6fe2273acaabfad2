"""`hf:`: a dataset on the Hugging Face Hub, or a local file or folder.

`parts` finds the raw rows, `columns` tells what their cells hold, `schema` turns each row into a problem, `rows` stores
them and `scorer` scores them. Another source of stored rows needs only `find_parts` and `RowTask`, with a converter
and a scorer of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rltasks.errors import ConfigError, check_names, check_number
from rltasks.sources.hf.columns import Columns
from rltasks.sources.hf.golds import GROUND_TRUTHS
from rltasks.sources.hf.parts import find_parts, preset_of
from rltasks.sources.hf.references import References
from rltasks.sources.hf.rows import RowTask
from rltasks.sources.hf.schema import Schema
from rltasks.sources.hf.scorer import DEFAULT_TOLERANCE, SCORINGS, RowScorer, ScoringFunction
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
    scoring: str | ScoringFunction | None = None,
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
    columns = Columns(
        _columns("question_column", question_column),
        answer_column,
        level_column or ("level" if level_order else None),
        None if choices is None else _columns("choices", choices),
        _columns("ignore_columns", ignore_columns),
        "custom" if callable(method) else method,
    )
    extract = _name_or_function("ground_truth", ground_truth or "auto", tuple(GROUND_TRUTHS))
    references = References(extract, decimal_mark)
    schema = Schema(columns, level_order, references, DEFAULT_TOLERANCE if tolerance is None else tolerance)
    parts = find_parts(
        name, subset=subset, split=split, test_split=test_split, revision=revision, use=use, is_header=columns.is_header
    )
    parts = [replace(part, rows=schema.read(watch_unused(part.rows, columns, part.label))) for part in parts]
    scorer = RowScorer(method if callable(method) else None)
    return RowTask(
        f"hf:{name}", parts, schema.problem, scorer, level_of=schema.level, size=size, shuffle_seed=shuffle_seed
    )


def load_scorer(name: str) -> Task:
    scorer = RowScorer()
    scorer.name = f"hf:{name}"
    return scorer


def _columns(option: str, value: Any) -> list[str]:
    if not isinstance(value, str | list | tuple | None):
        raise ConfigError(f"`{option}` must be a column or a list of columns, not {value!r}.")
    return [value] if isinstance(value, str) else list(map(str, value or ()))


def _name_or_function(option: str, value: Any, names: Sequence[str]) -> Any:
    if isinstance(value, str) and ":" in value and not callable(value := import_object(value)):
        raise ConfigError(f"`{option}` must name a function, not {value!r:.80}.")
    if not callable(value):
        check_names(option, [value], names)
    return value
