"""Writing a file so that no reader, and no crash, ever finds half of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` if the block ends without an error."""
    draft = path.with_suffix(".part")
    yield draft
    draft.replace(path)
