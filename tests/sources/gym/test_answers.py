"""Right and wrong answers to small cases that were solved without the scorers."""

import json
from collections import deque

import pytest

from rltasks.task import Problem
from tests.support.gym_items import score, scores, usable

BUTTONS = [
    {"name": "A", "type": "add", "value": 1, "active_state": "any"},
    {"name": "B", "type": "add", "value": 2, "active_state": "any"},
    {"name": "C", "type": "multiply", "value": 2, "active_state": "red"},
]
HANOI = "Move disk {} from Peg {} to Peg {}\n".format
BOXES = {"0.5_0.5": ["box_red", "box_blue", "target_blue"], "0.5_1.5": ["target_red"]}
PUSH, DELIVER = {"Agent[0.5, 0.5]": "move(box_red, square[0.5, 1.5])"}, {"Agent[0.5,1.5]": "move(box_red, target_red)"}
BLUE = {"Agent[0.5, 0.5]": "move(box_blue, target_blue)"}
RING = ["A1", "B3", "C1", "A2", "C3", "B1", "A3", "C2"]  # a knight's circuit of a 3x3 board
KNIGHTS = {
    "board": {square: [RING[at - 1], RING[(at + 1) % 8]] for at, square in enumerate(RING)},
    "pieces": {"A1": "w", "C3": "B"},
    "start_turn": "w",
}


def gallop(*steps):
    """Both knights take each of these steps around the ring, in turn."""
    moves, at = [], 0
    for step in steps:
        moves += [
            f"{side},{RING[(at + start) % 8]},{RING[(at + start + step) % 8]}" for side, start in [("w", 0), ("B", 4)]
        ]
        at += step
    return json.dumps(moves)


