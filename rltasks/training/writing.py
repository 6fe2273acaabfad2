"""Keeping credentials out of what a trainer writes, and giving a clear error when the disk is full."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from rltasks.errors import DiskFull
from rltasks.training.checkpoints import complete_checkpoints
from rltasks.utils.redacting import without_secrets

# torch reports a failed write only by its archive's position, and safetensors only in its message.
_NO_SPACE = re.compile(r"unexpected pos|file write failed|No space left|Disk quota exceeded|File too large")


class _Unsaved(str):
    """Text that is None once it has been pickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def __deepcopy__(self, memo: Any) -> "_Unsaved":
        return self


def without_credentials(args: Any) -> Any:
    """Return a config that is safe to write to `training_args.bin` and to logs, and can still push to the Hub."""
    values = {field.name: getattr(args, field.name) for field in fields(args)}
    plain = {name: value for name, value in values.items() if isinstance(value, str | dict | list)}
    kept = without_secrets(plain)
    if kept == plain:
        return args
    args = copy.copy(args)
    for name, value in plain.items():
        if name not in kept:
            setattr(args, name, _Unsaved(value))
        elif kept[name] != value:
            setattr(args, name, kept[name])
    return args


@contextmanager
def explain_full_disk(folder: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, DiskFull) or not any(_NO_SPACE.search(str(one)) for one in (error, error.__context__)):
            raise
        saved = complete_checkpoints(folder)
        then = f"resume from {saved[0]}" if saved else "start again: the run has no complete checkpoint"
        raise DiskFull(
            f"Can't write to {folder}: the disk is full, or a quota is used up. Free some space or lower "
            f"`save_total_limit`, and {then}."
        ) from error
