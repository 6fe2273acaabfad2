"""Configs, levels and determinism."""

import datetime
import json
import os
import re
import subprocess
import sys

import pytest

import rltasks
from rltasks.errors import ConfigError
from rltasks.sources import gym
from tests.support.gym_items import entries, usable


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("chain_summ", {}, "Did you mean 'chain_sum'"),
        ("chain_sum", {"max_term": 3}, "Did you mean 'max_terms'"),
        ("chain_sum", {"max_terms": "many"}, "`max_terms` of chain_sum takes a whole number"),
        ("chain_sum", {"max_terms": 2.5}, "takes a whole number"),
        ("chain_sum", {"max_terms": True}, "takes a whole number"),
        ("chain_sum", {"allow_negation": "no"}, "true or false"),
        ("chain_sum", {"min_terms": 0}, "min_terms must be positive"),
        ("chain_sum", {"seed": 1}, "pass `seed` to make"),
        ("chain_sum", {"size": 1}, "env.dataset"),
        ("power_function", {"min_exponent": 9, "max_exponent": 2}, "`min_exponent` .* is above"),
        ("basic_arithmetic", {"whitespace": "singel"}, "Did you mean 'single'"),
        ("word_sorting", {"transformation": "upercase"}, "Did you mean 'uppercase'"),
        ("rearc", {"board_format_opts": {"col_delimeter": ","}}, "Did you mean 'col_delimiter'"),
        ("time_intervals", {"min_date": "soon"}, "a value like '1900-01-01'"),
        ("spell_backward", {"min_word_len": 30, "max_word_len": 40}, "no usable problem"),
        ("spell_backward", {"data_file": "missing.txt"}, "missing.txt"),
    ],
)
def test_bad_configs_fail_at_load(name, config, message):
    with pytest.raises(ConfigError, match=message):
        gym.load(name, False, config=config)


@pytest.mark.parametrize(
    ("name", "config", "shown"),
    [
        ("word_sorting", {"transformation": "uppercase"}, lambda problem: problem.answer == problem.answer.upper()),
        ("puzzle24", {"operators": ["+", "*"]}, lambda problem: "operators +, *." in problem.question),
        ("count_bits", {"min_n": "1e3", "max_n": 1999.0}, lambda problem: "number 1" in problem.question),
        ("aiw", {"task_types": "friends", "task_type_weights": 1}, lambda problem: "friends" in problem.question),
        (
            "time_intervals",
            {"task_types": ["date"], "min_date": "2001-01-01", "max_date": datetime.date(2001, 12, 31)},
            lambda problem: "2001" in problem.question,
        ),
    ],
)
def test_yaml_values_take_upstreams_types(name, config, shown):
    assert shown(rltasks.make(name, config).samples(1)[0].problem)


def numbers_in(text):
    return [int(number) for number in re.findall(r"-?\d+", text)]


def matrix_shape(problem):
    rows = problem.question.rpartition(":\n")[2].partition("\n\n")[0].splitlines()
    return len(rows), len(rows[0].split())


@pytest.mark.filterwarnings("ignore:.*too few distinct")
@pytest.mark.parametrize(
    ("name", "config", "measure", "values"),
    [
        ("pool_matrix", {"min_rows": 4, "max_rows": 4, "max_cols": 3}, matrix_shape, {(4, 2), (4, 3)}),
        ("pool_matrix", {"max_rows": 2, "min_cols": 5, "max_cols": 5}, matrix_shape, {(2, 5)}),
        (
            "number_sequence",
            {"min_value": "0", "max_value": 40},
            lambda problem: set(numbers_in(f"{problem.question} {problem.answer}")) <= set(range(41)),
            {True},
        ),
        (
            "time_intervals",
            {"task_types": ["time"], "min_time": "12:00", "max_time": datetime.time(23)},
            lambda problem: all("12:00" <= time <= "23:00" for time in re.findall(r"\d\d:\d\d", problem.question)),
            {True},
        ),
        ("game_of_life", {"filled_cells_weights": 0.6}, lambda problem: problem.question.count("1") > 25, {True}),
        (
            "knight_swap",
            {"min_pieces": 1, "max_pieces": 2, "max_nodes": 7, "impossible_ratio": 0},
            lambda problem: problem.question.count("| w "),
            {1, 2},
        ),
    ],
)
def test_keys_that_upstream_ignores_are_honoured(name, config, measure, values):
    assert {measure(sample.problem) for sample in rltasks.make(name, config).samples(12)} == values


