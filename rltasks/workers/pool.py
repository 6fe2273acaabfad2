"""The worker pool. It starts workers on demand, shares jobs among them, and replaces any that times out or dies."""

import atexit
import hashlib
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from inspect import iscoroutinefunction
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import psutil

from rltasks.errors import ConfigError, TaskError
from rltasks.task import Task
from rltasks.utils.waiting import about_to_wait
from rltasks.workers.awaiting import run_together
from rltasks.workers.child import IDLE, PROGRESS_BYTES, Failure
from rltasks.workers.inline import prepare_once, run_in_process

MEMORY_CAP = 2 << 30  # bytes that one job may add to its worker
LOAD_TIMEOUT = 300.0  # seconds for a worker to start and prepare its tasks
MAX_WORKERS = 32
SPARE_WORKERS = 6  # beyond one per core, so that one caller's slow job doesn't hold up other callers
MAX_TASKS_PER_WORKER = 1024  # a worker that has loaded more is replaced
MAX_DEATHS = 3  # a job fails once this many workers have died while running it
STUCK = 0.2  # seconds without any batch starting or ending
POLL = 0.05


class Handle:
    """A task, pickled once so that each worker loads it once. Classes from notebooks and scripts work too."""

    def __init__(self, task: Task) -> None:
        self.task = task
        try:
            self.pickled = cloudpickle.dumps(task)
        except Exception as error:
            raise ConfigError(
                f"The task {task.name} can't be sent to a worker process ({error}). Open files and connections in its "
                "`prepare` method."
            ) from error
        self.key = hashlib.blake2b(self.pickled, digest_size=12).digest()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.pickled,)


def _restore(pickled: bytes) -> Handle:
    return Handle(cloudpickle.loads(pickled))


class Job(NamedTuple):
    """The call `function(task, *args)`, where `function` is importable."""

    handle: Handle
    function: Callable[..., Any]
    args: tuple[Any, ...]
    timeout: float


def cores_per_rank() -> int:
    """This process's share of the node's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def worker_count() -> int:
    """Return the size of the pool. 0 means that tasks run in the calling process, where they can be debugged."""
    if chosen := os.environ.get("RLTASKS_WORKERS"):
        if not chosen.strip().isdecimal():
            raise ConfigError(f"RLTASKS_WORKERS must be a whole number, not {chosen!r}.")
        return int(chosen)
    return min(MAX_WORKERS, cores_per_rank())


class _WorkerLost(Exception):
    """A worker died or had to be killed. `place` is the index of the job that it was running, or IDLE."""

    def __init__(self, place: int, failure: Failure) -> None:
        self.place, self.failure = place, failure


class _Worker:
    def __init__(self, scratch: str) -> None:
        self.loaded: set[bytes] = set()
        self.connection, theirs = Pipe()
        lifeline, self.lifeline = os.pipe()
        with tempfile.TemporaryFile() as file, theirs:
            file.truncate(PROGRESS_BYTES)
            self.progress = memoryview(mmap.mmap(file.fileno(), PROGRESS_BYTES)).cast("q")
            shared = (theirs.fileno(), lifeline, file.fileno())
            start = (
                f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); "
                f"from rltasks.workers.child import main; main{(*shared, scratch)!r}"
            )
            one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
            self.process = psutil.Popen(
                [sys.executable, "-P", "-c", start],
                env={**os.environ, **one_thread, "PYTHONHASHSEED": "0", "MPLBACKEND": "agg"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=shared,
                start_new_session=True,
            )
        os.close(lifeline)

    def run(self, jobs: Sequence[Job]) -> list[Any]:
        fresh = {job.handle.key: job.handle.pickled for job in jobs if job.handle.key not in self.loaded}
        self.loaded.update(fresh)
        self.progress[0] = IDLE
        batch = pickle.dumps((fresh, [(job.handle.key, job.function, job.args) for job in jobs]))
        message = (os.getcwd(), [os.path.abspath(path) for path in sys.path], batch)
        try:
            self.connection.send(message)
            return self._watch(jobs)
        except (EOFError, OSError, psutil.Error):
            raise _WorkerLost(self.progress[0], Failure("its worker process died")) from None

    def _watch(self, jobs: Sequence[Job]) -> list[Any]:
        """Wait for the results. Computing and sleeping count towards a timeout, but waiting for a busy CPU doesn't."""
        watched, cpu_start, memory_start, asleep = None, 0.0, 0, 0.0
        due = time.monotonic() + POLL
        while True:
            while (wait := due - time.monotonic()) > 0 and self.connection.poll(wait):
                if not isinstance(message := self.connection.recv(), str):
                    return message
                sys.stderr.write(message)  # what a user's task printed
            due = time.monotonic() + POLL
            place, _ = now = tuple(self.progress)
            with self.process.oneshot():
                cpu, memory = sum(self.process.cpu_times()[:2]), self.process.memory_info().rss
                status = self.process.status()
            if status == psutil.STATUS_ZOMBIE:  # it died, but a process that it forked keeps the connection open
                raise EOFError
            if now != watched:
                watched, cpu_start, memory_start, asleep = now, cpu, memory, 0.0
            asleep += POLL * (status == psutil.STATUS_SLEEPING)
            timeout = LOAD_TIMEOUT if place == IDLE else jobs[place].timeout
            if cpu - cpu_start + asleep > timeout:
                waited = asleep > timeout / 2
                raise _WorkerLost(place, Failure(f"it ran for more than {timeout:g} s", runaway=True, waited=waited))
            if place != IDLE and memory - memory_start > MEMORY_CAP:
                raise _WorkerLost(place, Failure(f"it took more than {MEMORY_CAP >> 30} GiB", runaway=True))

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.release()

    def release(self) -> None:
        self.connection.close()
        os.close(self.lifeline)


