import itertools
import pickle
import random
from statistics import fmean

import pytest

from rltasks.cli.tables import print_before_after
from rltasks.evaluation.records import Record
from rltasks.evaluation.statistics import interval, paired_interval, pass_at, summarise


def record(problem, correct, task="a", level=0, **fields):
    return Record(problem, 0, task, level, "?", "1", correct=correct, score=correct, **fields)


def test_one_attempt_gives_wilsons_interval():
    """The figures are from Newcombe (1998)."""
    for right, size, ends in [(81, 263, [0.2553, 0.3662]), (0, 20, [0, 0.1611]), (1, 29, [0.0061, 0.1718])]:
        assert interval([(at < right, 1) for at in range(size)]) == pytest.approx(ends, abs=1e-4)


def test_repeating_the_same_answers_does_not_narrow_the_interval():
    once = [(at % 3 == 0, 1) for at in range(30)]
    assert interval([(16 * right, 16) for right, _ in once]) == pytest.approx(interval(once))


@pytest.mark.parametrize(("alpha", "beta"), [(0.1, 0.1), (0.1, 1.5), (5, 5)])
@pytest.mark.parametrize(("size", "k"), [(15, 8), (60, 1), (60, 8)])
def test_intervals_cover_the_truth(alpha, beta, size, k):
    rng, single, paired = random.Random(0), [], []
    mean = alpha / (alpha + beta)
    for _ in range(400):
        chances = [rng.betavariate(alpha, beta) for _ in range(size)]
        old, new = ([sum(rng.random() < scale * p for _ in range(k)) for p in chances] for scale in (0.8, 1))
        low, high = interval([(right, k) for right in new])
        single.append(low <= mean <= high)
        low, high = paired_interval([(after - before) / k for before, after in zip(old, new, strict=True)])
        paired.append(low <= 0.2 * mean <= high)
    assert min(fmean(single), fmean(paired)) >= 0.92


def test_pass_at_k_is_the_mean_over_all_subsets():
    for right, k in itertools.product(range(7), range(1, 7)):
        subsets = itertools.combinations([at < right for at in range(6)], k)
        assert pass_at(k, right, 6) == pytest.approx(fmean(map(any, subsets)))


def test_a_summary_weighs_problems_alike_and_leaves_failures_out():
    records = [record("p", True), record("p", False, truncated=True), record("q", True, level=1)]
    records += [record("q", None, level=1, error="500"), record("r", None, "b", error="500")]
    summary = summarise(pickle.loads(pickle.dumps(records)))
    assert [summary[key] for key in ("accuracy", "n", "samples", "failed", "truncated")] == [0.75, 2, 3, 2, 1 / 3]
    assert summary["pass_at"] == {"1": 0.75, "2": 1}
    assert {level: own["accuracy"] for level, own in summary["tasks"]["a"]["levels"].items()} == {"0": 0.5, "1": 1}
    assert summary["tasks"]["b"]["accuracy"] is None


def test_the_table_shows_labels_as_they_are(capsys):
    before, after = ([record(name, name in right, "[/bold]") for name in "pq"] for right in ("p", "pq"))
    print_before_after(summarise(before), summarise([*after, record("r", False, "new")]))
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "[/bold]" in line)
    assert line.split()[-1] == "+50.0"
