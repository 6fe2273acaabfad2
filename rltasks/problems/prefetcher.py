"""Making problems in the background, before they are asked for."""

import os
import threading
from collections.abc import Callable, Container, Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from rltasks.utils.waiting import about_to_wait
from rltasks.workers import worker_count

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

BATCH_SIZE = 128


class Prefetcher(Generic[K, V]):
    """Calls `make` ahead of time. It must be a pure function of each key, so prefetching changes no result."""

    def __init__(self, make: Callable[[Sequence[K]], list[V]]) -> None:
        self._make = make
        self._batches: dict[K, tuple[Future[dict[K, V]], list[K]]] = {}

    def start(self, keys: Sequence[K]) -> None:
        """Queue the keys that aren't queued yet."""
        if not worker_count():  # tasks are being debugged, and a debugger needs the main thread
            return
        fresh = [key for key in keys if key not in self._batches]
        for start in range(0, len(fresh), BATCH_SIZE):
            self._queue(fresh[start : start + BATCH_SIZE])

    def take(self, keys: Sequence[K]) -> list[V]:
        """Return the value of each key, and make those that weren't prefetched."""
        values = {}
        for key in filter(self._batches.__contains__, keys):
            if not self._batches[key][0].done():
                about_to_wait()
            future, batch = self._batches.pop(key)
            if future.cancel():  # it was still waiting its turn, perhaps behind a slow batch of another caller
                self._batches |= dict.fromkeys(self._batches.keys() & batch, (future := Future(), batch))
                self._run(future, batch)
            with suppress(Exception):  # another key may be the cause, so a failed batch's keys are made again below
                values[key] = future.result()[key]
        if missing := [key for key in keys if key not in values]:
            values.update(zip(missing, self._make(missing), strict=True))
        return [values[key] for key in keys]

    def discard(self, keep: Container[K] = ()) -> None:
        """Forget every key that isn't in `keep`, and cancel the batches that no one needs any more."""
        before = {future for future, _ in self._batches.values()}
        self._batches = {key: queued for key, queued in self._batches.items() if key in keep}
        for future in before - {future for future, _ in self._batches.values()}:
            future.cancel()

    def _queue(self, batch: list[K]) -> None:
        future: Future[dict[K, V]] = Future()
        self._batches |= dict.fromkeys(batch, (future, batch))
        _background(os.getpid()).put((self._run, future, batch))

    def _run(self, future: Future[dict[K, V]], batch: list[K]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(dict(zip(batch, self._make(batch), strict=True)))
            except BaseException as error:
                future.set_exception(error)


@cache
def _background(process: int) -> SimpleQueue[Any]:
    """The queue of the one thread that prefetches in a process. A program may exit while that thread is busy."""
    queue: SimpleQueue[Any] = SimpleQueue()

    def serve() -> None:
        while True:
            function, *arguments = queue.get()
            function(*arguments)

    threading.Thread(target=serve, daemon=True, name="rltasks-prefetch").start()
    return queue
