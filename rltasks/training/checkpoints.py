"""Finding the checkpoint to resume from."""

import json
import re
from pathlib import Path
from typing import Any

from rltasks.errors import ConfigError

_STATE = "trainer_state.json"  # the last of a checkpoint's files to be written


def checkpoint_folder(args: Any, state: Any) -> Path:
    return Path(args.output_dir, f"checkpoint-{state.global_step}")


def step_of(checkpoint: str | Path) -> int | None:
    """Return how many steps a checkpoint has trained, or None if it is not complete."""
    try:
        return json.loads(Path(checkpoint, _STATE).read_bytes())["global_step"]
    except (OSError, ValueError):
        return None


def complete_checkpoints(folder: str | Path) -> list[Path]:
    """Return a run's complete checkpoints, the latest first."""
    found = [path for path in Path(folder).glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)]
    complete = [path for path in found if step_of(path) is not None]
    return sorted(complete, key=lambda path: -int(path.name.partition("-")[2]))


def is_path(resume: str | Path | bool | None) -> bool:
    """Whether `resume_from_checkpoint` is a path. TRL's argument parser gives true and false as text."""
    return isinstance(resume, str | Path) and str(resume).lower() not in ("", "true", "false")


def is_resuming(resume: str | Path | bool | None) -> bool:
    return bool(resume) and str(resume).lower() != "false"


def find_checkpoint(resume: str | Path | bool | None, folder: str | Path) -> str | None:
    """Return the checkpoint that `resume_from_checkpoint` means. A run that has saved nothing yet starts again."""
    if is_path(resume):
        if step_of(path := Path(str(resume)).expanduser()) is None:
            raise ConfigError(f"Can't resume from {resume}: it is not a complete checkpoint, as it has no {_STATE}.")
        return str(path)
    if not is_resuming(resume):
        return None
    if saved := complete_checkpoints(folder):
        return str(saved[0])
    if any(Path(folder).glob("*.safetensors")):
        raise ConfigError(f"{folder} holds a finished model and no checkpoint to resume from.")
    return None


def check_not_superseded(checkpoint: str, trained: int, max_steps: int) -> None:
    """Refuse to train a finished run's last steps again, which would happen if it kept only its best checkpoint."""
    folder = Path(checkpoint).parent
    if 0 < max_steps <= trained and (step_of(checkpoint) or 0) < trained and any(folder.glob("*.safetensors")):
        raise ConfigError(
            f"{folder} holds a finished model, and no checkpoint of its last step. To train again from {checkpoint}, "
            "give that as `resume_from_checkpoint`."
        )
