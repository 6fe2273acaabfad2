"""The scorer of a dataset's rows: options, wherever they are listed, and numeric scoring."""

import pytest

import rltasks
from rltasks.sources.hf.choices import listed
from rltasks.sources.hf.scorer import RowScorer
from rltasks.task import Problem

LISTINGS = [
    "\n(A) 64\n(B) 72\n(C) 81\n(D) 98",
    "\nA. 64\nB. 72\nC. 81\nD. 98\n\nGive the letter.",
    " A)64 B)72 C)81 D)98",
    " (a) $64$, (b) $72$, (c) $81$ or (d) $98$.",
    "\nA: 64\nB: 72\nC: 81\nD: 98",
    r" $\textbf{(A) }64 \qquad\textbf{(B) }72\qquad \textbf{(C)}\ 81\qquad\mathrm{(D)}~98$",
    " Ask A. Smith.\n**A.** 64\n**B.** 72\n**C.** 81\n**D.** 98",
]
RIGHT = ["B", "(b)", "72", "72.0", "(B) 72", "B. $72$", r"\textbf{(B)}\ 72", "72 (B)", "Option B", "x = 72"]
WRONG = [
    "A",
    "64",
    "98",
    "E",
    "(B) 64",
    "(A) 72",
    "64 (B)",
    "72 (C)",
    "B or C",
    "B, C",
    "72 or 81",
    "9 \\times 8",
    "not B",
]


def score(answer, question, gold, **data):
    problem = Problem(question, gold, data)
    verdict = RowScorer().score(answer, problem)
    assert RowScorer().quick_score(answer, problem) in (None, verdict)
    return verdict


@pytest.mark.parametrize("listing", LISTINGS)
@pytest.mark.parametrize(
    ("gold", "data"),
    [("B", {}), (r"\text{(B)}", {}), ("72", {}), ("B. 72", {}), ("B", {"scoring": "multiple_choice"})],
)
def test_a_letter_and_its_value_stand_for_each_other(listing, gold, data):
    question = "What is 9 times 8?" + listing
    assert [answer for answer in RIGHT + WRONG if score(answer, question, gold, **data)] == RIGHT


def test_options_of_equal_value_are_told_apart():
    question = r"Which is in lowest terms? (A) $\frac{2}{4}$ (B) $\frac{1}{2}$ (C) $\frac{3}{6}$"
    for gold in ("B", r"\frac{1}{2}"):
        assert [score(answer, question, gold) for answer in ("B", "1/2", "A", r"\frac{2}{4}", "2/4")] == [1, 1, 0, 0, 0]


def test_an_option_may_be_a_formula_in_any_spelling():
    question = r"Factor $x^2-1$. (F) $x(x-1)$ (G) $e$ (H) $(x+1)^2$ (J) $a - b$ (K) $(x-1)(x+1)$"
    assert [score(answer, question, "K") for answer in ("(x+1)(x-1)", "x^2-1", "e", "a - b")] == [1, 0, 0, 0]
    assert score("a-b", question, "J") == score("J", question, "a - b") == score("G", question, "e") == 1


def test_options_from_a_column_are_compared_as_mathematics():
    data = {"scoring": "multiple_choice", "choices": ["5 m", "5 km", r"$\frac12$"]}
    assert [score(answer, "Well?", "C", **data) for answer in ("0.5", "C. 1/2", "5")] == [1, 1, 0]
    assert [score(answer, "Well?", "A", **data) for answer in ("5 metres", "5")] == [1, 0]


def test_points_and_parts_of_a_question_are_no_options():
    assert listed("Find P(A) and P(B), where f(a) = f(b).") == {}
    question = "(a) Find 2 + 3. (b) Double it."
    assert [score(answer, question, "10") for answer in ("10", "b")] == [1, 0]


def test_numeric_scoring_does_not_pay_for_the_division_that_was_asked():
    assert [score(answer, "What is 391/17?", "23", scoring="numeric") for answer in ("391/17", "23 cm")] == [0, 1]
    loosely = {"scoring": "numeric_tolerance", "tolerance": 0.01}
    assert [score(answer, "Divide: 22/7", "3.14", **loosely) for answer in ("22/7", "3.143")] == [0, 1]
    assert score("22/7", "Estimate pi.", "3.14", **loosely) == 1


def test_multiple_choice_scoring_takes_a_value_as_the_reference(tmp_path):
    (tmp_path / "test.csv").write_text("question,answer\nWhat is 9 times 8? (A) 64 (B) 72 (C) 81,72\n")
    env = rltasks.make(f"hf:{tmp_path}/test.csv", scoring="multiple_choice")
    rows = [env.samples(split="test")[0].problem.dumps()] * 3
    assert env.reward_funcs()[0](completions=["B", "72", "A"], problem=rows) == [1, 1, 0]
