"""Measuring what lazy policies earn on a task. They answer with a constant, or with a copy of part of the question."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rltasks.checking.report import LevelReport
from rltasks.scoring.lazy import CONSTANT, MARGIN, LazyPolicies, LazyPolicy
from rltasks.scoring.lazy.parts import bare
from rltasks.scoring.shares import share_range
from rltasks.task import Problem

USUAL_CONSTANTS = ("0", "1")  # tried even where they are never the reference
COMMON_CONSTANTS = 4  # how many of the commonest references are tried
TRIAL = 16  # after this many problems, a policy is scored further only if the scorer and the references disagree
FEWEST = 8  # with fewer problems than this, nothing is reported
STANDARD_ERRORS = 2.5  # by which a policy's accuracy must exceed a limit

_SMALL = re.compile(r"-?[0-9]{1,2}")
_ASKS_FOR_COPY = re.compile(r"\s*(?:say|repeat|copy|echo)\b(?! wh| if| how)", re.IGNORECASE)

Scorer = Callable[[Sequence[Problem], Sequence[str | None]], list[float]]


class PolicyResult(NamedTuple):
    """How often one lazy policy was right."""

    policy: LazyPolicy
    wins: int
    tried: int
    chance: float
    neighbour: float = 0.0  # for a small constant n, how often the commoner of n - 1 and n + 1 is the reference
    example: tuple[str, Problem] | None = None  # an accepted answer that is not the reference, if most wins are such

    @property
    def share(self) -> float:
        return self.wins / self.tried

    @property
    def sure_excess(self) -> float:
        """The lower confidence bound on how far the policy's accuracy is above chance."""
        return share_range(self.wins, self.tried, STANDARD_ERRORS)[0] - self.chance

    @property
    def unexplained(self) -> float:
        """The part of that excess which a bell curve of small answers doesn't explain. It is 0 for a tiny sample."""
        return self.sure_excess - max(0.0, self.neighbour - self.chance) if self.tried >= FEWEST else 0.0

    def is_fault(self, problems: Sequence[Problem]) -> bool:
        """Few tasks are perfectly balanced, so a fault needs twice the margin, unless the scorer is too lenient."""
        if self.policy.kind != CONSTANT and all(_ASKS_FOR_COPY.match(problem.question) for problem in problems):
            return False
        return self.unexplained > (MARGIN if self.example and self.policy.kind != CONSTANT else 2 * MARGIN)

    def __str__(self) -> str:
        text = f"Always {self.policy} solves {self.share:.0%} of it, where chance is {self.chance:.0%}"
        if not self.example:
            return f"{text}. Make those problems rarer."
        answer, problem = self.example
        return f"{text}: the scorer takes {answer!r:.60} for {problem.question!r:.80}."


def check_lazy_policies(
    report: LevelReport, problems: Sequence[Problem], score: Scorer, graded: int, seconds: float
) -> None:
    results = play(problems, score, graded, seconds)
    constant = max((one for one in results if one.policy.kind == CONSTANT), key=lambda one: one.share)
    report.constant, report.constant_score, report.copy_score = constant.policy.which, constant.share, 0.0
    if copy := max((one for one in results if one.policy.kind != CONSTANT), key=lambda one: one.share, default=None):
        report.copy, report.copy_score = str(copy.policy), copy.share
    if fault := next((result for result in results if result.is_fault(problems)), None):
        report.faults.append(str(fault))
    elif bias := next((result for result in results if result.unexplained > MARGIN), None):
        report.warnings.append(str(bias))


def play(problems: Sequence[Problem], score: Scorer, graded: int, seconds: float) -> list[PolicyResult]:
    """Return the result of each lazy policy, starting with the one that is furthest above chance.

    Comparing a policy's answers with the references is quick, so it is done on all the problems. The scorer may accept
    other answers too, so it is also run on the first `graded` problems, for up to `seconds`.
    """
    policies = LazyPolicies([problem.question for problem in problems], [problem.answer for problem in problems])
    solved = [(problem.question, problem.answer) for problem in problems if problem.answer is not None]
    matched = Counter(policy for pair in solved for policy in policies.winners(*pair))
    spelled = {bare(answer): answer for _, answer in solved}
    common = [spelled[answer] for answer, _ in policies.references.most_common(COMMON_CONSTANTS)]
    constants = {LazyPolicy(CONSTANT, bare(answer)): answer for answer in (*USUAL_CONSTANTS, *common)}

    wins: Counter[LazyPolicy] = Counter()
    refused: Counter[LazyPolicy] = Counter()  # rejected, though only case or punctuation differs from the reference
    others: dict[LazyPolicy, list[tuple[str, Problem]]] = {}  # accepted, though not the reference
    tried, deadline = 0, math.inf
    for indices in growing(min(graded, len(problems))):
        plays = [
            (policy, answer, problem)
            for problem in (problems[index] for index in indices)
            for policy, answer in (
                constants | policies.copies(problem.question) | policies.disguised(problem.question)
            ).items()
            if tried < TRIAL or policy in others or policy in refused
        ]
        if not plays:
            break
        scores = score([problem for _, _, problem in plays], [answer for _, answer, _ in plays])
        for (policy, answer, problem), value in zip(plays, scores, strict=True):
            same = problem.answer is not None and bare(answer) == bare(problem.answer)
            wins[policy] += value >= 1
            if value >= 1 and not same:
                others.setdefault(policy, []).append((answer, problem))
            elif value < 1 and same:
                refused[policy] += 1
        tried = indices.stop
        deadline = min(deadline, time.monotonic() + seconds)  # loading the scorer doesn't count
        if time.monotonic() > deadline and not (tried < TRIAL and any(len(paid) > 1 for paid in others.values())):
            break

    results = []
    for policy in dict.fromkeys([*constants, *others, *(policy for policy in matched if policy.kind != CONSTANT)]):
        named = policy._replace(which=constants.get(policy, policy.which))
        chance, paid = policies.chance(policy), others.get(policy, [])
        example = paid[0] if 2 * len(paid) > wins[policy] else None
        near = (int(policy.which) + step for step in (-1, 1)) if _SMALL.fullmatch(policy.which) else ()
        neighbour = max((policies.references[str(number)] for number in near), default=0) / len(problems)
        by_scorer = PolicyResult(named, wins[policy], tried, chance, neighbour, example)
        by_reference = PolicyResult(named, matched[policy], len(problems), chance, neighbour)
        if policy in refused or (paid and by_scorer.sure_excess > by_reference.sure_excess):
            results.append(by_scorer)
        else:
            results.append(by_reference)
    return sorted(results, key=lambda result: (-result.sure_excess, result.policy))


def growing(count: int) -> Iterator[range]:
    """Yield batches of indices that double in size, so slow work can stop early and fast work needs few batches."""
    start = 0
    while start < count:
        yield range(start, start := min(count, max(2, 2 * start)))