def test_levels_are_narrow_bands():
    terms = [(level["min_terms"], level["max_terms"]) for level in gym.load("chain_sum", True).configs]
    assert terms[:5] == [(2, 2), (3, 3), (4, 4), (5, 5), (6, 6)]
    assert gym.load("chain_sum", False).levels == gym.load("acre", True).levels == 1


def test_a_users_bound_clamps_each_level_and_duplicates_go():
    levels = gym.load("chain_sum", True, config={"max_terms": 3, "max_digits": 2}).configs
    assert [(level["min_terms"], level["min_digits"]) for level in levels] == [(2, 1), (3, 2)]
    assert all(level["max_terms"] == 3 for level in levels)
    assert {level["min_value"] for level in gym.load("gcd", True, config={"max_value": 50}).configs} == {1}


def test_a_level_that_the_users_config_makes_invalid_is_left_out():
    levels = gym.load("n_queens", True, config={"n": 6}).configs
    assert [level["max_remove"] for level in levels] == sorted({level["max_remove"] for level in levels} & {2, 4, 6})
    with pytest.raises(ConfigError, match="n must be between"):
        gym.load("n_queens", True, config={"n": 2})


def test_the_caller_never_imports_upstream():
    code = """
import pickle, sys, rltasks
env = rltasks.make("word_ladder", {"max_word_length": 4}, levels=0)
(sample,) = env.samples(1)
reward = pickle.loads(pickle.dumps(env.reward_funcs()[0]))
assert reward(completions=[sample.problem.answer, "no"], problem=[sample.problem.dumps()] * 2) == [1, 0]
assert not {"reasoning_gym", "sympy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


STATEFUL = {
    "decimal_chain_sum": {"min_digits": 6, "max_digits": 6},
    "decimal_arithmetic": {"precision": 5},
    "codeio": {},
    "pool_matrix": {},
    "list_functions": {},
    "gsm_symbolic": {},
    "acre": {"size": 10},
    "tsumego": {},
    "isomorphic_strings": {},
    "polynomial_multiplication": {},
    "number_sequence": {},
}


def test_items_are_the_same_whatever_ran_before_and_are_upstreams():
    """A fresh process makes the items in reverse order, beside `create_dataset`."""
    code = """
import json, sys, reasoning_gym
from rltasks.sources import gym
made = {}
gym.load_scorer("codeio").entry({"difficulty": 6}, 0, 0)
for name, config in reversed(json.loads(sys.argv[1]).items()):
    problems = [gym.load_scorer(name).entry(config, 42, at)[0] for at in reversed(range(6))][::-1]
    made[name] = [problem and problem.dumps() for problem in problems]
for name in ("gsm_symbolic", "acre", "tsumego", "number_sequence", "jugs", "arc_1d"):
    upstream = reasoning_gym.create_dataset(name, seed=7, size=10)
    for at in range(4):
        problem = gym.load_scorer(name).entry({"size": 10}, 7, at)[0]
        assert problem is None or problem.question == upstream[at]["question"]
print("\\n" + json.dumps(made))
"""
    command = [sys.executable, "-c", code, json.dumps(STATEFUL)]
    output = subprocess.check_output(command, text=True, env={**os.environ, "PYTHONHASHSEED": "0"})
    here = {
        name: [problem and problem.dumps() for problem, _ in entries(name, range(6), **config)]
        for name, config in STATEFUL.items()
    }
    assert json.loads(output.splitlines()[-1]) == here


def test_a_search_that_would_stall_is_cut_by_a_count():
    assert entries("jugs", [0], difficulty=150) == [(None, {})]
    assert len(usable("number_sequence", 300, min_terms=16, max_terms=16, max_complexity=5)) == 300


def test_metadata_is_json():
    for name in ("graph_color", "knights_knaves", "rearc", "aiw"):
        for _, metadata in entries(name, [0]):
            assert json.loads(json.dumps(metadata)) == metadata != {}
