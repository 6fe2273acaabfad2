"""Known faults of reasoning-gym 0.1.25 don't reach a user. The expected scores are model-labelled.

Other files cover the remaining faults. test_contract.py tries junk, hedges and harmless spellings on every task,
test_answers.py has the wrong answers that upstream pays in full, and test_loading.py has stalls and leaked state.
"""

import json
import os
import random
import subprocess
import sys

import pytest

import rltasks
from rltasks.sources import gym
from rltasks.sources.gym import codeio
from rltasks.sources.gym.rule import BrokenItem, GymItem
from rltasks.task import Problem
from tests.support.gym_items import scores, usable

pytestmark = pytest.mark.filterwarnings("ignore:.*too few distinct", "ignore:Only .* distinct")

RUN_THE_ANSWER = """binary_matrix countdown intermediate_integration n_queens polynomial_multiplication puzzle24
simple_integration spiral_matrix string_insertion""".split()  # noqa: SIM905
WHOLE_NUMBERS = """aiw basic_arithmetic binary_alternation chain_sum circuit_logic count_bits count_primes gcd
gsm_symbolic largest_island lcm leg_counting letter_counting maze number_sequence products rotten_oranges
self_reference simple_equations simple_geometry""".split()  # noqa: SIM905
WORDS = "acre course_schedule isomorphic_strings mahjong_puzzle ransom_note syllogism tsumego zebra_puzzles".split()  # noqa: SIM905


def first(name, **config):
    return usable(name, 3, **config)[0][0]


def stored(name, reference):
    return Problem("", reference, task=name, source=name)


@pytest.mark.parametrize("name", RUN_THE_ANSWER)
def test_an_answer_is_never_run(name, tmp_path):
    answers = [f"open({str(tmp_path / 'ran')!r}, 'w').close()", "9**9**9**9", "exit()"]
    assert scores(first(name), answers, True) == [0, 0, 0]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("boxnet", ["0", "7", "[3, 4]", "1e999999999"]),
        ("calendar_arithmetic", ["9" * 400, "9" * 5000]),
        ("coin_flip", ["1e400", "1e999999999", "0"]),
        ("complex_arithmetic", ["nan", "nan + nani"]),
        ("game_of_life", ["{}", '{"row": 0}']),
        ("game_of_life_halting", ["anything", "True or False"]),
        ("prime_factorization", ["It has two factors", "{}", "[]"]),
        ("propositional_logic", ["(" * 3000 + "P" + ")" * 3000]),
    ],
)
def test_answers_that_upstream_raises_on_hangs_on_or_pays_score_0(name, answers):
    for problem, _ in usable(name, 6):
        assert set(scores(problem, answers, True)) == {0}


@pytest.mark.parametrize("name", WHOLE_NUMBERS)
def test_a_number_counts_by_its_value_and_not_by_containing_the_reference(name):
    assert scores(stored(name, "14"), ["14.0", "-14", "114", "14.9"], True) == [1, 0, 0, 0]


@pytest.mark.parametrize("name", WORDS)
def test_case_is_ignored_where_it_means_nothing(name):
    assert scores(stored(name, "True"), ["true", "TRUE", "untrue"], True) == [1, 1, 0]


def test_a_right_integral_must_be_worked_out():
    for name in ("intermediate_integration", "simple_integration"):
        problem = first(name)
        unsolved = "Integral({integrand}, {variable})".format(**problem.data)
        assert scores(problem, [problem.answer, unsolved]) == [1, 0]


@pytest.mark.parametrize(
    ("name", "config", "near_miss"),
    [
        ("word_ladder", {"min_word_length": 3, "max_word_length": 3}, lambda answer: answer[:-4]),
        ("decimal_arithmetic", {"precision": 14}, lambda answer: f"{float(answer) + 1e-5:.12f}"),
        ("rearc", {"board_format_opts": {"col_delimiter": ","}}, lambda answer: f"{answer},0"),
        ("time_intervals", {"task_types": ["date"], "max_date_difference_days": 9}, lambda answer: f"1{answer}"),
    ],
)
def test_a_stored_problem_is_scored_under_its_own_config(name, config, near_miss):
    problem = Problem.loads(first(name, **config).dumps())
    assert scores(problem, [f"{problem.answer}.", near_miss(problem.answer)]) == [1, 0]


@pytest.mark.parametrize("name", ["base_conversion", "codeio", "string_manipulation"])
def test_no_reference_is_empty(name):
    config = {"base_conversion": {"max_value": 40}, "string_manipulation": {"max_string_length": 5}}.get(name)
    assert all(answer.strip() for answer in rltasks.make(name, config).dataset(20)["answer"])


def test_codeio_drops_a_huge_output():
    item = GymItem("Can you predict the output?", json.dumps([0] * 100_000), {"input_data": {"n": 1}}, None, 0)
    with pytest.raises(BrokenItem, match="too long"):
        codeio.RULES["codeio"].repair(item)


def test_codeio_runs_no_program_that_writes_files():
    run = codeio.guard(lambda *args: pytest.fail("The program was run."))
    with pytest.raises(BrokenItem, match="files"):
        run("def main_solution():\n    open('result', 'w')", "", random.Random(0))


def test_tasks_with_irregular_metadata_fit_in_one_arrow_table():
    names = ["codeio", "futoshiki", "graph_color", "knights_knaves"]
    rows = rltasks.mix(names).dataset(8)[:]
    assert {Problem.loads(problem).source for problem in rows["problem"]} == set(names)


def test_generators_print_nothing_and_ignore_the_callers_hash_seed(tmp_path):
    code = """
import json, sys, rltasks
with open(sys.argv[1], "w") as file:
    json.dump([list(rltasks.make(name).dataset(2)["problem"]) for name in sys.argv[2:]], file)
"""
    names = ["isomorphic_strings", "polynomial_multiplication", "ransom_note", "knight_swap", "word_ladder"]
    names += ["bf", "codeio", "tower_of_hanoi"]
    environ = {**os.environ, "PYTHONHASHSEED": "11", "RLTASKS_WORKERS": "1"}
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "rows.json", *names], env=environ) == b""
    here = [list(rltasks.make(name).dataset(2)["problem"]) for name in names]
    assert json.loads((tmp_path / "rows.json").read_text()) == here


@pytest.mark.parametrize(
    "name", ["coin_flip", "prime_factorization", "string_splitting", "string_synthesis", "tower_of_hanoi"]
)
def test_tasks_with_few_questions_share_none_between_splits(name):
    train = rltasks.make(name, seed=1).dataset(150)["question"]
    test = rltasks.make(name, seed=2).dataset(8, split="test")["question"]
    assert len(test) and set(train).isdisjoint(test)


@pytest.mark.parametrize("name", ["caesar_cipher", "knight_swap", "modulo_grid", "rubiks_cube", "survo"])
def test_every_level_of_an_invalid_curriculum_is_repaired(name):
    from rltasks.sources.gym.configs import build

    configs = gym.load(name, True).configs
    assert len(configs) > 1
    for config in configs:
        assert vars(build(name, config)).items() >= config.items()  # `build` runs upstream's validation


@pytest.mark.parametrize("name", ["acre", "gsm_symbolic", "list_functions"])
def test_a_task_without_a_curriculum_has_one_level(name):
    assert gym.load(name, True).levels == 1
