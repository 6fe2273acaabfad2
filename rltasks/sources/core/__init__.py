"""reasoning-core's tasks, generated on demand or read from its published rows.

Only worker processes import its generators, which are slow to load and change global state.
"""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rltasks import workers
from rltasks.errors import ConfigError, MissingExtra, TaskError, call_with, check_names, require
from rltasks.sources.core.tasks import QUICK_JUDGES, SLOW_JUDGES, CoreScorer, CoreTask
from rltasks.task import Task

ROWS = "formal-reasoning-env"
ROWS_ID = f"reasoning-core/{ROWS}"

ALL_TASKS = sorted([*QUICK_JUDGES, *SLOW_JUDGES])
_NEED_PYGGP = ("game_best_move", "game_forced_win")
_NEED_SET_MM = ("metamath_core_select", "metamath_entailment")
_SET_MM_URL = "https://raw.githubusercontent.com/metamath/set.mm/develop/set.mm"


def names() -> list[str]:
    """The tasks that generate with nothing but the extra installed."""
    return [name for name in ALL_TASKS if name not in _NEED_PYGGP + _NEED_SET_MM]


def load(name: str, ladder: bool, **options: Any) -> Task:
    name = load_scorer(name).task
    if name == ROWS:
        from rltasks.sources.core.rows import load_rows

        return call_with(load_rows, options, f"option of core:{ROWS}", ROWS_ID)
    return call_with(_load_generated, options, f"option of core:{name}", name, ladder)


def load_scorer(name: str) -> CoreScorer:
    require("reasoning_core", "core")
    name = ROWS if name == ROWS_ID else name
    check_names("reasoning-core task", [name], [*ALL_TASKS, ROWS])
    return CoreScorer(name)


def _load_generated(name: str, ladder: bool, *, config: Mapping[str, Any] | None = None) -> CoreTask:
    _check_needs(name)
    task = CoreTask(name, config or {}, ladder)
    if config:
        (result,) = workers.run([workers.Job(workers.Handle(task), CoreTask.check_config, (), task.generate_timeout)])
        if isinstance(result, workers.Failure):
            raise ConfigError(result.reason) if result.fatal else TaskError(f"Could not load {name}: {result.reason}")
    return task


def _check_needs(name: str) -> None:
    if name in _NEED_PYGGP and find_spec("pyggp") is None:
        raise MissingExtra(f"core:{name} needs the `pyggp` package. Install it from its Git repository.")
    if name in _NEED_SET_MM:
        from appdirs import user_data_dir

        path = Path(user_data_dir("reasoning_core")) / "metamath" / "set.mm"
        if not path.is_file() or path.stat().st_size < 1_000_000:  # upstream would download it again
            raise ConfigError(f"core:{name} needs Metamath's whole set.mm. Download {_SET_MM_URL} to {path}.")
