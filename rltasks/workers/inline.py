"""Running a task in the calling process, because it only waits for a server or because `RLTASKS_WORKERS=0`."""

import random
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, chdir, redirect_stdout
from typing import Any

from rltasks.task import Task
from rltasks.workers.child import attempt

_lock = threading.RLock()


def prepare_once(task: Task) -> None:
    with _lock:
        if not vars(task).get("_rltasks_prepared"):
            task.prepare()
            vars(task)["_rltasks_prepared"] = True


def run_in_process(task: Task, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Run a job as a worker would, but with no timeout. The caller's global random state is restored afterwards."""
    with _lock, ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy.random"):
            stack.callback(numpy.set_state, numpy.get_state())
        if task.scratch:
            stack.enter_context(chdir(stack.enter_context(tempfile.TemporaryDirectory(prefix="rltasks-"))))
        if not task.shows_output:
            stack.enter_context(redirect_stdout(None))
        prepare_once(task)
        return attempt(function, task, *args)
