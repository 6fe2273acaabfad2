"""No lazy policy beats chance by more than 10 points on a built-in task."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from math import gcd

import pytest

import rltasks
from rltasks import Problem, Task
from rltasks.checking import check
from rltasks.problems.generating import ProblemSpec, Skipped, generate, generate_one
from rltasks.sources import core, gym, list_tasks, skews
from rltasks.sources.balancing import balanced

pytestmark = pytest.mark.filterwarnings("ignore:.*too few distinct", "ignore:Only .* distinct")


class Toy(Task):
    name, global_random = "toy", False

    def __init__(self, make):
        self.make, self.calls = make, 0

    def generate(self, rng, level):
        self.calls += 1
        return self.make(rng)


def drawn(task, split, count=600):
    made = (generate_one(task, 0, split, seed)[0] for seed in range(count))
    return [Problem(*fields) for fields in made if not isinstance(fields, Skipped)]


def excess(problems):
    """How far the best constant is above chance."""
    counts = Counter(problem.answer for problem in problems)
    return max(counts.values()) / len(problems) - 1 / max(2, len(counts))


def mostly_yes(rng):
    return Problem(f"Is {rng.random()} small?", "yes" if rng.random() < 0.9 else "no")


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(
    "make",
    [
        mostly_yes,
        lambda rng: Problem(f"Case {rng.random()}?", "none" if rng.random() < 0.6 else str(rng.randrange(10**6))),
        lambda rng: Problem(f"Case {rng.random()}?", str(min(9, int(rng.expovariate(0.5))))),
        # Few keys, so the splits lean different ways.
        lambda rng: Problem(f"{rng.random()}?", "ab"[(key := rng.randrange(64)) % 5 == 0], key=str(key)),
    ],
)
def test_constants_are_brought_down_to_chance(make, split):
    assert excess(drawn(balanced(Toy(make)), split)) < 0.1


def test_copies_are_made_rare():
    def make(rng):
        word = "".join(rng.choices("abc", k=12))
        return Problem(f"Rewrite this: {word}", word if rng.random() < 0.8 else word[::-1] + "d")

    assert sum(one.answer in one.question for one in drawn(balanced(Toy(make)), "train")) < 60


def test_a_held_out_set_stays_balanced_when_it_takes_every_problem():
    def make(rng):
        return Problem(f"Case {(number := rng.randrange(1500))}?", "no" if number % 5 else "yes")

    assert excess({one.question: one for one in drawn(balanced(Toy(make)), "test", 800)}.values()) < 0.1


def test_an_even_task_keeps_its_problems_and_is_surveyed_briefly():
    def make(rng):
        return Problem(f"Double {(number := rng.randrange(10**6))}.", str(2 * number))

    surveyed, plain = balanced(Toy(make)), Toy(make)
    assert drawn(surveyed, "train", 50) == drawn(plain, "train", 50)
    assert surveyed.calls - plain.calls == 64


def test_a_level_with_one_answer_neither_runs_dry_nor_slows_down():
    task = balanced(Toy(lambda rng: Problem(f"{rng.random()} * 0?", "0")))
    drawn(task, None, 1)
    task.calls = 0
    assert len(drawn(task, None, 50)) == task.calls == 50


def test_a_rare_crash_in_the_survey_spoils_no_other_problem():
    crash = random.Random(0).random()
    task = balanced(Toy(lambda rng: Problem("Why?", str(1 / (rng.random() - crash)))))
    assert len(drawn(task, None, 5)) == 5


def test_a_users_task_is_left_as_it_is():
    task = rltasks.make(Toy(mostly_yes)).entries[0].task
    assert excess(drawn(task, "train")) > 0.3


def problems_of(spec, split="train", count=300):
    return [sample.problem for sample in rltasks.mix([spec]).samples(count, split)]


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(
    "spec",
    [
        {"name": "gcd", "levels": 3},
        {"name": "syllogism", "levels": 0},
        {"name": "rotten_oranges", "levels": 0},
        {"name": "letter_counting", "config": {"min_words": 12, "max_words": 14}},
        {"name": "binary_alternation", "levels": [{"min_n": 30, "max_n": 60}]},
    ],
    ids=lambda spec: spec["name"],
)
def test_built_in_tasks_have_no_winning_constant(spec, split):
    assert excess(problems_of(spec, split)) < 0.1


@pytest.mark.filterwarnings("ignore:Only", "ignore:gcd has too few")
@pytest.mark.parametrize("most", [100, 150])
def test_a_held_out_set_that_takes_every_gcd_problem_has_no_winning_constant(most):
    assert excess(problems_of({"name": "gcd", "config": {"min_value": 2, "max_value": most}}, "test", 400)) < 0.1


@pytest.mark.parametrize(
    ("name", "lazy"),
    [
        ("string_insertion", lambda question: question.split()[-1]),
        ("string_manipulation", lambda question: question.split()[-1]),
        ("rotate_matrix", lambda question: question.rpartition(":\n")[2].strip()),
        ("modulo_grid", lambda question: question.partition("\n\n")[2].replace("❔", "❌")),
    ],
)
def test_built_in_tasks_do_not_pay_for_their_input(name, lazy):
    assert sum(lazy(problem.question) == problem.answer for problem in problems_of(name)) < 0.11 * 300


def test_a_share_that_the_user_sets_is_kept():
    problems = problems_of({"name": "course_schedule", "config": {"p_solvable": 0.9}})
    assert sum(problem.answer == "True" for problem in problems) > 0.8 * 300


def test_remade_items_are_right_and_within_their_config():
    for problem in problems_of(
        {"name": "gcd", "config": {"min_value": 50, "max_value": 90, "max_numbers": 4}}, count=60
    ):
        numbers = list(map(int, problem.question.partition(": ")[2].partition(".")[0].split(", ")))
        assert problem.answer == str(gcd(*numbers)) and all(50 <= number <= 90 for number in numbers)
    for problem in problems_of(
        {"name": "string_insertion", "config": {"min_string_length": 6, "max_string_length": 6}}, count=60
    ):
        given = problem.question.split()[-1]
        at = next((at for at in range(3) if given[at : at + 4] in "ABCDEABC"), None)
        assert len(given) == 6
        assert problem.answer == (given if at is None else given[: at + 4] + given[at] + given[at + 4 :])
    for problem in problems_of({"name": "modulo_grid", "config": {"max_holes": 2}}, count=30):
        grid = problem.question.partition("\n\n")[2]
        assert {given for given, cell in zip(grid, problem.answer, strict=True) if given != cell} == {"❔"}
        assert grid.count("❔") <= 2
    assert {problem.answer for problem in problems_of("maze", count=60)} == set(map(str, range(5, 11)))


def test_a_problem_is_the_same_in_a_process_that_starts_elsewhere():
    code = """
