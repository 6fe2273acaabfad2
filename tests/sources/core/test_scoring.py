"""reasoning-core's rewards: right answers in any harmless spelling score 1, and nothing else does."""

import json
import random

import pytest

import rltasks
from rltasks.sources.core.tasks import QUICK_JUDGES, data_of
from rltasks.task import Problem
from tests.support import SHARED_DATA

pytest.importorskip("reasoning_core")

CASES = SHARED_DATA / "scorer_cases.jsonl"

PLAN = {
    "plan_cue": {"length": 2, "steps": []},
    "initial_true": [],
    "goal_true": ["a", "b"],
    "goal_false": [],
    "actions": [
        {"call": f"set({fact},x)", "pre_true": [], "pre_false": [], "add": [fact], "delete": []} for fact in "abc"
    ],
}
EDGES = {"edges": [[0, 1, 1], [1, 3, 1], [0, 2, 1], [2, 3, 1], [0, 3, 4]]}
REGEXES = {"qtype": "distinguishing", "regex_a": "(a|b)+", "regex_b": "c"}
PROOF = "3: 0 1 => bruno is trained\n4: 2 => clara is active\n5: @0 @1 => bruno helps clara"
SQUARES = {"f": "2*x^2 - 4*x + 5", "bound": "1", "vars": ["x"]}

