"""An outage never becomes a reward, and an answer that breaks the scorer never escapes its penalty."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import pytest

import rltasks
from rltasks.workers import blame
from tests.support import ROOT
from tests.support.toy_tasks import Sums


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(blame, "FIRST_PAUSE", 0.002)
    monkeypatch.setattr(blame, "PATIENCE", dict.fromkeys(blame.PATIENCE, 1.0))


class Judged(Sums):
    """Its judge fails on the calls that `down` picks by number. `+7` is right for 7, and `junk` breaks it."""

    def __init__(self, folder, down, error=lambda: RuntimeError("no"), shortcut=False, reference=True):
        super().__init__()
        self.calls, self.down, self.error = folder / "calls", down, error
        self.shortcut, self.reference = shortcut, reference

    def generate(self, rng, level):
        problem = super().generate(rng, level)
        return rltasks.Problem(problem.question, problem.answer if self.reference else None, problem.data)

    def score(self, answer, problem):
        if self.shortcut and answer == problem.answer:
            return 1
        with self.calls.open("a") as file:
            file.write(".")
            file.flush()
            if self.down(file.tell()):
                raise self.error()
        return "*" not in answer and int(answer) == sum(problem.data["terms"])


def pay(task, answers):
    env = rltasks.make(task)
    problems = [sample.problem for sample in env.samples(len(answers))]
    replies = [answer.format(sum(one.data["terms"])) for answer, one in zip(answers, problems, strict=True)]
    return env.reward_funcs()[0](completions=replies, problem=[problem.dumps() for problem in problems])


@pytest.mark.parametrize("error", [RuntimeError, KeyError, ConnectionResetError])
@pytest.mark.parametrize(
    ("down", "answer"),
    [(lambda n: n == 1, "+{}"), (lambda n: n == 1, "**+{}**"), (lambda n: n < 5, "+{}"), (lambda n: n % 2, "+{}")],
    ids=["once", "on one spelling", "for a while", "every other call"],
)
def test_a_right_answer_is_paid_after_an_outage(tmp_path, error, down, answer):
    assert pay(Judged(tmp_path, down, error), [answer]) == [1]


@pytest.mark.filterwarnings("ignore:The scorer of Judged")
@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.parametrize("threads", [0, 2])
def test_random_outages_change_no_reward(tmp_path, monkeypatch, reference, threads):
    monkeypatch.setattr(blame, "LONGEST_PAUSE", 0.002)
    monkeypatch.setattr(blame, "PATIENCE", dict.fromkeys(blame.PATIENCE, 60.0))
    task = Judged(tmp_path, lambda n: random.Random(n).random() < 0.1, reference=reference)
    task.threads = threads
    assert pay(task, ["+{}", "1", "junk"] * 10) == [1, 0, 0] * 10


def test_a_hang_that_passes_is_no_runaway(tmp_path):
    task = Judged(tmp_path, lambda n: n == 1 and time.sleep(60))
    task.score_timeout = 0.3
    assert pay(task, ["+{}"]) == [1]


@pytest.mark.parametrize("shortcut", [False, True])
def test_a_lasting_outage_stops_the_run(tmp_path, shortcut):
    task = Judged(tmp_path, lambda n: True, lambda: RuntimeError("429 Too Many Requests"), shortcut)
    with pytest.raises(rltasks.TaskError, match="429 Too Many"):
        pay(task, ["+{}"])


def test_the_first_answer_that_breaks_the_scorer_is_shown_with_its_traceback(tmp_path):
    with warnings.catch_warnings(record=True, action="always") as shown:
        assert pay(Judged(tmp_path, lambda n: False), ["junk 429", "more junk", "{}"]) == [0, 0, 1]
    (message,) = [str(warning.message) for warning in shown if "scorer" in str(warning.message)]
    assert "'junk 429'" in message and "Traceback" in message and "in score" in message


@pytest.mark.filterwarnings("ignore:The scorer of Picky")
def test_an_answer_cannot_pose_as_an_outage():
    class Picky(Sums):
        def score(self, answer, problem):
            if answer != problem.answer:
                raise RuntimeError(f"Can't grade {answer}")
            return 1

    assert pay(Picky(), ["429", "503 Service Unavailable", "{}"]) == [0, 0, 1]


def test_a_task_on_threads_is_prepared_once():
    class Connected(Sums):
        threads = 4

        def prepare(self):
            self.connections = [*getattr(self, "connections", []), threading.Lock()]

        def score(self, answer, problem):
            return len(self.connections) == 1

    env = rltasks.make(Connected)
    row = rltasks.Problem("?", "1", task="Connected", source="Connected").dumps()
    assert env.reward_funcs()[0](completions=list("abcdefgh"), problem=[row] * 8) == [1] * 8
    assert len(env.samples(3)) == 3


def run_script(script, folder, **variables):
    paths = os.pathsep.join([str(ROOT), str(Path(rltasks.__file__).parents[1])])
    environment = {**os.environ, "PYTHONPATH": paths, **variables}
    return subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


STALLING = """
import os, signal, time, rltasks
from tests.support.toy_tasks import Sums

class Slow(Sums):
    generate_timeout = 1.0

    def generate(self, rng, level):
        if os.path.exists("pause"):
            pause = float(open("pause").read())
            os.remove("pause")
            time.sleep(pause)
        return super().generate(rng, level)

env = rltasks.make(Slow)
env.samples(1)
print(env.counts["stalled"], flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_run_leaves_no_folder_and_no_stall_behind(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    for pause, stalls in (("60", "1\n"), ("0.15", "0\n")):
        (tmp_path / "pause").write_text(pause)
        done = run_script(STALLING, tmp_path, WORLD_SIZE="2", XDG_CACHE_HOME=str(tmp_path), TMPDIR=str(temporary))
        assert (done.stdout, done.returncode) == (stalls, -signal.SIGKILL), done.stderr
    for _ in range(300):
        time.sleep(0.1 * any(temporary.iterdir()))
    assert not list(temporary.iterdir())


def write_tasks(folder, files, body="return rltasks.Problem(f'{rng.random()}', WORD)", head="WORD = {!r}"):
    for file in files:
        (folder / file).parent.mkdir(exist_ok=True)
        source = f"import rltasks\n{head.format(file)}\nclass T(rltasks.Task):\n"
        (folder / file).write_text(f"{source}    def generate(self, rng, level):\n        {body}\n")
    return [f"{folder / file}:T" for file in files]


def test_files_of_one_name_are_different_tasks(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = ["a/same_name.py", "b/same_name.py", "c/random.py", "c/my.task.py"]
    env = rltasks.mix(write_tasks(tmp_path, files))
    assert {sample.problem.answer for sample in env.samples(8)} == set(files)


def test_a_helper_that_another_task_would_shadow_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = write_tasks(tmp_path, ["a/first.py", "b/second.py"], head="from own_words import WORD")
    for folder in "ab":
        (tmp_path / folder / "own_words.py").write_text(f"WORD = {folder!r}")
    with pytest.raises(rltasks.ConfigError, match="Rename one of the two"):
        rltasks.mix(names)
