"""A run's folder: choosing it, keeping other runs out of it, and its record of the recipe."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import filelock
import yaml

from rltasks.errors import ConfigError
from rltasks.recipe import Recipe
from rltasks.training.checkpoints import is_path, is_resuming
from rltasks.training.runlog import FILES
from rltasks.utils.redacting import without_secrets

LOCK = "_lock"  # `push_to_hub` leaves out names that start with an underscore
_SIGNS_OF_A_RUN = (*FILES, "checkpoint-*", "*.safetensors", "config.json")


class FolderInUse(ConfigError):
    """Another process is training in the folder."""


def claim(folder: Path, until: ExitStack) -> None:
    """Keep other runs out of a folder until the stack closes, or this process ends. A thread may claim it again."""
    lock = filelock.FileLock((folder / LOCK).resolve(), blocking=False, is_singleton=True)
    made = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        until.enter_context(lock)
    except filelock.Timeout:
        raise FolderInUse(
            f"Another run is training in {folder}. Wait for it, or choose another `output_dir`."
        ) from None
    except OSError as error:
        raise ConfigError(f"Can't write to {folder}: {error.strerror}.") from None
    if made:
        until.callback(_remove_if_unused, folder)


def _remove_if_unused(folder: Path) -> None:
    with suppress(OSError):
        if [path.name for path in folder.iterdir()] == [LOCK]:
            (folder / LOCK).unlink()
            folder.rmdir()


def holds_run(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _SIGNS_OF_A_RUN)


def check_free(folder: Path, resume: Any, taken: bool) -> None:
    """Refuse to write over a run, unless it is the one being resumed."""
    if taken and not is_resuming(resume):
        raise ConfigError(
            f"{folder} already holds a run. Set `resume_from_checkpoint` to true, or choose another `output_dir`."
        )
    if taken and is_path(resume) and folder.resolve() not in _homes(resume):
        raise ConfigError(f"{folder} already holds a run, and {resume} is not from it. Choose another `output_dir`.")


def _homes(checkpoint: Any) -> tuple[Path, Path]:
    path = Path(checkpoint).expanduser()
    return path.parent.resolve(), path.resolve().parent


def choose(name: str, given: str | None, resume: Any, until: ExitStack) -> Path:
    """Claim `given`, or else the folder of the run to resume, or the first free one of runs/NAME, runs/NAME-2..."""
    folders = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
    if given:
        folder = Path(given).expanduser()
    elif is_path(resume) and any((_homes(resume)[0] / file).exists() for file in FILES):
        folder = Path(resume).expanduser().parent
    elif is_resuming(resume) and not is_path(resume):
        folder = [Path("runs", name), *filter(holds_run, takewhile(Path.exists, folders))][-1]
    else:
        for folder in folders:
            with suppress(FolderInUse), ExitStack() as attempt:
                if not holds_run(folder):
                    claim(folder, attempt)
                if not holds_run(folder):  # now that no other run can start there
                    until.push(attempt.pop_all())
                    return folder
    claim(folder, until)
    check_free(folder, resume, holds_run(folder))
    return folder


def _recipe_file(folder: Path, number: int) -> Path:
    return folder / ("recipe.yaml" if number == 1 else f"recipe-{number}.yaml")


def recipe_files(folder: Path) -> list[Path]:
    """Return the recipes that a run has trained under, in order."""
    return list(takewhile(Path.exists, (_recipe_file(folder, number) for number in count(1))))


def keep_recipe(folder: Path, keys: Mapping[str, Any]) -> None:
    """Write the recipe as it runs, overrides included, unless it equals the run's latest recipe."""

    def as_kept(keys: Any) -> Any:
        return without_secrets({key: value for key, value in keys.items() if key != "resume_from_checkpoint"})

    earlier = recipe_files(folder)
    if not earlier or as_kept(Recipe.read(earlier[-1]).keys) != as_kept(keys):
        _recipe_file(folder, len(earlier) + 1).write_text(yaml.safe_dump(as_kept(keys), sort_keys=False))
