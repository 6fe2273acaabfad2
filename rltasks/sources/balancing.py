"""Dropping some of a built-in task's problems, so that no lazy policy scores much above chance. Runs in the workers.

Before a level's first problem, a survey draws a sample with a fixed seed and finds the lazy policies that are right on
each problem. If a policy is right too often, the problems that it solves are then kept only with some probability. The
size of a survey doesn't depend on timing, so every process finds the same probabilities.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from rltasks import workers
from rltasks.scoring.lazy import CONSTANT, COPIES, LazyPolicies, LazyPolicy
from rltasks.scoring.shares import share_range
from rltasks.sources.skews import known_rates, milliseconds
from rltasks.task import SPLITS, TEST_ONE_IN, Problem, Split, Task, split_of, stable_hash

# Margins above chance. A survey grows while some policy may be above DOUBTFUL. If one is then clearly above TOLERATED,
# all are brought down to TARGET, or only to TOLERATED once more than 9 in 10 problems are being dropped.
DOUBTFUL, TOLERATED, TARGET = 0.09, 0.05, 0.02
LEAST_KEPT = 1 / 20  # the share of problems that is always kept, even if the level stays unbalanced
SURVEY_SIZES = (64, 256, 1024, 6000)  # a survey stops at the first size that leaves no doubt
BUDGET = 1000  # milliseconds for a survey, as estimated by `skews.milliseconds`
MAX_STEPS = 150
MIN_SURVEY = 100  # a level that is too slow for this many problems gets no survey

_ATTRIBUTE = "_rltasks_balance"

Rates = Mapping[LazyPolicy, float]  # the probability of keeping a problem that the policy solves
Winners = frozenset[LazyPolicy]
_Group = tuple[Winners, float | None]  # problems that the same policies solve; for a test problem, its `_fixed_draw`


class _SurveyResult(NamedTuple):
    policies: LazyPolicies
    rates: dict[Split, Rates]


def balanced(task: Task) -> Task:
    """Mark a task as one whose problems `is_kept` may drop."""
    setattr(task, _ATTRIBUTE, _Balance())
    return task


def is_kept(task: Task, level: int, problem: Problem, rng: random.Random) -> bool:
    """Whether to keep a problem. `rng` is used only for a training problem that may be dropped.

    A test problem is always kept or always dropped. Otherwise a large held-out set would end up with all of them.
    """
    balance = getattr(task, _ATTRIBUTE, None)
    if balance is None or (rate := balance.rate(task, level, problem)) == 1:
        return True
    return (_fixed_draw(problem) if split_of(problem.identity) == "test" else rng.random()) < rate


class _Balance:
    """The probability of keeping each problem of one task."""

    def __init__(self) -> None:
        self._results: dict[int, _SurveyResult] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Leave the surveys out, so that a task pickles the same before and after one."""
        return _Balance, ()

    def rate(self, task: Task, level: int, problem: Problem) -> float:
        if problem.answer is None:
            return 1.0
        if level not in self._results:
            self._results[level] = self._survey(task, level)
        policies, by_split = self._results[level]
        if not any(by_split.values()) or not (rates := by_split[split_of(problem.identity)]):
            return 1.0
        kinds = {policy.kind for policy in rates} - {CONSTANT}
        return _rate(policies.winners(problem.question, problem.answer, kinds), rates)

    def _survey(self, task: Task, level: int) -> _SurveyResult:
        known, draws = known_rates(task.name), self._draws(task, level)
        default = _SurveyResult(LazyPolicies([], []), dict.fromkeys(SPLITS, known))
        sample: list[Problem] = []
        winners: list[Winners] = []
        kinds: Collection[str] = COPIES
        for size in SURVEY_SIZES:
            if not (more := list(islice(draws, size - len(sample)))):
                break
            if not sample:
                policies = LazyPolicies([one.question for one in more], [one.answer for one in more])
            sample += more
            winners += [policies.winners(one.question, str(one.answer), kinds) for one in more]
            kinds = sorted({policy.kind for won in winners for policy in won} - {CONSTANT})
            estimates = {split: _SplitEstimate(policies, sample, winners, split) for split in SPLITS}
            if not any(estimate.in_doubt(known) for estimate in estimates.values()):
                return default
        if len(sample) < MIN_SURVEY:
            return default
        return _SurveyResult(policies, {split: estimate.balanced(known) for split, estimate in estimates.items()})

    def _draws(self, task: Task, level: int) -> Iterator[Problem]:
        """Generate problems that have a reference, until the budget is spent or is clearly too small for a survey."""
        rng, draws, spent = random.Random(0), 0, 0.0
        if milliseconds(task.name, "") * MIN_SURVEY > BUDGET:
            return
        while spent < BUDGET and (draws < 4 or spent / draws * MIN_SURVEY <= BUDGET):
            workers.heartbeat()
            problem, draws = None, draws + 1
            with suppress(Exception):  # a rare crash must not end every draw of the level
                problem = task.generate(rng, level)
            spent += milliseconds(task.name, f"{problem.question}{problem.answer}" if problem else "")
            if problem and problem.answer is not None:
                yield problem


