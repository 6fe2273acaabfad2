"""A cache that sessions share, since every rollout of a group resets to the same problem at the same moment."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

from rltasks.utils.waiting import about_to_wait

T = TypeVar("T")


class SharedCache(Generic[T]):
    """Keeps the latest values, up to a total weight. Threads that want one value at once share its making."""

    def __init__(self, capacity: int, weigh: Callable[[T], int]) -> None:
        self._room, self._weigh = capacity, weigh
        self._lock = threading.Lock()
        self._making: dict[Hashable, Future[T]] = {}
        self._kept: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        about_to_wait()
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key][0]
            own: Future[T] = Future()
            future = self._making.setdefault(key, own)
        if future is own:
            try:
                self._keep(key, value := make())
                own.set_result(value)
            except BaseException as error:
                own.set_exception(error)
            del self._making[key]
        return future.result()

    def _keep(self, key: Hashable, value: T) -> None:
        weight = self._weigh(value)
        with self._lock:
            self._kept[key] = (value, weight)
            self._room -= weight
            while self._room < 0:
                self._room += self._kept.popitem(last=False)[1][1]