# task, reference, metadata, right answers, wrong answers
EXAMPLES = [
    ("arithmetics", "1000", {}, ["1,000", "1000.0", "x = 1000"], ["1001", "10^3", "1000.0000000000000001", "1 0 0 0"]),
    ("arithmetics", "1 2", {}, ["1  2"], ["12", "2 1"]),
    ("equation_system", "-4", {"query_variable": "X1"}, ["X1 = -4", "X_1=-4"], ["4", "X2 = -4", "X1 = 3 or X1 = -4"]),
    ("equation_system", "No solution", {}, ["no solution", "'No solution'"], ["Multiple solutions", "0"]),
    ("coreference", "John", {}, ["john"], ["Mary John", "Mary, John"]),
    ("reference_tracking", "x2", {}, ["X2"], ["x1 x2", "x22"]),
    ("analogical_case_matching", "None", {}, ["none"], ["M1"]),  # a missing answer is not the word "None"
    ("most_probable_outcome", "equal", {}, ["Equal"], ["A"]),
    ("math_word_problem", "12", {}, ["12.0"], ["11", "13"]),
    ("equation_system", "7", {}, [], ["6", "8"]),
    ("belief_tracking", "bin", {}, ["the bin"], ["the", "box or bin"]),
    ("qualitative_causal_reasoning", "no_effect", {}, ["No effect"], ["effect"]),
    ("metamath_core_select", "C", {}, ["c"], ["A B C"]),
    ("analogical_case_matching", "M2", {}, ["m2"], ["anything but M2", "M1 M2", "None"]),
    ("grid_navigation", "(4, 3)", {}, ["(4,3)", "4, 3"], ["(3, 4)", "(4, -3)", "(43)", "(4, 3) (1, 1)"]),
    ("systems_trace", "[0, 9) [9, 18)", {}, ["[0,9), [9,18)"], ["[0, 9] [9, 18]", "[9, 18) [0, 9)"]),
    ("logic_qa", "box, map", {}, ["Box,map", "map, box"], ["box", "box, map, key"]),
    ("most_probable_evidence", "1 3 4", {}, ["1, 3, 4", "[4, 1, 3]"], ["134", "0 1 3 4", "1 3"]),
    ("attribute_grammar", "abb", {}, ['"abb"'], ["ABB", "a bb"]),
    ("regex_following", "000", {}, [], ["0", "0.0", "0000"]),
    ("regex_following", "**", {}, ["`**`"], ["*", "***"]),
    ("rewrite_system", "add(c,2)", {}, ["add( c, 2 )"], ["add(2,c)", "wrong normal_form: add(c,2)"]),
    ("combinatorics_formula", "3*C(9,2)", {}, ["3 * C(9, 2)", r"3 \cdot \binom{9}{2}"], ["108", "3*P(9,2)"]),
    ("syntax_error_detection", "ERROR ]@1", {}, ["error ']' @1"], ["ERROR ]", "ERROR )@1"]),
    ("constrained_continuation", "[ role ]", {}, ["[role]"], ["role", "( role )"]),
    ("parsing_derivation", "R1 R3", {}, ["R1, R3"], ["R3 R1", "not R1 R3"]),
    ("planar_geometry_relations", "(2, -1/2)", {}, [r"(2, -\frac{1}{2})", "2,-0.5"], ["(2, 1/2)", "(2, -1/2, 0)"]),
    ("controlled_code_execution", "[1, -4]", {}, ["[1,-4]"], ["(1, -4)", "[True, -4]", "[1, 0-4]", "[1, -4] # or not"]),
    ("code_analysis", "[]", {"query_type": "states"}, ["[ ]"], ["junk", "[(1,)]"]),
    ("code_analysis", "[(0, 'a'), (1, 'b')]", {"query_type": "states"}, ['[[1,"b"],[0,"a"]]'], ["[(0, 'a')]"]),
    ("code_analysis", "[(0, 'a'), (1, 'b')]", {"query_type": "witness"}, ["[(0,'a'),(1,'b')]"], ["[(1,'b'),(0,'a')]"]),
    ("set_missing_element", "{}", {}, ["set()", "∅", r"\{\}"], ["''", "{1}", "None"]),
    ("set_expression", "{'a', 'b'}", {}, ['{"b", "a"}'], ["'ab'", "{'a'}", "{'a': 1, 'b': 2}", "[['a']]"]),
    ("graph_pathfinding", "0 1 3", EDGES, ["0 -> 1 -> 3", "[0, 1, 3]"], ["0 2 3", "0 3", "None"]),
    ("table_qa", "a,45\nb,16", {"query": "SELECT x"}, ["b, 16.0\na, 45"], ["a,45.01\nb,16", "c,1\na,45\nb,16"]),
    ("table_qa", "a,45\nb,16", {"query": "SELECT x ORDER BY y"}, ['"a",45\n\nb,16'], ["b,16\na,45"]),
    (
        "logic_derivation",
        PROOF,
        {},
        ["4: 2 -> Clara is active.\n3: 1, 0 -> Bruno is trained.\n5: @1 @0 -> Bruno helps Clara."],
        [PROOF.replace("is active", "is not active"), PROOF.replace("@1", "@2"), PROOF.replace("bruno helps", "?")],
    ),
    ("planning", "set(a,x)\nset(b,x)", PLAN, ["1. set(b, x)\n2. set(a, x)"], ["set(a,x)\nset(c,x)", "set(a,x)"]),
    ("regex_reasoning", "a", REGEXES, ["b", '"c"'], ["ab", "d", "a or b"]),
    ("lambda_reduction", r"(\x0.x0)", {}, ["λy.y", r"\lambda z. z"], [r"(\f.f) (\x.x)", r"\x.y", "(" * 5000]),
    ("function_manipulation", "-5/6", {}, [r"-\frac{5}{6}", "- 5 / 6"], ["-10/12", "1/6 - 1", "-5/0", "1e999999999"]),
    ("function_manipulation", "3", {}, [], ["9**9**9**9", "99999999!"]),
    (
        "function_manipulation",
        "1/2*x^2 + x",
        {},
        ["x + x**2/2", r"h(x) = \frac{1}{2}x^{2} + x"],
        ["x*(x/2 + 1)", "x^2/2 + 2*x - x", "((x^64)^64)^64 + x"],
    ),
    (
        "sequential_induction",
        "n * U[n - 1] + 3",
        {},
        ["U[n] = 3 + U[n-1]*n", "n U_{n-1} + 3"],
        ["n*U[n-2] + 3", "9**9**9**9", "99999999!", "expand(n*U[n-1] + 3)", "open('ran', 'w')"],
    ),
    *(
        ("inverse_math", reference, {"mode": mode, **data}, right, wrong)
        for mode, reference, data, right, wrong in [
            (
                "integral",
                "log(x) + x*exp(x)",
                {"integrand": "1/x + (x + 1)*exp(x)"},
                [r"\ln|x| + xe^x + C"],
                ["log(x)"],
            ),
            ("integral", "exp(x) - exp(-x)", {"integrand": "exp(x) + exp(-x)"}, ["2 sinh(x)"], ["Integral(exp(x), x)"]),
            (
                "factor",
                "2*(x - 1)*(x + 1)^2",
                {"poly": "2*x^3 + 2*x^2 - 2*x - 2"},
                ["-2(1 - x)(x+1)(x+1)"],
                ["2*(x^2 - 1)*(x + 1)", "(2*x - 2)*(x + 1)^2", "2*x^3 + 2*x^2 - 2*x - 2", "(x - 1)*(x + 1)^2"],
            ),
            ("equation", "-sqrt(2), sqrt(2)", {}, [r"x = \pm\sqrt{2}", "{2^(1/2), -sqrt(2)}"], ["sqrt(2)", "none"]),
            ("equation", "none", {}, ["No real solutions"], ["0"]),
            ("eigen", "1, 1, 4", {}, ["[1,1,4]"], ["1, 4", "1e999999999"]),
            ("minimum", "-3/2", {}, ["-1.5"], ["3/2", "0 = -3/2", "frac{"]),
            ("sum", "n*(n + 1)/2", {}, [r"\frac{n^2+n}{2}"], ["n^2/2"]),
            ("recurrence", "(-2)^n", {}, ["a(n) = (-1)^n * 2^n"], ["-2^n"]),
            ("sos", "2*(x - 1)^2 + 2", SQUARES, ["x^2 + (x-2)^2"], ["2*x^2 - 4*x + 4", "3*(x-1)^2 - (x-1)^2 + 2"]),
            ("claim", "proof: 2*(x - 1)^2 + 2", SQUARES, ["Proof: x^2 + (x-2)^2"], ["counterexample: x = 1"]),
            (
                "claim",
                "counterexample: x = 1",
                {**SQUARES, "bound": "5"},
                ["counterexample: x = 1/2"],
                ["counterexample: x = 0", "counterexample: x = 1 + sqrt(-1)", "proof: 2*(x-1)^2 - 2"],
            ),
            ("ideal", "a = y, b = 0", {"f1": "x", "f2": "y", "g": "x*y"}, ["a = 0, b = x"], ["a = 1, b = 1", "a = y"]),
            ("ode", "exp(C + x)", {"ode": "y' = y"}, ["y = C e^x"], ["exp(x)", "exp(x) + C - C", "C*exp(-999)", "C*x"]),
            (
                "ode",
                "C1*sin(x) + C2*cos(x)",
                {"ode": "y'' + y = 0", "order": 2},
                [r"C_1 \cos(x + C_2)"],
                ["(C1 + C2)*sin(x)", "C1*sin(x)"],
            ),
        ]
    ),
]


