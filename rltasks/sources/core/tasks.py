"""Generating reasoning-core's problems, and choosing the judge that scores each task."""

import dataclasses
import json
import random
from collections.abc import Mapping
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from rltasks.errors import ConfigError, check_names
from rltasks.scoring.restating import bare_forms
from rltasks.scoring.spelling import closing_brace
from rltasks.sources.core import judges, keys, seeding
from rltasks.sources.core.proofs import derivation
from rltasks.task import Problem, Task

TOP_LEVEL = 6  # that of upstream's published rows
LOWER_TOPS = {  # above these, one problem can take longer than its deadline
    "constraint_satisfaction": 4,
    "function_manipulation": 5,
    "most_probable_evidence": 5,
    "qualitative_reasoning": 5,
    "sequential_induction": 3,
}
MAX_CHARACTERS = 24_000  # of a question or an answer: about upstream's 8,192 tokens, without needing its tokenizer
MAX_TRIES = 20  # a generator returns None for a draw that it rejects

_QUICK: dict[judges.Judge, str] = {
    judges.label: """belief_tracking code_runnability coreference defeasible_nli game_best_move game_forced_win
        metamath_core_select metamath_entailment most_probable_outcome multistep_nli qualitative_causal_reasoning
        qualitative_reasoning reference_tracking rule_switching table_equivalence table_statistics
        unification_entailment""",
    judges.words: """analogical_case_matching dynamic_programming finite_automaton_execution grid_navigation
        process_inversion shift_reduce_parsing systems_trace""",
    judges.entities: "logic_qa",
    judges.unordered: "most_probable_evidence multistep_abduction multistep_evidence_retrieval",
    judges.scalar: "arithmetics equation_system math_word_problem",
    judges.valuations: "code_analysis constraint_satisfaction",
    judges.set_value: "set_expression set_missing_element",
    judges.continuation: "constrained_continuation",
    judges.counting_formula: "combinatorics_formula",
    derivation: "logic_derivation",
    judges.geometry: "planar_geometry_relations",
    judges.path: "graph_pathfinding",
    judges.python_value: "controlled_code_execution",
    judges.rule_labels: "parsing_derivation",
    judges.sql_result: "table_qa",
    judges.string: "regex_following",
    judges.successors: "graph_successors",
    judges.syntax_error: "syntax_error_detection",
    judges.term: "rewrite_system",
    judges.transduced: "string_transduction",
    judges.value_or_string: "attribute_grammar",
}
QUICK_JUDGES = {name: judge for judge, names in _QUICK.items() for name in names.split()}
# For these judges every word and sign may be part of the answer, so no label or unit is removed.
_LITERAL = (judges.continuation, judges.string, judges.syntax_error, judges.term, judges.transduced)

# Judges that need a worker: the module of this package that has a function named after the task.
SLOW_JUDGES = {
    **dict.fromkeys(("function_manipulation", "inverse_math", "sequential_induction"), "algebra"),
    **dict.fromkeys(("lambda_reduction", "planning", "regex_reasoning"), "symbolic"),
}

# The metadata that a judge reads. None stands for all of it.
_DATA: dict[str, tuple[str, ...] | None] = {
    "code_analysis": ("query_type",),
    "equation_system": ("query_variable",),
    "graph_pathfinding": ("edges",),
    "inverse_math": None,
    "planning": ("plan_cue", "actions", "initial_true", "goal_true", "goal_false"),
    "regex_reasoning": ("qtype", "regex_a", "regex_b"),
    "table_qa": ("query",),
}
_USES_Z3 = ("constraint_satisfaction", "coreference", "grid_navigation", "qualitative_reasoning", "reference_tracking")
_RESERVED = ("level", "seed")


