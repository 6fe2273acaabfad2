"""The code of a worker process. It runs batches of jobs, and tells the parent which job is running."""

import fcntl
import io
import mmap
import os
import pickle
import signal
import sys
import threading
import traceback
from bdb import BdbQuit
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TextIO

from rltasks.errors import Error, TaskError

PROGRESS_BYTES = 16  # two shared integers: the running job's index in its batch, and a count of heartbeats
IDLE = -1

_progress = memoryview(bytearray(PROGRESS_BYTES)).cast("q")


@dataclass(frozen=True)
class Failure:
    """What a job returns in place of a result when it fails."""

    reason: str
    runaway: bool = False  # it exceeded its timeout or the memory limit
    fatal: bool = False  # it raised an rltasks error, which stops the run without a retry
    waited: bool = False  # it timed out while mostly sleeping, as when a server doesn't answer


def heartbeat() -> None:
    """Restart the running job's timeout. A job that makes several attempts calls this before each one."""
    _progress[1] += 1


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except MemoryError:
        return Failure("it ran out of memory", runaway=True)
    except Error as error:
        return Failure(str(error), fatal=True)
    except (BdbQuit, KeyboardInterrupt):  # from a user who is debugging in the calling process
        raise
    except BaseException:
        return Failure(traceback.format_exc(limit=-6)[-4000:])


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel end this process group when the parent's end of the pipe closes, even during C code."""
    signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    try:
        os.read(lifeline, 1)
    except BlockingIOError:
        return
    sys.exit()  # the parent died first


class _Relay(io.RawIOBase):
    """Sends what a task prints to the parent, whose standard error may be a notebook's."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.lock, self.owner = connection, threading.Lock(), os.getpid()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if os.getpid() == self.owner:  # a forked process would garble the connection
            self.send(bytes(data).decode(errors="replace"))
        return len(data)

    def send(self, message: Any) -> None:
        with self.lock:
            self.connection.send(message)


def _no_breakpoint(*_: Any, **__: Any) -> None:
    raise TaskError("A worker process has no terminal for breakpoint(). Set RLTASKS_WORKERS=0 to debug a task.")


def _load(pickled: bytes, shown: TextIO) -> Any:
    sys.stdout = sys.stderr = sys.__stdout__
    task = pickle.loads(pickled)
    if task.shows_output:
        sys.stdout = sys.stderr = shown
    task.prepare()
    return task


def main(channel: int, lifeline: int, progress: int, scratch: str) -> None:
    global _progress
    _die_with_parent(lifeline)
    _progress = memoryview(mmap.mmap(progress, PROGRESS_BYTES)).cast("q")
    connection = Connection(channel)
    relay, discarded = _Relay(connection), sys.stdout
    shown = io.TextIOWrapper(io.BufferedWriter(relay), "utf-8", "replace", line_buffering=True)
    sys.breakpointhook = _no_breakpoint
    pickles: dict[bytes, bytes] = {}
    tasks: dict[bytes, Any] = {}
    while True:
        home, sys.path[:], batch = connection.recv()
        fresh, jobs = pickle.loads(batch)  # after sys.path is set, since unpickling imports modules
        os.chdir(folder := home)
        pickles |= fresh
        for key in dict.fromkeys(job[0] for job in jobs):
            if key not in tasks or isinstance(tasks[key], Failure):  # a task that failed to load is tried again
                tasks[key] = attempt(_load, pickles[key], shown)
        results: list[Any] = []
        for place, (key, function, args) in enumerate(jobs):
            if isinstance(task := tasks[key], Failure):
                results.append(Failure(f"a worker process could not load it: {task.reason}", fatal=True))
                continue
            if folder != (wanted := scratch if task.scratch else home):
                os.chdir(folder := wanted)
            _progress[0] = place
            sys.stdout = sys.stderr = shown if task.shows_output else discarded
            results.append(attempt(function, task, *args))
        _progress[0] = IDLE
        shown.flush()
        relay.send(results)
