"""Our puzzle verifiers beside upstream's, on solutions with seeded mutations."""

import json
import random
import re

import pytest

from tests.support.gym_items import scores, usable

# Task, config, and the pattern of one step of its answer.
PUZZLES = [
    ("countdown", {"max_numbers": 4}, r"\d+"),
    ("cryptarithm", {}, r"\d"),
    ("graph_color", {"edge_probability": 0.2}, r"(?<=: )\d"),
    ("jugs", {}, r'"[^"]+"'),
    ("kakurasu", {}, r"\d"),
    ("knight_swap", {"max_nodes": 7, "impossible_ratio": 0}, r'"[^"]+"'),
    ("n_queens", {"n": 6, "min_remove": 5, "max_remove": 5}, r"[^\n]+"),
    ("palindrome_generation", {}, r"\w"),
    ("rubiks_cube", {"max_scramble_steps": 4}, r"\S+"),
    ("shortest_path", {"p_blocked": 0.1}, r"\w+"),
    ("tower_of_hanoi", {"max_disks": 3}, r"[^\n]+"),
    ("word_ladder", {"min_word_length": 3, "max_word_length": 3}, r"\w+"),
]


def mutants(answer, step, rng):
    """The answer with two of its steps swapped, or one copied over another."""
    pieces = re.split(f"({step})", answer)
    for _ in range(30):
        a, b = rng.choices(range(1, len(pieces), 2), k=2)
        changed = list(pieces)
        changed[a], changed[b] = pieces[b], pieces[rng.choice([a, b])]
        yield "".join(changed)


def verdicts(name, config, answers_to):
    """Whether we and upstream pay in full, for each answer to each of a few items."""
    from reasoning_gym import create_dataset

    upstream = create_dataset(name, seed=42, **config)
    for problem, metadata in usable(name, 6, **config):
        entry = {"answer": problem.answer, "metadata": json.loads(json.dumps(metadata))}
        answers = list(answers_to(problem, metadata))
        for answer, ours in zip(answers, scores(problem, answers), strict=True):
            yield answer, ours == 1, upstream.score_answer(answer, entry) == 1


@pytest.mark.parametrize(("name", "config", "step"), PUZZLES, ids=[puzzle[0] for puzzle in PUZZLES])
def test_we_agree_where_upstreams_verifier_is_sound(name, config, step):
    rng = random.Random(name)
    found = list(verdicts(name, config, lambda problem, _: mutants(problem.answer, step, rng)))
    assert [answer for answer, ours, theirs in found if ours != theirs] == []
    assert {ours for _, ours, _ in found} == {True, False}


@pytest.mark.parametrize(
    ("name", "config", "step"),
    [("sokoban", {"max_w": 7, "max_h": 7, "min_boxes": 1, "max_boxes": 2}, r"\w"), ("survo", {}, r"\d+")],
)
def test_we_differ_only_on_the_documented_side(name, config, step):
    """Upstream skips sokoban's illegal moves, and knows only one of survo's fillings."""
    rng = random.Random(name)
    found = {pair[1:] for pair in verdicts(name, config, lambda problem, _: mutants(problem.answer, step, rng))}
    assert found - {(False, True) if name == "sokoban" else (True, False)} == {(True, True), (False, False)}
