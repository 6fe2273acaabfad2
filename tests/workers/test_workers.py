import os
import subprocess
import sys
import time

import psutil
import pytest

from rltasks import workers
from rltasks.errors import ConfigError
from rltasks.task import Problem
from rltasks.workers import pool
from tests.support import ROOT
from tests.support.toy_tasks import Fragile, Sums

PROBLEM = Problem("2 + 2?", "4")


@pytest.fixture
def own_pool(monkeypatch):
    monkeypatch.setenv("RLTASKS_WORKERS", "1")
    fresh = pool._Pool()
    monkeypatch.setitem(pool._pools, os.getpid(), fresh)
    yield fresh
    fresh.close()


def score(*answers, task=None, timeout=0.3):
    handle = workers.Handle(task or Fragile())
    return workers.run([workers.Job(handle, Fragile.score, (answer, PROBLEM), timeout) for answer in answers])


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_time_in_the_queue_is_not_charged(own_pool):
    assert score(*(f"nap {count}" for count in range(20))) == [1.0] * 20  # batches of 5, each longer than a deadline


def test_the_memory_cap(monkeypatch):
    monkeypatch.setattr(pool, "MEMORY_CAP", 10 << 20)
    right, hog, wrong = score("4", "hog", "5", timeout=30)
    assert (right, wrong, hog.runaway) == (1.0, 0.0, True) and "GiB" in hog.reason


def test_a_killed_workers_jobs_are_redone(tmp_path):
    assert score(*["4", "5"] * 8, f"crash-once {tmp_path}/marker", "5") == [1.0, 0.0] * 9
    assert (tmp_path / "marker").exists()


def test_workers_that_died_while_idle_are_held_against_no_job(own_pool):
    for _ in range(pool.MAX_DEATHS + 1):
        own_pool.alive.add(worker := pool._Worker(own_pool.scratch))
        own_pool.idle.append(worker)
        worker.loaded.add(b"an earlier task")  # a worker is idle only after it has run a batch
        worker.process.kill()
    assert score("4") == [1.0]


def test_a_task_that_failed_to_load_is_tried_again(own_pool, tmp_path):
    class NeedsFile(Fragile):
        def prepare(self):
            (tmp_path / "words").read_text()

    (failure,) = score("4", task=NeedsFile())
    assert failure.fatal and "FileNotFoundError" in failure.reason
    (tmp_path / "words").touch()
    assert score("4", task=NeedsFile()) == [1.0]


def test_a_task_that_cannot_be_pickled_says_what_to_do():
    task = Sums()
    task.rows = (row for row in "abc")
    with pytest.raises(ConfigError, match="`prepare`"):
        workers.Handle(task)


def test_the_worker_count(monkeypatch):
    monkeypatch.delenv("RLTASKS_WORKERS", raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1000")
    assert workers.worker_count() == 1
    monkeypatch.setenv("RLTASKS_WORKERS", "many")
    with pytest.raises(ConfigError, match="RLTASKS_WORKERS"):
        workers.worker_count()


SPINNER = """
import os, pathlib, rltasks

class Spinner(rltasks.Task):
    generate_timeout = 600

    def generate(self, rng, level):
        pathlib.Path("pid").write_text(str(os.getpid()))
        9**9**9**9  # one call into C, which no Python signal handler need interrupt

rltasks.make(Spinner).samples(1)
"""


def test_no_worker_outlives_a_parent_killed_by_sigkill(tmp_path):
    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", SPINNER], cwd=tmp_path, env=environment) as parent:
        try:
            wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
            worker = psutil.Process(int((tmp_path / "pid").read_text()))
            assert not gone()
        finally:
            parent.kill()
    wait_for(gone)


FORKER = """
import os, sys, rltasks
from tests.support.toy_tasks import Sums

class Messy(Sums):
    scratch = True

    def generate(self, rng, level):
        open("litter", "w").close()
        return super().generate(rng, level)

env = rltasks.make(Messy)
before = env.samples(3)
if os.fork() == 0:
    sys.exit(env.samples(3) != before)
assert os.wait()[1] == 0
assert env.samples(3) == before
"""


def test_a_forked_child_leaves_its_parents_pool_alone_and_no_file_is_left(tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", FORKER], cwd=tmp_path, env=environment, check=True, timeout=120)
    assert not list(tmp_path.iterdir())
