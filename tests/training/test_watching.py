import random

import pytest

from rltasks.training.watching import Watcher


def warnings(signals, accuracy):
    """What a run with batches of 8 groups is told, given how many in each have signal."""
    watcher = Watcher()
    lines = ({"groups": [None] * 8, "signal": count / 8, "accuracy": accuracy, "truncated": 0} for count in signals)
    return [(at, text) for at, line in enumerate(lines) for text in watcher.warnings(line)]


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_a_long_run_with_steady_signal_is_never_warned(rate):
    rng = random.Random(0)
    assert warnings([1, *(sum(rng.random() < rate for _ in range(8)) for _ in range(5000))], 0.6) == []


@pytest.mark.parametrize(("accuracy", "advice"), [(0, "solves none"), (1, "solves them all"), (0.4, "never the rest")])
def test_a_run_without_signal_is_told_why_at_its_third_batch(accuracy, advice):
    ((at, text),) = warnings([0] * 3, accuracy)
    assert at == 2 and advice in text


def test_a_run_that_loses_its_signal_is_warned():
    assert warnings([2] * 100 + [0] * 20, 1)[0][0] == 109