class _Pool:
    def __init__(self) -> None:
        self.size = max(1, worker_count())
        self.changed, self.changed_at = threading.Condition(), 0.0  # when a worker was last taken or given back
        self.idle: deque[_Worker] = deque()
        self.alive: set[_Worker] = set()
        self.scratch = tempfile.mkdtemp(prefix="rltasks-")
        # This process removes the folder when its input closes, which happens even if we are killed.
        self.cleaner = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }', self.scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.closed = False

    def run(self, jobs: Sequence[Job], spread: bool) -> list[Any]:
        results: list[Any] = [None] * len(jobs)
        deaths = [0] * len(jobs)
        size = min(512, -(-len(jobs) // (4 * self.size))) if spread else len(jobs)
        batches = deque(list(range(start, min(start + size, len(jobs)))) for start in range(0, len(jobs), size))

        def run_batch(batch: list[int]) -> None:
            try:
                for index, result in zip(batch, self._run_batch([jobs[index] for index in batch]), strict=True):
                    results[index] = result
            except _WorkerLost as lost:
                suspect = batch[max(lost.place, 0)]
                deaths[suspect] += 1
                if lost.failure.runaway or deaths[suspect] == MAX_DEATHS:
                    if lost.place == IDLE:
                        name = jobs[suspect].handle.task.name
                        raise TaskError(f"Could not load {name}: {lost.failure.reason}.") from None
                    results[batch.pop(lost.place)] = lost.failure
                half = len(batch) // 2  # split the batch, so that any other slow jobs in it time out in parallel
                batches.extend(part for part in (batch[:half], batch[half:]) if part)

        _drain(batches, run_batch, self.size)
        return results

    def _run_batch(self, jobs: Sequence[Job]) -> list[Any]:
        while True:
            worker = self._take()
            used = bool(worker.loaded)
            try:
                return self._run_on(worker, jobs)
            except _WorkerLost as lost:
                if not used or lost.place != IDLE or lost.failure.runaway:  # a death while idle is no job's fault
                    raise

    def _take(self) -> _Worker:
        """Wait for an idle worker. A spare is started only if all are stuck, as it would compete for their cores."""
        with self.changed:
            while not self.idle and not self.closed:
                stuck = time.monotonic() - self.changed_at > STUCK
                if len(self.alive) < self.size + SPARE_WORKERS * stuck:
                    self.alive.add(worker := _Worker(self.scratch))
                    self.idle.append(worker)
                else:
                    self.changed.wait(STUCK)
            if self.closed:
                raise TaskError("The worker pool has shut down.")
            self.changed_at = time.monotonic()
            return self.idle.pop()

    def _run_on(self, worker: _Worker, jobs: Sequence[Job]) -> list[Any]:
        try:
            results = worker.run(jobs)
        except BaseException:
            self._retire(worker)
            raise
        if len(worker.loaded) > MAX_TASKS_PER_WORKER:
            self._retire(worker)
        else:
            with self.changed:
                self.idle.append(worker)
                self.changed_at = time.monotonic()
                self.changed.notify()
        return results

    def _retire(self, worker: _Worker) -> None:
        with suppress(KeyError):
            self.alive.remove(worker)
            worker.kill()

    def close(self) -> None:
        self.closed = True
        for worker in list(self.alive):
            self._retire(worker)
        self.release()
        with suppress(subprocess.TimeoutExpired):
            self.cleaner.wait(5)

    def release(self) -> None:
        while self.alive:
            self.alive.pop().release()
        assert self.cleaner.stdin
        self.cleaner.stdin.close()


def _drain(queue: deque[Any], handle: Callable[[Any], None], threads: int) -> None:
    """Handle every item on up to `threads` threads. An error stops them all, so a dead server times out once.

    The threads are daemons, so a program can exit while problems are being prefetched.
    """
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not errors:
                try:
                    item = queue.popleft()
                except IndexError:
                    return
                handle(item)
        except BaseException as error:
            errors.append(error)

    others = [threading.Thread(target=work, daemon=True) for _ in range(min(threads, len(queue)) - 1)]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()
    if errors:
        raise errors[0]


_pools: dict[int, _Pool] = {}  # by process id: a forked child must not use, or clean up, its parent's


def _pool() -> _Pool:
    return _pools.get(os.getpid()) or _pools.setdefault(os.getpid(), _Pool())


@atexit.register
def _close() -> None:
    if pool := _pools.get(os.getpid()):
        pool.close()


def _release_inherited() -> None:
    """Close a forked child's copies of the pipes. Otherwise they would keep the workers alive after their parent."""
    for pool in _pools.values():
        pool.release()


os.register_at_fork(after_in_child=_release_inherited)


def run(jobs: Sequence[Job], spread: bool = True) -> list[Any]:
    """Return each job's result, or a `Failure`, in order. Any number of threads may call this at once.

    Without `spread`, the jobs all go to one worker.
    """
    if not jobs:
        return []
    about_to_wait()
    if awaited := {at: job for at, job in enumerate(jobs) if iscoroutinefunction(job.function)}:
        others = iter(run([job for at, job in enumerate(jobs) if at not in awaited], spread))
        own = iter(run_together([(job.handle.task, job.function, job.args) for job in awaited.values()]))
        return [next(own if at in awaited else others) for at in range(len(jobs))]
    if not worker_count():
        return [run_in_process(job.handle.task, job.function, job.args) for job in jobs]
    results: list[Any] = [None] * len(jobs)

    def run_here(index: int) -> None:
        prepare_once(task := jobs[index].handle.task)
        results[index] = jobs[index].function(task, *jobs[index].args)

    if waiting := deque(index for index, job in enumerate(jobs) if job.handle.task.threads):  # these need no worker
        _drain(waiting, run_here, max(job.handle.task.threads for job in jobs))
    if isolated := [index for index, job in enumerate(jobs) if not job.handle.task.threads]:
        for index, result in zip(isolated, _pool().run([jobs[index] for index in isolated], spread), strict=True):
            results[index] = result
    return results
