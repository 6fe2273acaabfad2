"""Small tasks for the core's tests. Workers import this module, so it imports nothing heavy."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from rltasks.task import FiniteTask, Problem, Task, Turn


class Sums(Task):
    levels = 3

    def __init__(self, top=10**6):
        self.top = top

    def generate(self, rng, level):
        terms = [rng.randrange(self.top) for _ in range(level + 2)]
        return Problem(f"What is {' + '.join(map(str, terms))}?", str(sum(terms)), {"terms": terms})


class Guess(Task):
    """Supplies its own turns. Like many a user's task, it raises on an answer that is no number."""

    def generate(self, rng, level):
        return Problem(f"Game {rng.random()}: guess my number.", str(rng.randrange(10, 90)))

    def respond(self, answers, problem):
        guess, secret = int(answers[-1]), int(problem.answer)
        return Turn(1.0) if guess == secret else Turn(0.0, "Higher." if guess < secret else "Lower.")


class Fragile(Sums):
    """Its scorer goes wrong in whichever way the answer names."""

    score_timeout = 0.3

    def score(self, answer, problem):
        match answer.split(" ", 1):
            case ["spin"]:
                9**9**9**9  # noqa: B018
            case ["sleep"]:
                time.sleep(60)
            case ["nap", _]:
                time.sleep(self.score_timeout / 3)
                return 1.0
            case ["hog"]:
                hoard = [b"x" * 2**20 for _ in range(50) if not time.sleep(0.01)]
                time.sleep(60 + len(hoard))
            case ["exit"]:
                raise SystemExit
            case ["raise"]:
                raise KeyError(answer)
            case ["crash"]:
                os.kill(os.getpid(), signal.SIGKILL)
            case ["orphan"]:
                time.sleep(60) if os.fork() == 0 else os.kill(os.getpid(), signal.SIGKILL)
            case ["crash-once", marker]:
                if not Path(marker).exists():
                    Path(marker).touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return 1.0
            case ["half"]:
                return 0.5
        return super().score(answer, problem)


class Table(FiniteTask):
    levels = 2
    sizes = {"train": 10, "test": 4}

    def row_levels(self, split):
        return np.arange(self.sizes[split]) % 2

    def rows(self, split, indices):
        return [Problem(f"{split} row {index}", str(index)) for index in indices]
