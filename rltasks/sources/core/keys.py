"""The keys of reasoning-core's problems. Problems with the same key fall in the same split. Runs in the workers.

Each function describes a problem, given its metadata plus its `question` and `answer`. The description must follow from
the question alone, because one question with two keys could be in both splits. A task that is not in `KEYS` has one
wording, or so many problems that none recurs, and its question is its key.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from rltasks.sources.core.seeding import MEANINGS
from rltasks.sources.identity import anonymous, digest, operands, renamed, tokens
from rltasks.task import Problem

Facts = Mapping[str, Any]

_WORD = re.compile(r"[A-Za-z_]\w*")


def key_of(name: str, metadata: Facts, problem: Problem) -> str | None:
    facts = {**metadata, "question": problem.question, "answer": problem.answer}
    description = KEYS[name](facts) if name in KEYS else None
    return None if description is None else digest(json.dumps(description, sort_keys=True), name)


def _lines(lines: list[str], names: str) -> object:
    """Describe lines, ignoring their order and the choice of the names that match the pattern `names`."""
    return anonymous(map(tokens, lines), re.compile(names).fullmatch)


def _code(text: str) -> object:
    """Describe a text, ignoring the choice of its identifiers."""
    return _WORD.sub("", "".join(text.split())), renamed(_WORD.findall(text))


def _symbols(formula: str) -> object:
    return sorted(token for token in re.findall(r"[\w.]+|\S", formula) if token not in "()")


def _theory(facts: Facts) -> object:
    """The premises and the hypothesis, whatever their wording and the names of their people and properties."""

    def statements(at: int, text: str, role: str) -> Iterator[tuple[object, ...]]:
        meaning = MEANINGS[text.removesuffix(".")]
        body = getattr(meaning, "body", ())
        for part, atom in [(role, getattr(meaning, "head", meaning)), *(("if", atom) for atom in body)]:
            part, atom = ("unless", atom.atom) if hasattr(atom, "atom") else (part, atom)
            if not isinstance(atom, tuple):  # a tuple says that two variables differ
                terms = ((at, term) if term.startswith("?") else (term,) for term in atom.args)
                yield part, str(atom.sign), (at,), (atom.pred,), *terms

    said = [(text, "then") for text in facts["premise"]]
    said += [(facts["hypothesis"], "asked")] if "hypothesis" in facts else []
    found = [fact for at, (text, role) in enumerate(said) for fact in statements(at, text, role)]
    return anonymous(found, lambda word: isinstance(word, tuple))


def _grammar(facts: Facts) -> object:
    rules = facts["g"].replace("'", "").replace("::=", "->").splitlines()
    return _lines([*rules, facts.get("sentence") or " ".join(facts["tokens"])], r"\w+")


def _lineups(facts: Facts) -> object:
    """Who stands where, without the descriptions of the people and the remarks about bystanders."""
    names = {entity["name"] for entity in facts["entities"]}
    lines = (line for line in facts["question"].splitlines() if "Outside the lineup" not in line)
    words = tokens("\n".join(lines))
    return [word for word in words if word.isdigit()], renamed(word for word in words if word in names)


def _word_problem(facts: Facts) -> object:
    if facts["family"] == "process":
        return facts["base"], facts["steps"]
    given = "given", facts["given"], facts["given_value"], facts["asked"]
    sums = [(kind, total, b, None, a) for kind, total, a, _, b in facts["relations"] if kind == "combine"]
    return anonymous([given, *facts["relations"], *sums], facts["names"].__contains__)


def _evidence(facts: Facts) -> object:
    """The observation, with each factor named by its probability."""
    (observation,) = re.findall("observed :- (.*)", facts["problog"])
    return _symbols(_WORD.sub(lambda name: str(facts["probabilities"][name[0]]), observation))


def _route(facts: Facts) -> object:
    ends = "from", facts["start_node"], facts["end_node"]
    edges = [(str(weight), source, target) for source, target, weight in facts["edges"]]
    return anonymous([ends, *edges], lambda word: not isinstance(word, str))


def _causes(facts: Facts) -> object:
    query = facts["query"]
    asked = query["kind"], query["source"], query["target"]
    given = [("given", node) for node in query["conditioned"] or ()]
    return anonymous([*facts["edges"], asked, *given], facts["nodes"].__contains__)


def _plan(facts: Facts) -> object:
    roles = ("initial_true", "goal_true", "goal_false")
    found: list[tuple[str, ...]] = [(role, fact) for role in roles for fact in facts[role]]
    step_roles = ("pre_true", "pre_false", "add", "delete")
    found += [(role, step["call"], fact) for step in facts["actions"] for role in step_roles for fact in step[role]]
    return anonymous(found, lambda word: word not in roles + step_roles)


def _tracking(facts: Facts) -> object:
    moves = [f"{at} {move}" for at, move in enumerate(facts["resolved_moves"])]
    places = [f"{ball} {box}" for ball, box in facts["initial_placement"].items()]
    return _lines(places + moves, r"[bx]\d+")


def _trace(facts: Facts) -> object:
    question = facts["question"]
    if facts["system"] == "commit":
        return _lines(re.split("[;:.,]| and ", question.rpartition("Give the final")[0]), r"P\d+")
    if accesses := re.search(r"Accesses, in order: ([\d ]+)", question):
        return question[: accesses.start()], renamed(accesses[1].split())
    return sorted(re.findall(r"\[\d+, \d+\)", question.partition("\n")[0])) if "half-open" in question else None


@cache
def _ranks() -> dict[object, int]:
    """Each number, date and string of letters that a span can hold, by its place in its own order."""
    from reasoning_core.tasks.set_operations import make_domains

    return {element: at for domain in make_domains(2500, ordered=True) for at, element in enumerate(domain)}


KEYS: dict[str, Callable[[Facts], object]] = {
    **dict.fromkeys(("defeasible_nli", "logic_derivation", "logic_qa"), _theory),
    **dict.fromkeys(("multistep_abduction", "multistep_evidence_retrieval", "multistep_nli"), _theory),
    **dict.fromkeys(("constrained_continuation", "parsing_derivation", "syntax_error_detection"), _grammar),
    "arithmetics": lambda facts: _symbols(facts["expr"]),
    "attribute_grammar": lambda facts: (_code(facts["tree"]), facts["answer"] if facts["mode"] == "integer" else ""),
    "code_analysis": lambda facts: _code(f"{facts['program']} {facts['property_text']}"),
    "combinatorics_formula": lambda facts: _symbols(facts["correct_expression"]),
    "constraint_satisfaction": lambda facts: facts["split_key"],
    "coreference": _lineups,
    "equation_system": lambda facts: sorted(operands(_WORD.sub("", equation)) for equation in facts["equations"]),
    "graph_pathfinding": _route,
    "graph_successors": lambda facts: (sorted(facts["edges"]), sorted(facts["queries"])),
    "grid_navigation": lambda facts: _lines(facts["question"].splitlines()[1:], "[A-Z]"),
    "inverse_math": lambda facts: _symbols(_WORD.sub("x", facts["f"])) if "f" in facts else None,
    "lambda_reduction": lambda facts: facts["skeleton"],
    "math_word_problem": _word_problem,
    "most_probable_evidence": _evidence,
    "most_probable_outcome": lambda facts: (operands(facts["english"]), facts["answer"] == "equal"),
    "planning": _plan,
    "process_inversion": lambda facts: facts["question"].replace(facts["unit"], ""),
    "qualitative_causal_reasoning": _causes,
    "reference_tracking": _tracking,
    "regex_reasoning": lambda facts: sorted(_code(" ".join(facts[name])) for name in ("regex_a", "regex_b")),  # type: ignore[type-var]
    "rewrite_system": lambda facts: _code(facts["term"]),
    "sequential_induction": lambda facts: list(map(str, facts["first elements"][:5])),
    "set_missing_element": lambda facts: sorted(str(_ranks().get(one, one)) for one in facts["element_list"]),
    "shift_reduce_parsing": lambda facts: (
        anonymous([facts["tokens"], *([head, *body] for head, body in facts["rules"])], bool),
        facts["k"],
    ),
    "systems_trace": _trace,
    "table_qa": lambda facts: (facts["query"], sorted(facts["answer"].splitlines())),
    "unification_entailment": lambda facts: facts["split_key"],
}
