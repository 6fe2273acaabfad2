"""Where sessions do the work that waits on a worker process."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rltasks import workers

T = TypeVar("T")

SLOW = 0.2  # seconds


class Scheduler:
    """Runs one job per core at a time, since a burst of more would only start workers that compete for those cores.

    A job that turns out to be slow gives up its place and runs on, so that it holds up no one.
    """

    def __init__(self, max_sessions: int) -> None:
        self.count = max(1, workers.worker_count())
        self.threads = ThreadPoolExecutor(max(max_sessions, self.count))
        self._free = asyncio.Semaphore(self.count)

    async def run(self, work: Callable[[], T]) -> T:
        async with self._free:
            job = asyncio.get_running_loop().run_in_executor(self.threads, work)
            await asyncio.wait([job], timeout=SLOW)
        return await job