class _SplitEstimate:
    """What a survey's sample says about the scores of the lazy policies in one split.

    A problem that was drawn once stands for the many that were not drawn, so it counts towards both splits. One that
    was drawn again counts only in its own split. As in a held-out set, a repeated test problem counts once.
    """

    def __init__(self, policies: LazyPolicies, sample: list[Problem], winners: list[Winners], split: Split) -> None:
        self.policies = policies
        self.weights: dict[_Group, float] = defaultdict(float)
        identities, variants = Counter(one.identity for one in sample), Counter(one.variant for one in sample)
        self.repeats, self.size = len(sample) - len(identities), 0
        complete = self.repeats > len(sample) / 2  # the survey has met nearly every identity
        for problem, won in zip(sample, winners, strict=True):
            if identities[problem.identity] == 1 and not complete:
                self.weights[won, None] += (1 if split == "test" else TEST_ONE_IN - 1) / TEST_ONE_IN
            elif split_of(problem.identity) != split:
                continue
            elif split == "test" and (variants[problem.variant] > 1 or len(variants) < len(sample) / 2):
                self.weights[won, _fixed_draw(problem)] = 1
            else:
                self.weights[won, None] += 1
            self.size += 1
        self.solved: dict[LazyPolicy, list[_Group]] = defaultdict(list)
        for group in self.weights:
            for policy in sorted(group[0]):
                self.solved[policy].append(group)
        self.answers = sum(policy.kind == CONSTANT for policy in self.solved)
        self.solved = {policy: groups for policy, groups in self.solved.items() if self._may_matter(groups)}

    def in_doubt(self, rates: Rates) -> bool:
        """Whether a larger survey could find a policy that scores too much."""
        if self.repeats > 1 and self.size < MIN_SURVEY:
            return True
        return any(
            share * self.size > 2.5 and self._excess(policy, share, 2) > DOUBTFUL
            for policy, share in self._shares(rates)[0].items()
        )

    def balanced(self, known: Rates) -> Rates:
        """Repeatedly lower the rate of the policy that is furthest above chance, and return the best rates found."""
        rates, (shares, _) = dict(known), self._shares(known)
        if all(self._excess(policy, share, -1) <= TOLERATED for policy, share in shares.items()):
            return known
        best: Rates = {}
        lowest = math.inf
        for _ in range(MAX_STEPS):
            shares, kept = self._shares(rates)
            if kept < LEAST_KEPT:
                break
            worst = max(shares, key=lambda policy: self._excess(policy, shares[policy]))
            share, excess = shares[worst], self._excess(worst, shares[worst])
            if excess < lowest - 0.005:
                best, lowest = dict(rates), excess
            goal = share - excess + (TARGET if kept > 0.1 else TOLERATED)
            if share < goal + 0.005 or share > 0.999:
                break
            odds = goal / (1 - goal) * (1 - share) / share
            rates[worst] = rates.get(worst, 1.0) * max(odds, 0.5)
        return best

    def _may_matter(self, groups: list[_Group]) -> bool:
        """Skip a policy that is right on a single problem of a large survey, as most constants are."""
        return len(self.weights) < MIN_SURVEY or len(groups) > 1 or self.weights[groups[0]] > 1

    def _shares(self, rates: Rates) -> tuple[dict[LazyPolicy, float], float]:
        """Return each policy's score under these rates, and the share of problems that would be kept."""
        kept = {}
        for (won, draw), weight in self.weights.items():
            rate = _rate(won, rates)
            kept[won, draw] = weight * (rate if draw is None else draw < rate)
        if not (total := sum(kept.values())):
            return {}, 0.0
        shares = {policy: sum(kept[group] for group in groups) / total for policy, groups in self.solved.items()}
        return shares, total / sum(self.weights.values())

    def _excess(self, policy: LazyPolicy, share: float, errors: float = 0) -> float:
        """Return how far a score is above chance, after adding `errors` standard errors to it."""
        bound = share_range(share * self.size, self.size, abs(errors))[errors > 0]
        return bound - self.policies.chance(policy, self.answers)


def _rate(winners: Winners, rates: Rates) -> float:
    return math.prod(sorted(rates[policy] for policy in winners if policy in rates))


def _fixed_draw(problem: Problem) -> float:
    """Return a number from 0 to 1 that looks random, but is always the same for one problem."""
    return stable_hash("lot", problem.variant) / 2**64