# Task, reference, data, right answers, wrong answers.
CASES = [
    ("chain_sum", "1000", {}, ["1,000", "1000.0", "+1000", "1e3"], ["-1000", "10000", "999+1", "1,0,0,0", "1000 1000"]),
    ("gsm_symbolic", "70", {}, ["$70", "70.00"], ["-70", "70 or 5"]),
    ("simple_equations", "4", {"variable": "x"}, ["x = 4"], ["y = 4", "8/2", "x = 4, x = 5"]),
    ("base_conversion", "1e3", {"target_base": 16}, ["1E3", "0x1e3", "1e3_{16}"], ["1000", "483", "1e30"]),
    ("bitwise_arithmetic", "-0x1f", {}, ["-0X1F", "-1f"], ["0x1f", "-31", "-0x20+1"]),
    ("dice", "13/20", {}, ["\\frac{13}{20}", "13 / 20"], ["26/40", "0.65", "13/0"]),
    ("fraction_simplification", "1/1", {}, ["1"], ["2/2"]),
    ("coin_flip", "0.0001220703125", {"rational": {"numerator": 1, "denominator": 8192}},
     ["1/8192", "0.000122", "1.2207e-4", "0.0122%"], ["0", "0.0001", "0.00013", "1/8191"]),
    ("coin_flip", "0.9999694824", {"rational": {"numerator": 32767, "denominator": 32768}}, ["0.99997"], ["1"]),
    ("complex_arithmetic", "-7.0 + 1.0i", {"result": [-7, 1]}, ["-7+i", "i - 7", "(-7 + 1j)"],
     ["-7", "-7-i", "-8+1+i"]),
    ("decimal_arithmetic", "0.66667", {"digits": 5, "stepwise": "0.66666"}, ["0.666666667", "0.66666"], ["0.667"]),
    ("power_function", "1.23e+4", {}, ["12300", "1.2345E4"], ["1.24e4", "1.2e4", "-1.23e4"]),
    ("number_format", "1000.0020000001", {"shown": ["1,000.00200000009"]},
     ["1,000.002", "1.000002e+03", "1000.00200000009"], ["1000.001", "1000", "1000.002001"]),
    ("base_conversion", "1010", {"target_base": 2}, ["1010.0", "1,010"], ["1010.1", "10,10"]),
    ("sentence_reordering", "He left.", {}, ["He left..", '"He left."', "He left"], ["left. He"]),
    ("advanced_geometry", "(1.500, -2.000)", {"exact": [1.5, -2]}, ["\\left(1.5,\\ −2\\right)"], ["(-2, 1.5)"]),
    ("polynomial_equations", "0.57", {"variable": "q", "roots": [0.57], "with_repeats": 1}, [], ["0.5699"]),
    ("codeio", "1000", {}, ["1,000", "1000.0"], ['"1000"', "1,001"]),
    ("prime_factorization", "2 × 2 × 3", {}, ["3*2*2", "2^2 x 3", "2² × 3", "2 \\times 2 \\times 3"],
     ["12", "4 × 3", "2 × 2 × 3 ×"]),
    ("time_intervals", "1 days, 03:05", {"scale": 9}, ["1 day, 3:05", "27:05:00"], ["1 days", "1 days, 03:06"]),
    ("advanced_geometry", "17.103°", {"exact": [17.1027], "short": "17.10°"}, ["17.103", "17.10°"], ["17.104", "17"]),
    ("polynomial_equations", "-0.3773, 0.4006", {"variable": "q", "roots": [-0.37731, 0.40058], "with_repeats": 3},
     ['"-0.3773, 0.4006"', "$-0.3773$, $0.4006$", "0.4006,-0.3773",
      "q = -0.3773, q = 0.4005", "-0.3773, 0.4006, 0.4006"],
     ["0.4006", "-0.3773, 0.4007", "-0.3773, 0.4006, 1"]),
    ("polynomial_multiplication", "x**2 - 3*x + 2", {}, ["2 - 3x + x^2"],
     ["(x - 1)*(x - 2)", "x*(x - 3) + 2", "x**2 - x - 2*x + 2", "expand((x - 1)*(x - 2))", "x**2 - 3*x + 1*2"]),
    ("simple_integration", "X**3/3 + C", {"integrand": "X**2", "variable": "X"}, ["(1/3)*X**3", "x^3/3 + K"],
     ["C**2*X**3/9", "X**2",
      "Integral(X**2, X)", "C*X**3", "0.333333*X**3", "X**3/3 + X/10**20", "X**3/3 + y", "Abs(X)**3/3"]),
    ("intermediate_integration", "sin(x)**2/2 + C", {"integrand": "sin(x)*cos(x)", "variable": "x"},
     ["-cos(2*x)/4 + C", "-cos(x)**2/2"], ["cos(x)**2/2", "exp(exp(exp(exp(x))))", "1/0"]),
    ("intermediate_integration", "-2*(-x - 10)**(3/2)/3", {"integrand": "sqrt(-x - 10)", "variable": "x"},
     ["2*(x + 10)*sqrt(-x - 10)/3"], ["2*(-x - 10)**(3/2)/3"]),
    ("countdown", "2*3 + 4", {"numbers": [2, 3, 4], "target": 10}, ["4 + 3×2", "3*4 - 2"],
     ["10", "2*3 + 4 + 0", "2*3 + 4 = 10", "2*(3 + 2)", "len('aaaaaaaaaa') + 0*2*3*4", "4**2 - 3 - 3"]),
    ("puzzle24", "8/(3 - 8/3)", {"numbers": [3, 3, 8, 8], "target": 24, "operators": list("+-*/")}, [],
     ["8*3", "1*2*3*4"]),
    ("puzzle24", "6 + 6 + 6 + 6", {"numbers": [6] * 4, "target": 24, "operators": ["+"]}, ["(6+6)+(6+6)"],
     ["6*6 - 6 - 6"]),
    ("number_sorting", "['-1.0', '2.5']", {}, ["[-1, 2.50]", '["-1.0","2.5"]'], ["['-1.9', '2.5']", "[2.5, -1]"]),
    ("number_filtering", "[]", {}, ["[ ]"], ["[0]", "()"]),
    ("word_sorting", "Zoo, ant", {}, ["Zoo,ant"], ["zoo, ant", "ant, Zoo"]),
    ("string_insertion", "ABCDA", {}, ['"ABCDA"'], ["abcda", "A B C D A"]),
    ("ab", "#A B#", {}, ["#AB#", "\\text{\\#A B\\#}"], ["A# B#"]),
    ("palindrome_generation", "abba", {}, ["baab", "ABBA"], ["aa", "abab"]),
    ("group_anagrams", '[["ate", "eat"], ["no"]]', {}, ["[['no'], ['eat', 'ate']]"],
     ['[["ate", "eat", "no"]]', '["no"]']),
    ("word_ladder", "COLD,CORD,CARD,WARD,WARM", {}, ["cold, cord, word, worm, warm"],
     ["COLD,WARM", "COLD,CXLD,CXRD,WXRD,WARD,WARM"]),
    ("rotate_matrix", "1 2\n3 4", {}, ["[[1, 2], [3, 4]]", "1  2 \r\n\n3 4.0"], ["1 2 3 4", "1 2\n3 4\n5 6"]),
    ("rotate_matrix", "1 2\n3 4", {}, ["\\begin{bmatrix} 1 & 2 \\\\ 3 & 4 \\end{bmatrix}"], ["1 & 2 & 3 & 4"]),
    ("pool_matrix", "4.12 9", {"solution": [[4.125, 9]]}, ["4.13 9.00", "4.125 9"], ["4.1 9", "4.12 9.05"]),
    ("futoshiki", "1 < 2\n∧\n2   1", {}, ["1 2\n2 1"], ["2 1\n1 2"]),
    ("kakurasu", "1 1 0\n1 1 0\n0 0 1", {"row_sums": [3, 3, 3], "col_sums": [3, 3, 3]}, ["0 0 1\n0 0 1\n1 1 0"],
     ["3 0 0\n0 0 1\n0 0 1"]),
    ("survo", "1 2 3\n2 1 3\n3 3 6", {"puzzle": [[0, 0, 3], [0, 0, 3], [3, 3, 6]], "candidate_numbers": [1, 1, 2, 2]},
     ["2 1 3\n1 2 3\n3 3 6"], ["3 0 3\n0 3 3\n3 3 6", "1 1 2\n2 2 4\n3 3 6"]),
    ("n_queens", "_ Q _ _\n_ _ _ Q\nQ _ _ _\n_ _ Q _", {"columns": [None] * 4}, ["__Q_\nQ___\n___Q\n_Q__"],
     ["Q___\n_Q__\n__Q_\n___Q"]),
    ("n_queens", "_ Q _ _\n_ _ _ Q\nQ _ _ _\n_ _ Q _", {"columns": [1, None, None, None]}, [],
     ["__Q_\nQ___\n___Q\n_Q__"]),
    ("cryptarithm", "A=1,B=2", {"words_letters": ["A", "A"], "result_letters": "B", "allow_leading_zero": False},
     ["b = 8, a = 4"], ["A=0,B=0", "A=3,A=1,B=2", "A=5,B=10", "A=1"]),
    ("graph_color", '{"0": 1, "1": 2}', {"puzzle": {"vertices": [0, 1], "edges": [[0, 1]], "color_options": [1, 2]}},
     ["{0: 2, 1: 1}", "{\n  0: 2,\n  1: 1\n}"],
     ['{"0": 1, "1": 1}', '{"0": true, "1": 2}', '{"0": 1, "1": 3}', '{"0": 2, "0": 1, "1": 2}', "[1, 2]"]),
    ("knights_knaves", "Al is a sage, and Bo is a fool.",
     {"roles": ["fool", "sage"], "people": {"al": "sage", "bo": "fool"}},
     ["Bo: fool, Al: sage"], ["Al is a sage", "Al is a sage/fool, and Bo is a fool", "Al is not a sage, Bo is a fool"]),
    ("propositional_logic", "Q", {"premises": ["P", "(P → Q)"], "variables": ["P", "Q", "R"]},
     ["P ∧ Q", "R -> Q", "¬¬Q", "q"],
     ["P ∨ R", "¬P → R", "(¬P ∨ Q) ∨ R", "¬P ∨ R ∨ Q", "R ∨ Q ∨ ¬P", "¬(¬P ∧ R)",
      "P", "¬P ∨ Q", "P ∧ (P → Q)", "(P → Q) ∨ R", "R ∨ ¬R", "R", "Q ∨ Z", "Q ∧"]),
    ("propositional_logic", "P ↔ Q", {"premises": ["P", "Q"], "variables": ["P", "Q"]}, ["P ∧ Q"],
     ["P", "P ∨ Q", "P ∨ ¬P"]),
    ("shortest_path", "right down", {"rows": ["*O", "O#"]}, ["Down, Right"],
     ["right left right down", "infeasible", "up"]),
    ("sokoban", "R", {"gamestr": "+ + + + +\n+ * @ X +\n+ - - - +\n+ + + + +"}, ["d u r", "RL"],
     ["UR", "RR", "DU" * 40 + "R"]),
    ("rush_hour", None, {"rows": ["......", "...B..", "AA.B..", "......", "...x..", "......"], "min_moves": 2},
     ["B-1 A+4", "b−1, A+1, A+3", "B-1 A+6"],
     ["A+4", "B+1 A+4", "B+2 A+4", "B-1 A+7", "B-1 A+3", "Z+1 B-1 A+4", "A+1 A-1 " * 30 + "B-1 A+4"]),
    ("tower_of_hanoi", HANOI(1, 1, 3), {"num_disks": 1, "num_pegs": 3, "start_peg": 1, "target_peg": 3},
     [HANOI(1, 1, 2) + HANOI(1, 2, 3)],
     [HANOI(1, 1, 2), HANOI(1, 2, 3), HANOI(1, 1, 4), HANOI(1, 1, 1) + HANOI(1, 1, 3),
      (HANOI(1, 1, 2) + HANOI(1, 2, 1)) * 30 + HANOI(1, 1, 3)]),
    ("jugs", '["fill B", "pour B->A"]', {"puzzle": {"jug_capacities": [3, 5, 7], "target": 2}},
     ["['fill C', 'pour C -> B']"], ['["fill B"]', '["fill D"]', '["fill B", "pour B->A", "empty B"]', "[]",
                                    json.dumps(["fill B"] * 60 + ["pour B->A"])]),
    ("knight_swap", gallop(1, 1, 1, 1), KNIGHTS, [gallop(-1, -1, -1, -1), gallop(-1, 1, 1, 1, 1, 1)],
     ["No", gallop(1, 1, 1), gallop(2, 2), '["B,C3,B1"]', "[]", gallop(*[1, -1] * 20, 1, 1, 1, 1)]),
    ("quantum_lock", "A → B", {"buttons": BUTTONS, "target_value": 3}, ["B->A", "B A"], ["A → A → A", "Answer: A → B"]),
    ("boxnet", None, {"initial_state": BOXES}, [json.dumps([PUSH, BLUE | DELIVER])],
     [json.dumps(plan) for plan in ([PUSH, DELIVER], [DELIVER, PUSH, DELIVER, BLUE], [PUSH, PUSH, DELIVER, BLUE])]),
    ("rubiks_cube", "U' R'", {"cube_size": 3, "scramble_moves": "R U"}, ["U U2 R'", "U’ R R R"],
     ["R' U'", "U'", "U' r'"]),
    ("codeio", '{"a": [1, 0.5], "b": true}', {}, ['{"b":true,"a":[1.0,0.50]}'],
     ['{"a": [1, 0.5], "b": 1}', '{"a": [1, 0.5]}']),
]  # fmt: skip


