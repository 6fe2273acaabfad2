"""How `adaptive` chooses among the rows of a dataset that has no levels."""

import json
import random
from collections import Counter

import pytest

import rltasks
from rltasks.problems.stream import group_of


@pytest.fixture
def stream_of(tmp_path):
    def build(kinds, *others):
        """`kinds` has a function for each kind of row, from a random number to its question and answer."""
        rng = random.Random(0)
        rows = [rng.choice(kinds)(rng.randrange(10**6, 10**7)) for _ in range(3000)]
        file = tmp_path / "rows.jsonl"
        file.write_text("\n".join(json.dumps({"question": q, "answer": a}) for q, a in rows))
        rows = {"name": f"hf:{file}", "use": "train", "label": "rows"}
        return rltasks.mix([rows, *others], curriculum="adaptive").stream()

    return build


def train(stream, accuracy, steps, seed=0):
    """Return the problems that were drawn, from a model whose accuracy depends on a question's first word."""
    rng, problems = random.Random(seed), []
    for step in steps:
        samples = stream.batch(step, step, 16)
        chances = [accuracy[one.problem.question.split()[0]] for one in samples]
        scores = [[float(rng.random() < chance) for _ in range(4)] for chance in chances]
        stream.observe(step, list(map(group_of, samples, scores)))
        problems += [one.problem for one in samples]
    return problems


def shares(problems):
    counts = Counter(problem.question.split()[0] for problem in problems)
    return {word: count / len(problems) for word, count in counts.items()}


KINDS = [lambda n, word=word: (f"{word} {n}.", str(n + 1)) for word in ("Copy", "Halve", "Factor")]


def test_it_finds_the_learnable_kind_of_row_and_follows_the_model(stream_of):
    stream = stream_of(KINDS)
    early = shares(train(stream, {"Copy": 1, "Halve": 0.5, "Factor": 0}, range(40))[-300:])
    late = shares(train(stream, {"Copy": 1, "Halve": 1, "Factor": 0.5}, range(40, 100))[-300:])
    assert early["Halve"] > 0.6 and late["Factor"] > 0.6
    assert min(*early.values(), *late.values()) > 0.01  # no kind is given up


def test_rows_that_look_alike_are_nearly_all_taken(stream_of):
    stream = stream_of(KINDS)
    problems = train(stream, {"Copy": 0.4, "Halve": 0.4, "Factor": 0.4}, range(100))
    assert len({problem.question for problem in problems}) == 1600 > 0.9 * sum(stream.sampler.cursors.values())


def test_yes_or_no_rows_are_not_preferred_for_their_lucky_guesses(stream_of):
    stream = stream_of([*KINDS, lambda n: (f"Is {n} prime?", ["Yes", "No"][n % 2])])
    drawn = shares(train(stream, {"Copy": 0.05, "Halve": 0.05, "Factor": 0.05, "Is": 0.5}, range(80))[-800:])
    assert drawn["Is"] < 0.33  # they are a quarter of the rows


def test_passing_over_rows_does_not_shrink_the_datasets_share(stream_of):
    stream = stream_of(KINDS, "chain_sum")
    train(stream, {"Copy": 0, "Halve": 0.5, "Factor": 0, "State": 0.5}, range(30))
    weight = sum(share for arm, share in stream.curriculum.weights(30).items() if arm.task == "rows")
    assert sum(one.problem.task == "rows" for one in stream.draw(200, 30)) == pytest.approx(200 * weight, abs=1)


def test_a_restored_stream_chooses_the_same_rows(stream_of, tmp_path):
    accuracy, first, second = {"Copy": 1, "Halve": 0.5, "Factor": 0}, stream_of(KINDS), stream_of(KINDS)
    train(first, accuracy, range(20))
    first.save(tmp_path)
    second.load(tmp_path)
    assert train(second, accuracy, range(20, 30)) == train(first, accuracy, range(20, 30))
