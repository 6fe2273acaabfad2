"""Scoring a dataset's problems. Each problem names its scoring method, so the scorer needs no access to the rows."""

from collections.abc import Callable
from fractions import Fraction

from rltasks.errors import TaskError
from rltasks.scoring import math
from rltasks.sources.hf.choices import LETTERS, listed, pick
from rltasks.task import Problem, Task

SCORINGS = ("math", "exact", "numeric", "numeric_tolerance", "multiple_choice")
DEFAULT_TOLERANCE = 0.01

SameMath = Callable[[str, str, str], bool]  # takes an answer, a reference and the question


class _NeedsAlgebra(Exception):
    """The comparison needs SymPy, so it must run in a worker."""


class RowScorer(Task):
    """Scores the problems of any dataset. `own` is the user's own `scoring`, if there is one."""

    def __init__(self, own: Task | None = None) -> None:
        self.own = own
        for setting in ("reads", "concurrency", "score_timeout", "scratch") if own else ():
            setattr(self, setting, getattr(own, setting))

    @property
    def is_async(self) -> bool:
        return bool(self.own and self.own.is_async)

    def prepare(self) -> None:
        (self.own.prepare if self.own else math.warm_up)()

    def quick_score(self, answer: str, problem: Problem) -> float | None:
        if problem.data.get("scoring") == "custom":
            return self._own_scorer(problem).quick_score(answer, problem)
        if answer == problem.answer and not problem.data:
            return 1.0
        try:
            return _score(answer, problem, _without_algebra)
        except _NeedsAlgebra:
            return None

    def score(self, answer: str, problem: Problem) -> float:
        if problem.data.get("scoring") == "custom":
            return self._own_scorer(problem).score(answer, problem)
        return _score(answer, problem, math.same_math)

    def _own_scorer(self, problem: Problem) -> Task:
        if self.own is None:
            raise TaskError(
                f"A row of {problem.task} is scored by a function of your own, which this environment doesn't have. "
                "Add the task to the mix with the same `scoring`."
            )
        return self.own


def _without_algebra(answer: str, gold: str, question: str) -> bool:
    if (verdict := math.quick_verdict(answer, gold, question)) is None:
        raise _NeedsAlgebra
    return verdict


def _score(answer: str, problem: Problem, same_math: SameMath) -> float:
    golds = (str(problem.answer), *problem.data.get("also", ()))
    return float(any(_is_right(answer, gold, problem, same_math) for gold in golds))


def _is_right(answer: str, gold: str, problem: Problem, same_math: SameMath) -> bool:
    scoring, question = problem.data.get("scoring", "math"), problem.question
    if scoring == "exact":
        return answer.split() == gold.split()
    if scoring == "multiple_choice":
        options = dict(zip(LETTERS, problem.data.get("choices", ()), strict=False)) or listed(question)
        known = options if gold in options else {}
        return pick(answer, known, lambda text, option: same_math(text, option, question)) == gold
    if scoring == "math":
        options = {} if answer == gold or (answer + gold).isdecimal() else listed(question)
        right = options and pick(gold, options, lambda text, option: same_math(option, text, ""))
        if right and (letter := pick(answer, options, lambda text, option: same_math(text, option, question))):
            return letter == right
        return same_math(answer, gold, question)
    value, wanted = math.number_of(answer), math.number_of(gold)
    if value is None or wanted is None:
        return False
    near = abs(value - wanted) <= Fraction(str(problem.data.get("tolerance", 0))) * (abs(wanted) or 1)
    return near and not math.is_unfinished_number(answer, gold, question)