import json, rltasks
from rltasks.problems.generating import generate_one
task = rltasks.make("number_sequence", levels=2).entries[0].task
made = {seed: generate_one(task, 2, ["train", "test"][seed % 2], seed)[0][0] for seed in range(39, -1, -1)}
print(json.dumps([made[seed] for seed in range(40)]))
"""
    there = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": "7"}, text=True)
    (entry,) = rltasks.make("number_sequence", levels=2).entries
    here, _ = generate([ProblemSpec(entry, 2, ["train", "test"][seed % 2], seed) for seed in range(40)])
    assert json.loads(there) == [problem.question for problem in here]


@pytest.mark.parametrize(
    ("name", "config", "count"),
    [
        ("coin_flip", {}, 13),
        ("coin_flip", {"max_trials": 5}, 3),
        ("family_relationships", {}, 9),
        ("modulo_grid", {}, 6),
        ("n_queens", {}, 5),
        ("syllogism", {}, 4),
        ("syllogism", {"allow_no": False}, 3),
        ("tower_of_hanoi", {"max_disks": 5}, 3),
    ],
)
def test_widened_ladders_have_as_many_levels_as_old_checkpoints_expect(name, config, count):
    assert gym.load(name, True, config=config).levels == count


def test_the_tables_name_real_tasks():
    assert {*skews.COST_OF, *skews.RATES} <= {*gym.names(), *(f"core:{name}" for name in core.ALL_TASKS)}


@pytest.mark.slow
@pytest.mark.parametrize("name", list_tasks())
def test_every_level_passes_the_check(name):
    report = check(rltasks.make(name, levels="all"), seconds=20)
    texts = [text for level in report.levels for text in level.faults + level.warnings]
    assert [text for text in texts if text.startswith("Always")] == []
