import random
import subprocess
import sys
import threading

import pytest

from rltasks.problems.prefetcher import Prefetcher
from tests.support import ROOT


@pytest.mark.parametrize("seed", range(10))
def test_prefetching_changes_no_value(seed):
    rng, prefetcher = random.Random(seed), Prefetcher(lambda keys: [key**2 for key in keys])
    for _ in range(50):
        keys = rng.sample(range(400), rng.randrange(200))
        action = rng.choice([prefetcher.start, prefetcher.start, prefetcher.discard, None])
        if action:
            action(keys)
        else:
            assert prefetcher.take(keys) == [key**2 for key in keys]


def test_each_key_is_made_once():
    made = []
    prefetcher = Prefetcher(lambda keys: made.extend(keys) or list(keys))
    prefetcher.start(range(300))
    prefetcher.start(range(100, 400))
    assert [prefetcher.take([key]) for key in range(400)] == [[key] for key in range(400)]
    assert sorted(made) == list(range(400))


def test_a_key_that_fails_does_so_only_when_it_is_taken():
    prefetcher = Prefetcher(lambda keys: [6 // key for key in keys])
    prefetcher.start([1, 2, 0, 3])
    assert prefetcher.take([1, 2]) == [6, 3]
    with pytest.raises(ZeroDivisionError):
        prefetcher.take([0])
    assert prefetcher.take([3]) == [2]


def test_one_callers_slow_batch_holds_up_no_other_and_discarded_keys_are_never_made():
    busy, release, made = threading.Event(), threading.Event(), []
    slow = Prefetcher(lambda keys: [busy.set(), release.wait(60)][1:])
    quick = Prefetcher(lambda keys: made.extend(keys) or list(keys))
    slow.start([0])
    assert busy.wait(60)
    quick.start([1, 2])
    quick.start([3])
    assert quick.take([1]) == [1]
    quick.discard(keep={2})
    release.set()
    assert (slow.take([0]), quick.take([2]), made) == ([True], [2], [1, 2])


def test_a_program_exits_without_waiting_for_prefetched_problems():
    code = """
import time, rltasks
class Slow(rltasks.Task):
    generate_timeout = 3600
    def generate(self, rng, level):
        time.sleep(3600)
sampler = rltasks.make(Slow).sampler("train")
sampler.prefetch([(rltasks.curriculum.Arm("Slow", 0), at) for at in range(50)])
time.sleep(1)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, b"")
