"""Judges that use upstream's own parsers and simulators. They run in the workers."""

import re

from easydict import EasyDict
from greenery import parse as parse_regex
from reasoning_core import score_answer
from reasoning_core.tasks.binding import _debruijn, _parse_lam

from rltasks.sources.core.judges import gold, label
from rltasks.task import Problem


def lambda_reduction(answer: str, problem: Problem) -> float:
    """The normal form, up to renaming. Upstream also pays for any term that reduces to it, the question's included."""
    try:
        given = _debruijn(_parse_lam(re.sub(r"\\lambda\b\s*", "λ", answer)))
    except (ValueError, RecursionError):
        return 0.0
    return float(given == _debruijn(_parse_lam(gold(problem))))


def planning(answer: str, problem: Problem) -> float:
    """Any plan that fits the cue and reaches the goal."""
    given, wanted = (
        [re.sub(r"^(?:\d+[.)]|[-*])", "", "".join(line.split())).lower() for line in text.splitlines() if line.strip()]
        for text in (answer, gold(problem))
    )
    if "plan_cue" not in problem.data:  # a stored row of an earlier planner
        return float(given == wanted)
    return float(score_answer("\n".join(given), EasyDict(task="planning", metadata=problem.data)) == 1)


def regex_reasoning(answer: str, problem: Problem) -> float:
    """Yes or No, or any shortest string that tells the two expressions apart. A longer one earns a part."""
    if problem.data.get("qtype") != "distinguishing":
        return label(answer, problem)
    text = answer.strip("'\"")
    first, second = (parse_regex(problem.data[key]).to_fsm().accepts(text) for key in ("regex_a", "regex_b"))
    return 0.0 if first == second else 1 / (1 + max(0, len(text) - len(gold(problem))))
