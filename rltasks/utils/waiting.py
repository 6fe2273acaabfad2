"""Letting an event loop try a call that usually returns at once, and give up where it would have to wait."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_allowed = ContextVar("allowed", default=True)


class _WouldWait(BaseException):
    pass


def about_to_wait() -> None:
    """Call this before waiting for a worker or another thread, and before changing any state."""
    if not _allowed.get():
        raise _WouldWait


@contextmanager
def unless_it_waits() -> Iterator[None]:
    """Leave the block as soon as it is about to wait."""
    token = _allowed.set(False)
    try:
        yield
    except _WouldWait:
        pass
    finally:
        _allowed.reset(token)
