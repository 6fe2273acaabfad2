"""Keeping a dataset's checked problems on disk, so that a large dataset opens quickly the second time.

A cache file is named `<key>-<checksum>.arrow`. The key covers everything that the problems depend on, and the checksum
reveals a damaged file. Files appear by an atomic rename and are never edited, so processes need no lock.
"""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from xxhash import xxh3_128, xxh3_128_hexdigest

from rltasks.sources.hf.store import ProblemStore

logger = logging.getLogger(__name__)

MIN_BYTES = 2**20  # a smaller dataset opens quickly without a cache

# This is read on import, so that it describes the code that is running even if rltasks is upgraded meanwhile.
_CODE = xxh3_128_hexdigest(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[2].rglob("*.py")))))


def cache_folder() -> Path:
    """A folder inside the cache of `datasets`, found by that library's rules because importing it is slow."""
    home = os.getenv("HF_HOME") or Path(os.getenv("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    return Path(os.path.expanduser(os.getenv("HF_DATASETS_CACHE") or Path(home, "datasets")), "rltasks")


def cache_key(files: Sequence[Path], options: object) -> str | None:
    """A hash of the files' contents, the options' `repr` and the code. It is None if the data shouldn't be cached."""
    with suppress(OSError):  # reading the rows reports an unreadable file
        if sum(path.stat().st_size for path in files) >= MIN_BYTES:
            return xxh3_128_hexdigest(repr((list(map(_checksum, files)), options, _CODE, sys.version)).encode())
    return None


def open_store(write: Callable[[IO[bytes]], None], get_key: Callable[[], str | None]) -> ProblemStore:
    """Open the cached problems. If there are none, have `write` put them in a temporary file, and cache a copy."""
    if key := get_key():
        with suppress(OSError):
            for path in cache_folder().glob(f"{key}-*.arrow"):
                if path.stem == f"{key}-{_checksum(path)}":
                    with path.open("rb") as cached:
                        return ProblemStore(cached)
                path.unlink()
    with tempfile.TemporaryFile() as file:
        write(file)
        if key and key == get_key():  # the key differs if the data changed while it was read
            _save(file, key)
        return ProblemStore(file)


def _save(file: IO[bytes], key: str) -> None:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            file.seek(0)
            with (draft := Path(scratch, "draft")).open("wb") as copy:
                shutil.copyfileobj(file, copy)
            if not (path := folder / f"{key}-{_checksum(draft)}.arrow").exists():  # another rank may be reading it
                draft.replace(path)
    except OSError as error:
        logger.warning(f"Can't cache the dataset in {folder}: {error}. Set HF_DATASETS_CACHE to a writable folder.")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()  # type: ignore[arg-type]
