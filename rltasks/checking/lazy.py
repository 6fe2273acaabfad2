"""Playing the lazy policies on a sample of a task, through its own scorer."""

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
TRIAL = 16  # problems after which a policy goes on only if the scorer has paid it for something new
FEWEST = 8  # problems, for a verdict
ERRORS = 2.5  # standard errors by which a share must pass a limit

_SMALL = re.compile(r"-?[0-9]{1,2}")
_ASKS_FOR_COPY = re.compile(r"\s*(?:say|repeat|copy|echo)\b(?! wh| if| how)", re.IGNORECASE)

Scorer = Callable[[Sequence[Problem], Sequence[str | None]], list[float]]


class Earning(NamedTuple):
    """What one lazy policy earned."""

    policy: LazyPolicy
    wins: int
    tried: int
    chance: float
    neighbour: float = 0.0  # for a small whole number, the share of the commoner number next to it
    example: tuple[str, Problem] | None = None  # a paid answer that is not the reference, if most wins are such

    @property
    def share(self) -> float:
        return self.wins / self.tried

    @property
    def sure_excess(self) -> float:
        """How far the share is above chance at the least, given the size of the sample."""
        return share_range(self.wins, self.tried, ERRORS)[0] - self.chance

    @property
    def surprise(self) -> float:
        """The same, less what a bell curve explains. A handful of problems proves nothing."""
        return self.sure_excess - max(0.0, self.neighbour - self.chance) if self.tried >= FEWEST else 0.0

    def is_fault(self, problems: Sequence[Problem]) -> bool:
        """Few tasks are perfectly even, so a fault takes twice the margin, unless the scorer is too lax."""
        if self.policy.kind != CONSTANT and all(_ASKS_FOR_COPY.match(problem.question) for problem in problems):
            return False
        return self.surprise > (MARGIN if self.example and self.policy.kind != CONSTANT else 2 * MARGIN)

    def __str__(self) -> str:
        text = f"Always {self.policy} solves {self.share:.0%} of it, where chance is {self.chance:.0%}"
        if not self.example:
            return f"{text}. Make those problems rarer."
        answer, problem = self.example
        return f"{text}: the scorer takes {answer!r:.60} for {problem.question!r:.80}."


def check_lazy_policies(
    report: LevelReport, problems: Sequence[Problem], score: Scorer, graded: int, seconds: float
) -> None:
    earnings = play(problems, score, graded, seconds)
    constant = max((one for one in earnings if one.policy.kind == CONSTANT), key=lambda one: one.share)
    report.constant, report.constant_score, report.copy_score = constant.policy.which, constant.share, 0.0
    if copy := max((one for one in earnings if one.policy.kind != CONSTANT), key=lambda one: one.share, default=None):
        report.copy, report.copy_score = str(copy.policy), copy.share
    if fault := next((earning for earning in earnings if earning.is_fault(problems)), None):
        report.faults.append(str(fault))
    elif lean := next((earning for earning in earnings if earning.surprise > MARGIN), None):
        report.warnings.append(str(lean))


def play(problems: Sequence[Problem], score: Scorer, graded: int, seconds: float) -> list[Earning]:
    """What each lazy policy earns, the furthest above chance first.

    Comparing a policy's answers with the references is quick, and is done on all the problems. The scorer may pay for
    more, so it is asked about the first `graded` of them, as long as `seconds` last.
    """
    policies = LazyPolicies([problem.question for problem in problems], [problem.answer for problem in problems])
    solved = [(problem.question, problem.answer) for problem in problems if problem.answer is not None]
    matched = Counter(policy for pair in solved for policy in policies.winners(*pair))
    spelled = {bare(answer): answer for _, answer in solved}
    common = [spelled[answer] for answer, _ in policies.references.most_common(COMMON_CONSTANTS)]
    constants = {LazyPolicy(CONSTANT, bare(answer)): answer for answer in (*USUAL_CONSTANTS, *common)}

    wins: Counter[LazyPolicy] = Counter()
    refused: Counter[LazyPolicy] = Counter()  # like the reference but for its case or punctuation, which counts here
    others: dict[LazyPolicy, list[tuple[str, Problem]]] = {}  # paid, though not the reference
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

    earnings = []
    for policy in dict.fromkeys([*constants, *others, *(policy for policy in matched if policy.kind != CONSTANT)]):
        named = policy._replace(which=constants.get(policy, policy.which))
        chance, paid = policies.chance(policy), others.get(policy, [])
        example = paid[0] if 2 * len(paid) > wins[policy] else None
        near = (int(policy.which) + step for step in (-1, 1)) if _SMALL.fullmatch(policy.which) else ()
        neighbour = max((policies.references[str(number)] for number in near), default=0) / len(problems)
        by_scorer = Earning(named, wins[policy], tried, chance, neighbour, example)
        by_reference = Earning(named, matched[policy], len(problems), chance, neighbour)
        if policy in refused or (paid and by_scorer.sure_excess > by_reference.sure_excess):
            earnings.append(by_scorer)
        else:
            earnings.append(by_reference)
    return sorted(earnings, key=lambda earning: (-earning.sure_excess, earning.policy))


def growing(count: int) -> Iterator[range]:
    """Batches that double, so that slow work can stop early and fast work takes few trips."""
    start = 0
    while start < count:
        yield range(start, start := min(count, max(2, 2 * start)))
