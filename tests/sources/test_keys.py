"""A problem's key decides its split."""

import itertools
import math
import random
import re
import warnings

import numpy as np
import pytest

import rltasks
from rltasks.evaluation.records import problem_id
from rltasks.sources import list_tasks, load_task
from rltasks.sources.identity import anonymous, recoloured, upright
from tests.support import leaks


class Lcm(rltasks.Task):
    def generate(self, rng, level):
        a, b = rng.randint(1, 30), rng.randint(1, 30)
        return rltasks.Problem(f"LCM of {a} and {b}?", str(math.lcm(a, b)), key=f"{min(a, b)},{max(a, b)}")


class Safe(rltasks.Task):
    def __init__(self, as_key=str):
        self.as_key = as_key

    def generate(self, rng, level):
        secret = rng.randrange(5000)
        return rltasks.Problem("Open the safe.", data={"secret": secret}, key=self.as_key(secret))

    def score(self, answer, problem):
        return answer == str(problem.data["secret"])


def keys(samples):
    return {sample.problem.key for sample in samples}


def test_no_wording_of_a_held_out_problem_is_trained_on():
    env = rltasks.make(Lcm)
    assert not keys(env.samples(600)) & keys(env.held_out(50))


def test_a_game_whose_opening_never_changes_has_both_splits():
    env = rltasks.make(Safe)
    with warnings.catch_warnings(action="error"):
        train, test = env.samples(300), env.held_out(100)
    assert len(keys(test)) == len(set(map(problem_id, test))) == 100
    assert not keys(train) & keys(test)
    assert rltasks.Problem.loads(test[0].row()["problem"]) == test[0].problem


def test_a_key_that_is_not_text_is_refused():
    with pytest.raises(rltasks.TaskError, match="`key` must be text"):
        rltasks.make(Safe(int)).samples(1)


# Tasks whose problems are quick to make, each with a test of sameness that doesn't look at keys.
QUICK = [name for name in leaks.SAME if name not in ("puzzle24", "arc_agi", "bf", "modulo_grid") and ":" not in name]


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in leaks.SAME]
)
def test_no_held_out_problem_of_a_library_is_trained_on_in_other_words(name):
    if name.startswith("core:"):
        pytest.importorskip("reasoning_core")
    assert leaks.leak(name, 300, 20) == 0


def test_tasks_that_share_a_story_hold_out_the_same_sentences():
    def words(samples):
        return {" ".join(re.findall("[a-z]+", sample.problem.answer.lower())) for sample in samples}

    tasks = [rltasks.make(name) for name in ("caesar_cipher", "emoji_mystery", "sentence_reordering", "letter_jumble")]
    trained = set().union(*(words(env.samples(400)) for env in tasks))
    assert not any(words(env.held_out(25)) & trained for env in tasks)


def test_a_graph_has_one_description_under_any_names_and_others_have_another():
    rng, seen = random.Random(0), set()
    for _ in range(200):
        edges = rng.sample(list(itertools.permutations(range(7), 2)), 10)
        names = rng.sample("abcdefg", 7)
        renamed = [(names[a], names[b]) for a, b in rng.sample(edges, 10)]
        assert anonymous(edges, lambda _: True) == anonymous(renamed, lambda _: True)
        seen.add(str(anonymous(edges, lambda _: True)))
    assert len(seen) > 195


def test_a_grid_has_one_description_however_it_is_turned():
    grid = np.arange(12).reshape(3, 4) % 5
    views = [np.rot90(view, turns).tolist() for view in (grid, grid.T) for turns in range(4)]
    assert len({str(upright(view)) for view in views}) == 1
    assert (
        len({str(recoloured([[(cell + at) % 5 for cell in row] for row in view])) for at, view in enumerate(views)})
        == 1
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*distinct")
@pytest.mark.parametrize("name", list_tasks())
def test_every_level_trains_and_evaluates(name):
    for level in range(load_task(name, {}, ladder=True).levels):
        env = rltasks.make(name, levels=level)
        assert env.samples(1)
        assert env.held_out(1)
