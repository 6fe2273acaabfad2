"""Tasks that can be debugged, and an interface that editors can show."""

import dataclasses
import inspect
import os
import random
import sys

import pytest

import rltasks
from rltasks.settings import Settings
from tests.support.toy_tasks import Sums


class Chatty(Sums):
    score_timeout = 0.3

    def generate(self, rng, level):
        print(f"made in {os.getpid()}")
        return super().generate(rng, level)

    def score(self, answer, problem):
        if answer == "stop":
            breakpoint()
        while answer == "flood":
            print("still here")
        return super().score(answer, problem)


def score(env, answer):
    env.reset(seed=0)
    return env.step(answer).score


def test_a_users_task_is_heard_and_a_built_in_one_is_not(capsys):
    rltasks.make("tower_of_hanoi").samples(2)
    assert capsys.readouterr() == ("", "")
    rltasks.make(Chatty).samples(1)
    shown = capsys.readouterr()
    assert "made in" in shown.err and str(os.getpid()) not in shown.err and not shown.out


def test_a_task_that_prints_without_end_still_has_a_deadline(capsys):
    assert score(rltasks.make(Chatty), "flood") == 0
    assert "still here" in capsys.readouterr().err


def test_a_breakpoint_in_a_worker_says_what_to_do():
    with pytest.raises(rltasks.TaskError, match="RLTASKS_WORKERS=0"):
        score(rltasks.make(Chatty), "stop")


def test_without_workers_the_same_problems_are_made_here(monkeypatch, capsys):
    tasks, stops = [Chatty, "chain_sum"], []
    in_workers = rltasks.mix(tasks).samples(6)
    monkeypatch.setenv("RLTASKS_WORKERS", "0")
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(1))
    state = random.getstate()
    assert rltasks.mix(tasks).samples(6) == in_workers
    assert f"made in {os.getpid()}" in capsys.readouterr().out and random.getstate() == state
    assert (score(rltasks.make(Chatty), "stop"), stops) == (0, [1])


@pytest.mark.parametrize("name", ["make", "mix"])
def test_every_setting_is_in_the_signature_and_the_docstring(name):
    parameters = inspect.signature(getattr(rltasks, name)).parameters.values()
    shown = {one.name: one.default for one in parameters if one.kind is one.KEYWORD_ONLY}
    assert shown == dataclasses.asdict(Settings())
    assert all(f"{setting}: " in rltasks.mix.__doc__ for setting in shown)
