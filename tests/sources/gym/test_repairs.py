"""Items whose reference upstream gets wrong, checked against their question text."""

import re
from datetime import datetime
from fractions import Fraction

import numpy as np
import pytest

import rltasks
from tests.support.gym_items import entries, usable


@pytest.mark.parametrize("parentheses", [True, False])
def test_basic_arithmetic_follows_precedence(parentheses):
    for problem, metadata in usable("basic_arithmetic", 200, allow_parentheses=parentheses, max_digits=2):
        assert eval(re.sub(r"\d+", r"F(\g<0>)", metadata["expression"]), {"F": Fraction}) == int(problem.answer)


def test_every_real_root_is_listed():
    for problem, metadata in usable("polynomial_equations", 12, min_degree=3, min_terms=6, max_terms=6):
        polynomial = eval(metadata["polynomial_expr"], {metadata["variable"]: np.polynomial.Polynomial([0, 1])})
        roots = sorted({round(root.real, 4) for root in polynomial.roots() if abs(root.imag) < 1e-7})
        assert list(map(float, problem.answer.split(","))) == pytest.approx(roots, abs=1e-4)


def test_integrals_are_evaluated():
    only_by_parts = {"problem_types": ["polynomial_exp_trig"], "problem_type_weights": [1]}
    answers = [problem.answer for problem, _ in usable("intermediate_integration", 5, **only_by_parts)]
    assert len(answers) == 5
    assert any("sin" in answer for answer in answers)
    assert not any("Integral" in answer for answer in answers)


def test_mahjong_follows_its_rules():
    for problem, _ in usable("mahjong_puzzle", 100):
        hand = list(re.search(r"initial cards (\w+)", problem.question)[1])
        for added, removed in re.findall(r"Add an? (\w) card and remove an? (\w)", problem.question):
            runs = [{chr(ord(added) + start + step) for step in range(3)} for start in (-2, -1, 0)]
            chi = any(run - {added} <= set(hand) for run in runs)
            result = "Peng" if hand.count(added) >= 2 else "Chi" if chi else "Pass"
            hand.remove(removed)
            hand.append(added)
        assert problem.answer == result


def test_syllogisms_need_a_distributed_middle():
    fallacies = [
        problem.answer
        for problem, facts in usable("syllogism", 200, inversion_probability=0.0)
        if facts["premise1"].startswith("All") and facts["premise2"].startswith("Some")
    ]
    assert set(fallacies) == {"No"}


def test_relatives_are_named_from_the_first_persons_side():
    names = {"male_names": [f"M{at}" for at in range(20)], "female_names": [f"F{at}" for at in range(20)]}
    found = usable("family_relationships", 200, min_family_size=12, max_family_size=14, **names)
    female = {"mother", "sister", "daughter", "wife", "grandmother", "aunt", "niece", "daughter-in-law"}
    assert {"niece", "nephew", "daughter-in-law", "son-in-law"} <= {problem.answer for problem, _ in found}
    assert all((problem.answer in female) == facts["person1"].startswith("F") for problem, facts in found)


def test_reordered_sentences_are_in_the_book():
    from reasoning_gym.data import read_data_file

    book = " ".join(read_data_file("in_the_year_2889.txt").split())
    assert all(problem.answer in book for problem, _ in usable("sentence_reordering", 100))


def test_milliseconds_are_exact():
    for problem, _ in usable("time_intervals", 100, task_types=["time_ms"]):
        times = [*re.findall(r"\d\d:\d\d:\d\d\.\d+", problem.question), problem.answer, "00:00:00.0"]
        start, end, answer, zero = (datetime.strptime(time, "%H:%M:%S.%f") for time in times)
        assert end - start == answer - zero


def test_halting_boards_are_shown_whole_and_simulated():
    ((problem, _),) = usable("game_of_life_halting", 1, grid_size_x=50, grid_size_y=50)
    assert len(re.findall("[01]", problem.question.partition("Initial board:")[2])) == 2500
    long_diagonals = usable("game_of_life_halting", 20, max_simulation_steps=1)
    assert {problem.answer for problem, facts in long_diagonals if not facts["should_oscillate"]} == {"False"}


@pytest.mark.parametrize(
    ("name", "config", "broken"),
    [
        ("base_conversion", {"max_value": 2}, lambda facts: not facts["source_repr"]),
        ("simple_geometry", {}, lambda facts: facts["missing_angle_raw"] >= 180),
        ("power_function", {}, lambda facts: facts["base"] < 0 and facts["exponent"] % 2 == 0),
        ("aiw", {}, lambda facts: facts["task_type"] == "colleagues"),
    ],
)
def test_broken_items_are_dropped(name, config, broken):
    found = entries(name, range(40), **config)
    assert {(problem is None, bool(broken(facts))) for problem, facts in found} == {(True, True), (False, False)}


def test_sums_past_upstreams_precision_are_dropped():
    wide = {"min_digits": 20, "max_digits": 20, "min_decimal_places": 7, "max_decimal_places": 8}
    found = usable("decimal_chain_sum", 60, **wide)
    assert len(found) < 60
    for problem, facts in found:
        assert eval(re.sub(r"[\d.]+", r"F('\g<0>')", facts["expression"]), {"F": Fraction}) == Fraction(problem.answer)


def test_codeio_asks_only_for_outputs():
    assert all("predict the output" in problem.question for problem, _ in usable("codeio", 20))


@pytest.mark.filterwarnings("ignore:.*too few distinct")
def test_no_drawn_problem_has_an_empty_answer():
    assert any(problem.answer == "" for problem, _ in usable("ab", 40, length=2))
    assert all(sample.problem.answer for sample in rltasks.make("ab", {"length": 2}).samples(40))