def data_of(name: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """What scoring needs of an entry's metadata, as JSON data."""
    read = _DATA.get(name, ())
    kept = {key: value for key, value in metadata.items() if (not key.startswith("_") if read is None else key in read)}
    return {"task": name, **json.loads(json.dumps(kept))}


class CoreScorer(Task):
    """Scores a problem of any reasoning-core task. A task without a judge is compared with its reference."""

    def __init__(self, name: str) -> None:
        self.task, self.name = name, f"core:{name}"

    def quick_score(self, answer: str, problem: Problem) -> float | None:
        name, answer = problem.data["task"], answer.strip()
        if answer == judges.gold(problem) or not answer:
            return float(bool(answer))
        return None if name in SLOW_JUDGES else _judged(answer, problem)

    def score(self, answer: str, problem: Problem) -> float:
        quick = self.quick_score(answer, problem)
        return _judged(answer.strip(), problem) if quick is None else quick

    def prepare(self) -> None:
        if self.task not in QUICK_JUDGES:  # stored rows may need any of the slow judges
            for name in [self.task] if self.task in SLOW_JUDGES else SLOW_JUDGES:
                _judge_of(name)


def _judged(answer: str, problem: Problem) -> float:
    judge = _judge_of(problem.data["task"])
    if (value := judge(answer, problem)) == 1 or judge in _LITERAL:
        return value
    forms = bare_forms(answer, problem.question, problem.data.get("query_variable", ""))
    return max([value, *(judge(form, problem) for form in forms)])


def _judge_of(name: str) -> judges.Judge:
    if name in SLOW_JUDGES:
        return getattr(import_module(f"{__package__}.{SLOW_JUDGES[name]}"), name)
    return QUICK_JUDGES.get(name, judges.value_or_string)


class CoreTask(CoreScorer):
    scratch = True
    generate_timeout = 30.0

    def __init__(self, name: str, config: Mapping[str, Any], ladder: bool) -> None:
        super().__init__(name)
        self.config = dict(config)
        self.levels = 1 + LOWER_TOPS.get(name, TOP_LEVEL) if ladder else 1

    def scorer(self) -> Task:
        return CoreScorer(self.task)

    def prepare(self) -> None:
        super().prepare()
        seeding.task_class(self.task)

    def generate(self, rng: random.Random, level: int) -> Problem | None:
        solver = seeding.fresh_solver() if self.task in _USES_Z3 else nullcontext()
        with seeding.seeded(rng.getrandbits(63)), solver:
            generator = self._generator(level)  # a new one, since several remember their earlier problems
            try:
                entry = next(filter(None, (generator.generate_entry() for _ in range(MAX_TRIES))), None)
            except RuntimeError:  # upstream's way of giving up on a draw
                return None
            if entry is None or entry.answer is None:
                return None
            question = generator.render_prompt(entry.metadata)
        problem = Problem(question, str(entry.answer), data_of(self.task, entry.metadata))
        if not _is_sound(problem):
            return None
        problem.key = keys.key_of(self.task, entry.metadata, problem)
        return problem

    def _generator(self, level: int) -> Any:
        generator = seeding.task_class(self.task)()
        generator.config._base_config_dict.update(self.config)
        generator.config.set_level(level)
        generator.on_config_level_change()
        return generator

    def check_config(self) -> None:
        """Raise a `ConfigError` for a key that the task lacks, or a value of another type than its default."""
        config = seeding.task_class(self.task)().config
        defaults = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
        known = [key for key, default in defaults.items() if key not in _RESERVED and (key, default) != ("size", None)]
        for key in self.config.keys() & _RESERVED:
            raise ConfigError(f"The config of {self.name} can't set `{key}`. Pass `levels` or `seed` to `make`.")
        check_names(f"config key of {self.name}", self.config, known)
        for key, value in self.config.items():
            if defaults[key] is not None and _kind(value) != (kind := _kind(defaults[key])):
                raise ConfigError(f"`{key}` of {self.name} must be a {kind}, like {defaults[key]!r}, not {value!r}.")


def _kind(value: Any) -> str:
    kinds = ((bool, "boolean"), (int | float, "number"), (list | tuple, "list"), (Mapping, "mapping"), (str, "string"))
    return next((name for kind, name in kinds if isinstance(value, kind)), type(value).__name__)


def _is_sound(problem: Problem) -> bool:
    """Whether the problem is not too long, its reference has balanced braces, and its judge accepts that."""
    answer = judges.gold(problem)
    if not answer or max(len(problem.question), len(answer)) > MAX_CHARACTERS:
        return False
    return closing_brace(answer + "}", 0) == len(answer) and _judge_of(problem.data["task"])(answer, problem) == 1
