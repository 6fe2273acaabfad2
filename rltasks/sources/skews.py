"""Fixed inputs to balancing: what each task costs to survey, and the imbalances that a survey can't find."""

import math

from rltasks.scoring.lazy import CONSTANT, FILLED, WHOLE_GRID, LazyPolicy

# Roughly the milliseconds that a task takes for each 1,000 characters of problem. They only set the size of a survey.
_USUAL_COST = 0.4
_COSTS = {
    0.15: """aiw calendar_arithmetic count_bits family_relationships leg_counting letter_counting""",
    1.0: """codeio course_schedule mahjong_puzzle pool_matrix rotten_oranges simple_equations
        core:combinatorics_formula core:graph_pathfinding core:rewrite_system""",
    2.5: """acre circuit_logic dice figlet_font knights_knaves modulo_grid string_manipulation tsumego
        core:defeasible_nli core:planning core:qualitative_causal_reasoning""",
    4.0: """core:logic_qa""",
    6.0: """core:arithmetics core:lambda_reduction core:multistep_abduction core:unification_entailment""",
    math.inf: """advanced_geometry bf boxnet countdown futoshiki game_of_life game_of_life_halting
        intermediate_integration jugs kakurasu knight_swap maze n_queens polynomial_equations polynomial_multiplication
        propositional_logic puzzle24 quantum_lock rearc rubiks_cube rush_hour simple_integration sokoban sudoku
        word_ladder zebra_puzzles core:analogical_case_matching core:belief_tracking core:code_analysis
        core:code_runnability core:constrained_continuation core:constraint_satisfaction core:coreference
        core:equation_system core:function_manipulation core:game_best_move core:game_forced_win core:grid_navigation
        core:inverse_math core:logic_derivation core:math_word_problem core:metamath_core_select
        core:metamath_entailment core:most_probable_evidence core:most_probable_outcome
        core:multistep_evidence_retrieval core:multistep_nli core:parsing_derivation core:planar_geometry_relations
        core:qualitative_reasoning core:reference_tracking core:regex_following core:regex_reasoning
        core:sequential_induction core:syntax_error_detection core:table_equivalence core:table_qa
        core:table_statistics""",
}
COST_OF = {name: cost for cost, names in _COSTS.items() for name in names.split()}

# These config keys set how often each answer occurs. If the user sets one, the task is not balanced.
SHARE_KEYS = {
    "impossible_ratio", "invalid_ratio", "no_match_answer_rate", "no_solution_prob", "p_solvable", "prob_no_missing",
    "unsat_prob",
}  # fmt: skip

_INPUT_GRID = LazyPolicy("grid", "last")

# The probability of keeping a problem that has this answer, or that this policy solves.
RATES: dict[str, dict[LazyPolicy | str, float]] = {
    **dict.fromkeys(("arc_agi", "pool_matrix", "rearc", "rotate_matrix"), {_INPUT_GRID: 0.02}),
    "circuit_logic": {"0": 0.7},
    "mahjong_puzzle": {"peng": 0.7},
    "shortest_path": {"infeasible": 0.04},
    "game_of_life": {LazyPolicy(FILLED, WHOLE_GRID): 0.2},
    "quantum_lock": {" → ".join(button * 4): 0.5 for button in "abc"},
    "core:code_analysis": dict.fromkeys(("yes", "no", "2"), 0.35),
    "core:code_runnability": {"ok": 0.22, "zerodivisionerror": 0.3},
    "core:constraint_satisfaction": {"0": 0.7, "1": 0.3},
    "core:dynamic_programming": {" ".join(state * 5): 0.5 for state in "abc"},
    "core:equation_system": dict.fromkeys(("multiple solutions", "no solution"), 0.6),
    "core:function_manipulation": {"-2": 0.6},
    "core:grid_navigation": dict.fromkeys(("left above", "left below", "right above", "right below", "1", "2"), 0.6),
    "core:planar_geometry_relations": dict.fromkeys(("yes", "no"), 0.4),
    "core:reference_tracking": dict.fromkeys(("x1", "x2", "x3", "x4"), 0.4),
    "core:regex_reasoning": {"no": 0.12, "yes": 0.2},
    "core:set_expression": {"{}": 0.6},
    "core:syntax_error_detection": {"ok": 0.5, "incomplete": 0.8},
    "core:multistep_evidence_retrieval": dict.fromkeys(("0 1 2 3", "0 1 2 4", "0 1 3 4", "0 2 3 4", "1 2 3 4"), 0.3),
}


def milliseconds(name: str, text: str) -> float:
    return COST_OF.get(name, _USUAL_COST) * max(1.0, len(text) / 1000)


def known_rates(name: str) -> dict[LazyPolicy, float]:
    rates = RATES.get(name, {})
    return {LazyPolicy(CONSTANT, key) if isinstance(key, str) else key: rate for key, rate in rates.items()}