def problem_of(name, answer, data):
    return Problem("", answer, data, task=name, source=name)


@pytest.mark.parametrize(("name", "answer", "data", "right", "wrong"), CASES, ids=[case[0] for case in CASES])
def test_small_cases(name, answer, data, right, wrong):
    given = dict(zip(right + wrong, scores(problem_of(name, answer, data), right + wrong), strict=True))
    assert given == dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)


@pytest.mark.parametrize(
    ("name", "answer", "data", "near", "credit"),
    [
        ("mini_sudoku", "1 2\n2 1", {}, "1 2\n2 2", 0.9 * 3 / 4),
        ("spell_backward", "nus", {}, "nun", 2 / 3),
        ("figlet_font", "ABCDEFGHIJKL", {}, "ABCDEFGHIJKX", 11 / 12),
        ("rectangle_count", "5", {}, "4", 0.64),
        ("prime_factorization", "2 × 2 × 3", {}, "4 × 3", 0.5),
        ("shortest_path", "right down", {"rows": ["*O", "O#"]}, "right left right down", 0.5),
        ("boxnet", None, {"initial_state": BOXES}, json.dumps([BLUE]), 0.5),
        ("chain_sum", "4", {}, "-4", 0),
    ],
)
def test_partial_credit_is_by_design_and_off_by_default(name, answer, data, near, credit):
    problem = problem_of(name, answer, data)
    assert (score(problem, near), score(problem, near, partial_credit=True)) == (0, pytest.approx(credit))


