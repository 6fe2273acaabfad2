import json
import random

import pytest

import rltasks
from rltasks.curriculum import Arm
from tests.support.toy_tasks import Sums, Table

ARMS = [Arm("Sums", 0), Arm("Sums", 2), Arm("Table", None), Arm("Table", 1)]


@pytest.fixture(scope="module")
def env():
    return rltasks.mix([Sums, Table], seed=3)


@pytest.mark.parametrize("seed", range(5))
def test_draws_are_the_problems_at_their_addresses_whatever_was_prefetched(env, seed):
    rng, sampler = random.Random(seed), env.sampler("train")
    arms = rng.choices(ARMS, k=60)
    addresses = [(arm, arms[:at].count(arm)) for at, arm in enumerate(arms)]
    sampler.prefetch(rng.sample(addresses, 30))
    cut = rng.randrange(60)
    assert sampler.draw(arms[:cut]) + sampler.draw(arms[cut:]) == env.sampler("train").at(addresses[::-1])[::-1]


def test_a_sampler_goes_on_from_a_saved_state(env):
    first, second = env.sampler("train"), env.sampler("train")
    first.draw(ARMS * 7)
    second.state = json.loads(json.dumps(first.state))
    assert second.draw(ARMS * 3) == first.draw(ARMS * 3) != env.sampler("train").draw(ARMS * 3)


def test_the_nth_problem_is_the_same_in_order_and_alone(env):
    weights, sampler = env.weights("train"), env.sampler("train")
    in_order = [sampler.nth(weights, index) for index in range(300)]
    assert [following for _, following in in_order] == list(range(1, 301))
    assert {sample.problem.task for sample, _ in in_order} == {"Sums", "Table"}
    for index in random.Random(0).sample(range(300), 20):
        assert env.sampler("train").nth(weights, index) == sampler.nth(weights, index) == in_order[index]
