"""An answer may name its value, give its unit, or repeat it in another form. It may not offer a second value."""

import random

import pytest

from rltasks.scoring.restating import bare_forms
from rltasks.sources.core.tasks import data_of
from rltasks.task import Problem
from tests.support.gym_items import scores

LEGS = "Now, how many legs are there in total if you have 3 birds, 2 million bees?"
JAR = "Iris has 3 apples. Mei has 9 more apples than Iris. How many apples does Mei have? Answer with a number."
BOOKS = "Which expression counts the outcomes?\nA. 7!\nB. C(8,2)\nC. 2*7!\nAnswer A-C."
COINS = {"rational": {"numerator": 20, "denominator": 64}}
PROOF = "3: 1 => bo is kind\n4: 0 @0 => al helps bo"

# Task, question, reference, data, right answers, wrong answers.
CASES = [
    ("leg_counting", LEGS, "152", {},
     ["152 legs", "152 Legs in total", r"152 \text{ legs}", "152 (legs)", "N = 152", "Total legs: 152 legs",
      "**152** legs", "6 + 146 = 152"],
     ["152 bees", "152 million", "152 legs or more", "152 or 153 legs", "150 = 152", "not N = 152", "N != 152",
      "N <= 152", "about 152", "≈ 152", "151.6 ≈ 152", "152 ≈ 150", "152 (150)", "N = 5 or N = 152", "maybe: 152",
      "304/2", "152 or 152", "152%", "6 + 140 = 152"]),
    ("maze", "What is the minimum number of steps to reach the goal?", "6", {}, ["6 steps", "6 moves"], ["6 goals"]),
    ("letter_counting", 'How many times does the letter "m" appear in: "a mom"?', "2", {}, ["2 times"], ["2 times 3"]),
    ("count_bits", "How many 1 bits are there in 7?", "3", {}, ["3 bits", "3 ones"], ["3 tens"]),
    ("gsm_symbolic", "A walk takes 3 hours. How many minutes is it?", "180", {}, ["180 minutes"], ["180 hours"]),
    ("gsm_symbolic", "A pen costs $5. How much do 2 cost?", "10", {}, ["10 dollars", "cost = $10"], ["10 cents"]),
    ("gcd", "Find the GCD of these numbers: 4, 6.", "2", {}, ["gcd(4, 6) = 2", r"\gcd(4,6)=2", "GCD: 2"], ["4 = 2"]),
    ("chain_sum", "State the answer: 6 + 4 + 5 =", "15", {}, ["6 + 4 + 5 = 15", "6+4+5 = 10+5 = 15"],
     ["6 + 4 + 5", "6 + 4 = 15", "6 + 4 + 5 =", "15 = 16"]),
    ("prime_factorization", "Find the prime factorization of 555.", "3 × 5 × 37", {},
     ["555 = 3 × 5 × 37", r"555 = 3 \times 5 \times 37", "3 x 5 x 37 = 555", "N = 3*5*37"],
     ["556 = 3 × 5 × 37", "555 = 15 × 37", "555 = 555"]),
    ("simple_integration", "Find the indefinite integral: ∫ 2*x dx", "x**2 + C", {"integrand": "2*x", "variable": "x"},
     ["F(x) = x**2 + C", "y = x^2", "∫ 2*x dx = x**2 + C", r"\int 2x \, dx = x^2 + C"],
     ["F(x) = 2*x", "x**3 = x**2 + C", "F(x) = x**3 or F(x) = x**2"]),
    ("polynomial_multiplication", "Simplify: (x + 1)*(x - 1)", "x**2 - 1", {}, ["(x+1)(x-1) = x^2 - 1"],
     ["(x+1)(x-1) = (x+1)(x-1)", "x^2 + 1 = x^2 - 1"]),
    ("simple_equations", "Solve for g: 2*g + 4 = 4 + 4", "2", {"variable": "g"}, ["g = 4/2 = 2"], ["2*g = 2", "y = 2"]),
    ("polynomial_equations", "Solve: 4*q**2 - 1 = 0", "-0.5, 0.5",
     {"variable": "q", "roots": [-0.5, 0.5], "with_repeats": 2},
     ["-1/2, 1/2", "q = ±0.5", "q_1 = -0.5 and q_2 = 0.5"], ["±0.5, 1", "q = 0.5 or q = 5"]),
    ("dice", "What are the odds?", "1543/2240", {},
     ["1543/2240 ≈ 0.6888", r"\frac{1543}{2240} \approx 0.689", "1543/2240 (≈ 68.9%)", "P = 3086/4480 = 1543/2240",
      "1543/2240 (about 69%)", "1543/2240 or 0.69"],
     ["1543/2240 ≈ 0.71", "1543/2240 ≈ 1", "1543/2240 or 1/2", "0.6888", "3086/4480 ≈ 0.6888", "1/2 ≈ 1543/2240"]),
    ("coin_flip", "What is the probability?", "0.3125", COINS, ["5/16 = 0.3125", "P(X=3) = 5/16", "0.3125 (5/16)"],
     ["1/3 ≈ 0.3125", "5/16 = 0.35"]),
    ("advanced_geometry", "Find its orthocenter.", "(-13.273, 0.500)", {"exact": [-146 / 11, 0.5]},
     ["(-146/11, 1/2)", "H = (-146/11, 1/2) ≈ (-13.273, 0.5)"], ["(1, 2) ≈ (-13.273, 0.5)"]),
    ("advanced_geometry", "Find the radius.", "1.414", {"exact": [2**0.5]},
     ["√2 ≈ 1.414", "r ≈ 1.414"], ["√3 ≈ 1.414"]),
    ("advanced_geometry", "Find angle B.", "17.103°", {"exact": [17.1027], "short": "17.10°"},
     ["∠B = 17.103°", "angle B = 17.1027° ≈ 17.103°"], ["18° ≈ 17.103°"]),
    ("bitwise_arithmetic", "Solve it.", "0x206e", {}, ["N = 0x206e"], ["0x34488 or 0x206e", "0x1 = 0x206e"]),
    ("family_relationships", "Is it her husband?", "son-in-law", {}, [], ["husband = son-in-law"]),
    ("base_conversion", "Convert it.", "212", {"target_base": 3}, ["212₃", "212 (base 3)"], ["212 (base 4)", "212₄"]),
    ("calendar_arithmetic", "On which day of the month?", "21", {}, ["21st"], ["22nd"]),
    ("core:reference_tracking", "Where is b2? Give a box tag.", "x2", {}, ["box x2"], ["not x2", "x1 x2", "row x2"]),
    ("propositional_logic", "", "P ∧ ¬R", {"forced": ["P", "¬R"]}, ["¬R ∧ P", "(P & ~R)", "P, not R", "P and ¬R"],
     ["P", "P ∧ R", "P ∨ ¬R", "P ∧ ¬R ∧ Q", "P ∧ ¬R ∧ R", "P ∧ (P → ¬R)", "¬(¬P ∨ R)"]),
    ("power_function", "Compute 2.5^3.", "1.56e+1", {}, ["2.5^3 = 15.625 ≈ 1.56e+1"], ["2.5^3"]),
    ("rotate_matrix", "Rotate it.", "1 2\n3 4", {}, ["Output:\n1 2\n3 4"], ["Wrong:\n1 2\n3 4"]),
    ("color_cube_rotation", "A red top and a blue side. What is the color?", "red", {},
     [], ["blue: red", "blue = red"]),
    ("core:arithmetics", "Evaluate 3.9 * 2.", "7.8", {}, ["39/5", r"\frac{39}{5}", "78/10", "7 4/5", "39/5 = 7.8"],
     ["3.9 * 2", "39/0", "38/5", "-39/5", "39/5 = 7.9", "7 + 4/5"]),
    ("core:arithmetics", "Evaluate (-39) / 5.", "-7.8", {}, ["-39/5 = -7.8"], ["-39/5", r"-\frac{39}{5}"]),
    ("core:arithmetics", "Evaluate 7 % 4.", "3", {}, ["7 % 4 = 3"], ["7 % 4", "6/2"]),
    ("core:math_word_problem", JAR, "12", {}, ["12 apples", "Mei = 12", "Mei: 12 apples"], ["Iris = 12", "12 pears"]),
    ("core:equation_system", "Solve for 'X1'.\nX1 + 3 = 0\nX2 = 0", "0", {"query_variable": "X1"}, ["X_{1} = 0"],
     ["X1 + 3 = 0", "X2 = 0"]),
    ("core:constraint_satisfaction", "1. x0 = 2\nWhat is x1?", "2", {}, ["x1 = 2"], ["x0 = 2"]),
    ("core:function_manipulation", "Compute $h'(2)$.", "-1/3", {}, ["h'(2) = -1/3", "-1/3 ≈ -0.333"], ["-1/3 ≈ 0.333"]),
    ("core:combinatorics_formula", BOOKS, "C", {}, ["C. 2*7!", "(C)", "2*7!", "2*7! = 10080"],
     ["A. 2*7!", "C. 7!", "C(8,2)", "2*7! = 5040", "C or A"]),
    ("core:combinatorics_formula", "Write the counting expression.", "C(10,5)", {},
     ["C(10,5) = 252"], ["C(10,5) = 25", "P(9,3) = C(10,5)"]),
    ("core:inverse_math", "Factor: x^2 - 1", "(x - 1)*(x + 1)", {"mode": "factor", "poly": "x^2 - 1"},
     ["x^2 - 1 = (x-1)(x+1)"], ["x^2 - 1 = x^2 - 1"]),
    ("core:inverse_math", "Find the minimum value of f.", "-3/2", {"mode": "minimum"}, ["f_{min} = -3/2 = -1.5"], []),
    ("core:inverse_math", "Give the eigenvalues in increasing order.", "0, 4", {"mode": "eigen"},
     ["λ1 = 0, λ2 = 4"], ["4, 0"]),
    ("core:inverse_math", "Find all real solutions.", "0, 4", {"mode": "equation"}, ["4, 0"], []),
    ("core:logic_qa", "Answer with names in alphabetical order.", "box, map", {}, ["box and map"], ["map, box"]),
    ("core:code_analysis", "Answer as a sorted list of tuples.", "[(0,), (1,)]", {"query_type": "states"},
     [], ["[(1,), (0,)]"]),
    ("core:logic_derivation", "Give derivation lines as Rule: Input... => Deduction.", PROOF, {},
     ["@0: 3: 1 => bo is kind\n@1: 4: 0 @0 => al helps bo",
      "@1 = 3: 1 => bo is kind\n@2 = 4: 0, @1 => al helps bo",
      "3: 1 => @0 bo is kind\n4: 0 @0 => @1 al helps bo",
      "3: 1 => bo is kind (@0)\n4: 0 @0 => al helps bo (@1)",
      "Rule 3: Input 1 => Deduction: Bo is kind.\nRule: 4 Inputs: 0 and @0 => Deduction: Al helps Bo.",
      "1. Rule 3: Premise 1 => bo is kind\n2. Rule 4: Premise 0, @0 => al helps bo"],
     ["@1: 3: 1 => bo is kind\n@2: 4: 0 @0 => al helps bo", "@0: 4: 0 @0 => al helps bo\n3: 1 => bo is kind",
      "3: 1 2 => bo is kind\n4: 0 @0 => al helps bo"]),
]  # fmt: skip


@pytest.mark.parametrize(("name", "question", "answer", "data", "right", "wrong"), CASES, ids=[c[0] for c in CASES])
def test_restated_answers(name, question, answer, data, right, wrong):
    if name.startswith("core:"):
        pytest.importorskip("reasoning_core")
        data = data_of(name.removeprefix("core:"), data)
    given = scores(Problem(question, answer, data, task=name, source=name), right + wrong)
    assert dict(zip(right + wrong, given, strict=True)) == dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)


def test_no_text_raises_or_offers_two_whole_numbers():
    rng = random.Random(0)
    pieces = [
        *"0157/=≈()[],.%-^:\n",
        " ",
        " ",
        " or ",
        " legs",
        "N",
        "e9",
        "\\frac{1}{3}",
        "sqrt",
        "9" * 50,
        "12",
        "pi",
    ]
    for _ in range(20_000):
        forms = bare_forms("".join(rng.choices(pieces, k=rng.randint(1, 9))), LEGS)
        assert len({int(form) for form in forms if form.isdecimal()}) <= 1
