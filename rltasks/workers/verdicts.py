"""Lets the ranks of a run agree on a verdict, such as whether to skip a problem that timed out on only some of them.

Ranks often build their datasets before their process group exists, so verdicts are files in a shared folder. Each rank
holds a shared lock on it until it exits. If the lock is free, the run is over, and its verdicts are deleted.
"""

import atexit
import fcntl
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from rltasks.task import stable_hash


class Verdicts:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        self._clear_if_alone()
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        atexit.register(self._clear_if_alone)

    def agree(self, subject: str, verdict: str) -> str:
        """Propose a verdict, and return the first one that any rank proposed."""
        path = self.folder / f"{subject}.verdict"
        with suppress(FileExistsError):
            path.symlink_to(verdict)  # atomic, on NFS too
        return os.readlink(path)

    def _clear_if_alone(self) -> None:
        with suppress(BlockingIOError):
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for path in self.folder.glob("*.verdict"):
                path.unlink()


def run_verdicts() -> Verdicts:
    """Return the verdicts of the run that this process belongs to."""
    home = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
    run = stable_hash(os.environ.get("MASTER_ADDR"), os.environ.get("MASTER_PORT"))
    return _opened(home / "rltasks" / "stalls" / f"{run:x}")


_opened = cache(Verdicts)
