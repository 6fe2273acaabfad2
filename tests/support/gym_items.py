"""Numbered reasoning-gym items, and their scores by the path that rewards take."""

from functools import cache

import rltasks
from rltasks import workers
from rltasks.sources import gym


@cache
def _handle(name):
    return workers.Handle(gym.load_scorer(name))


@cache
def _grader(partial_credit):
    """Any environment's grader scores the problems of every built-in task."""
    return rltasks.make("chain_sum", partial_credit=partial_credit).grader


def entries(name, indices, seed=42, **config):
    results = workers.run([workers.Job(_handle(name), gym.GymTask.entry, (config, seed, at), 120) for at in indices])
    assert not any(isinstance(result, workers.Failure) for result in results), results
    return results


def usable(name, count, **config):
    """The problems and metadata among the first `count` items that are not dropped."""
    kept = [(problem, metadata) for problem, metadata in entries(name, range(count), **config) if problem]
    assert kept
    return kept


def scores(problem, answers, partial_credit=False):
    results = _grader(partial_credit).score([problem] * len(answers), answers)
    assert not any(result.fault for result in results)
    return [result.score for result in results]


def score(problem, answer, partial_credit=False):
    return scores(problem, [answer], partial_credit)[0]
