"""Running `async` jobs, such as a judge's calls, together on one event loop in the calling process."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any

from rltasks.errors import Error
from rltasks.task import Task
from rltasks.workers.child import Failure
from rltasks.workers.inline import prepare_once

_starting = threading.Lock()


def run_together(jobs: Sequence[tuple[Task, Callable[..., Awaitable[Any]], tuple[Any, ...]]]) -> list[Any]:
    """Return the result of each `function(task, *args)`. A task's `concurrency` holds across all callers."""

    async def run_one(task: Task, function: Callable[..., Awaitable[Any]], args: tuple[Any, ...]) -> Any:
        prepare_once(task)  # on the loop, since some clients can only be made there
        async with vars(task).setdefault("_rltasks_slots", asyncio.Semaphore(task.concurrency)):
            try:
                return await function(task, *args)
            except Error as error:
                return Failure(str(error), fatal=True)

    async def run_all() -> list[Any]:
        return await asyncio.gather(*(run_one(*job) for job in jobs))

    with _starting:  # or two threads could each start a loop
        loop = _loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(run_all(), loop)
    try:
        return future.result()
    finally:
        future.cancel()  # after an interrupt, the remaining calls would still be paid for


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One loop for the life of a process, because a client's connections belong to the loop that opened them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="rltasks-judges").start()
    return loop