def scores(task, reference, metadata, answers, question="Break ties lexicographically.", **settings):
    """Through a reward function that has only the stored row to go by."""
    problem = Problem(question, reference, data_of(task, metadata), task=f"core:{task}", source=f"core:{task}")
    reward = rltasks.make("core:arithmetics", **settings).reward_funcs()[0]
    completions = ["" if answer is None else f"<answer>{answer}</answer>" for answer in answers]
    return reward(completions=completions, problem=[problem.dumps()] * len(answers))


@pytest.mark.filterwarnings("error:The scorer")
@pytest.mark.parametrize(
    ("task", "reference", "metadata", "right", "wrong"), EXAMPLES, ids=[row[0] for row in EXAMPLES]
)
def test_right_answers_score_1_and_others_0(task, reference, metadata, right, wrong, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    right = [*right, reference, f"**{reference}**", f"${reference}$.", f"\\boxed{{{reference}}}"]
    wrong = [*wrong, None, "", "nan", f"not {reference}", f"{reference} or 77"]
    expected = dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)
    assert dict(zip(expected, scores(task, reference, metadata, list(expected)), strict=True)) == expected
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("task", "reference", "metadata", "near", "credit"),
    [
        ("arithmetics", "-18", {}, "-17", 0.591),
        ("graph_successors", "1 2 3 4", {}, "1 2 3 0", 0.75),
        ("graph_pathfinding", "0 1 3", EDGES, "0 3", 0.5),
        ("set_expression", "{1, 2}", {}, "{1}", 0.5),
        ("parsing_derivation", "R1 R2", {}, "R1 R3", 0.5),
        ("string_transduction", "aeae", {}, "aeaa", 0.75),
        ("constrained_continuation", "a b", {}, "a a", 0.5),
        ("regex_reasoning", "a", REGEXES, "ab", 0.5),
    ],
)
def test_partial_credit_is_for_attempts_only(task, reference, metadata, near, credit):
    answers = [near, "nan", "None", "I do not know", f"not {reference}"]
    found = scores(task, reference, metadata, answers, "s ::= 'a' 'b'", partial_credit=True)
    assert found == pytest.approx([credit, 0, 0, 0, 0], abs=1e-3)


def test_a_proof_must_be_whole():
    lines = PROOF.splitlines()
    cut_short = ["\n".join(lines[:2]), "\n".join(line.partition("=>")[0] + "=>" for line in lines)]
    assert scores("logic_derivation", PROOF, {}, cut_short, partial_credit=True) == [0, 0]


def test_no_judge_raises_on_mangled_answers():
    from rltasks.sources.core.tasks import CoreScorer

    rng = random.Random(0)
    pieces = [*"()[]{}\\,.:;'\"@=|^/-*\n\0 019xnC²٣\ud800", "9" * 5000, "=>", "\\frac", "1e999", "U[n-1]", "log"]
    for task, reference, metadata, right, wrong in EXAMPLES:
        problem = Problem("?", reference, data_of(task, metadata))
        for _ in range(300 if task in QUICK_JUDGES else 30):
            text = rng.choice([reference, *right, *wrong])
            at = rng.randint(0, len(text))
            mangled = text[:at] + "".join(rng.choices(pieces, k=rng.randint(0, 3))) + text[at + rng.randint(0, 2) :]
            assert 0 <= CoreScorer(task).score(mangled, problem) <= 1


@pytest.mark.skipif(not CASES.exists(), reason="the shared test data is absent")
def test_the_audited_cases_give_their_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = [case for case in map(json.loads, CASES.read_text().splitlines()) if "entry" in case]
    assert len(cases) > 100
    for case in cases:
        entry = case["entry"]
        found = scores(case["task"], entry["answer"], json.loads(entry["metadata"]), [case["answer"]], entry["prompt"])
        assert found == [case["should_score"]], (case["task"], case["answer"])
    assert not list(tmp_path.iterdir())