def test_no_constant_conclusion_fits_half_the_problems():
    problems = [problem for problem, _ in usable("propositional_logic", 150)]
    for constant in ("P ∨ Q", "P → Q", "P ∨ Q ∨ R", "¬P ∨ Q ∨ R", "P ∨ ¬Q ∨ R ∨ S"):
        assert sum(score(problem, constant) for problem in problems) < len(problems) / 2


def test_only_the_winning_candidate_is_right_however_large():
    for problem, facts in usable("number_format", 40, min_n=1e12, max_n=4e12, max_delta=0.003):
        winners = [float(candidate == facts["solution"]) for candidate in facts["candidates"]]
        assert scores(problem, facts["formatted_candidates"]) == winners


@pytest.mark.parametrize("alphabet", [".#abcdefgh", "0123456789"])
def test_a_board_in_any_alphabet_may_be_spaced_freely(alphabet):
    for problem, _ in usable("arc_agi", 3, board_format_opts={"alphabet": list(alphabet), "col_delimiter": ","}):
        spaced = problem.answer.replace(",", ", ").replace("\n", " \n")
        assert scores(problem, [spaced, f"{spaced}, {alphabet[1]}"]) == [1, 0]


def test_generated_rush_hour_is_solved_by_search_with_upstreams_board():
    from reasoning_gym.games.rush_hour import Board

    for problem, metadata in usable("rush_hour", 2, max_moves=4):
        queue, seen = deque([""]), set()
        while True:
            board = Board(metadata["board_config"])
            board.perform_moves(moves := queue.popleft())
            if board.solved:
                break
            if str(board) not in seen:
                seen.add(str(board))
                queue += [f"{moves} {car}{sign}1" for car in sorted(set(str(board)) - set(".x")) for sign in "+-"]
        assert scores(problem, [moves, moves.rpartition(" ")[0]]) == [1, 0]


def test_generated_boxnet_is_solved_a_box_at_a_time():
    for problem, metadata in usable("boxnet", 10):
        places = {
            thing: list(map(float, square.split("_")))
            for square, things in metadata["initial_state"].items()
            for thing in things
        }
        plan = []
        for colour in ("red", "blue", "green"):
            here, goal = places[f"box_{colour}"], places[f"target_{colour}"]
            for axis in (0, 1):
                while here[axis] != goal[axis]:
                    agent = f"Agent{here}"
                    here[axis] += 1 if here[axis] < goal[axis] else -1
                    plan.append({agent: f"move(box_{colour}, square{here})"})
            plan.append({f"Agent{here}": f"move(box_{colour}, target_{colour})"})
        assert scores(problem, [json.dumps(plan), json.dumps(plan[:-1])]) == [1, 0]


def test_upstreams_own_cube_solution_is_right():
    ((problem, metadata),) = usable("rubiks_cube", 1)
    assert score(problem, metadata["example_correct_answer"]) == 1
