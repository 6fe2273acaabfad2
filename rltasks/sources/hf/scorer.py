"""Scoring a dataset's problems. Each problem names its own method, so one light scorer serves every dataset."""

from collections.abc import Callable
from fractions import Fraction

from rltasks.errors import TaskError
from rltasks.scoring import math
from rltasks.scoring.compare import same_text
from rltasks.sources.hf.choices import chosen
from rltasks.task import Problem, Task

SCORINGS = ("math", "exact", "numeric", "numeric_tolerance", "multiple_choice")
DEFAULT_TOLERANCE = 0.01

ScoringFunction = Callable[[str, str], float]


class RowScorer(Task):
    def __init__(self, function: ScoringFunction | None = None) -> None:
        self.function = function

    def prepare(self) -> None:
        if self.function is None:
            math.warm_up()

    def quick_score(self, answer: str, problem: Problem) -> float | None:
        if problem.data.get("scoring") == "custom":
            self._own_function(problem)
            return None
        verdicts = [_quick_verdict(answer, gold, problem) for gold in _golds(problem)]
        return 1.0 if True in verdicts else None if None in verdicts else 0.0

    def score(self, answer: str, problem: Problem) -> float:
        if problem.data.get("scoring") == "custom":
            return self._own_function(problem)(answer, str(problem.answer))
        if (score := self.quick_score(answer, problem)) is not None:
            return score
        return float(any(math.same_math(answer, gold, problem.question) for gold in _golds(problem)))

    def _own_function(self, problem: Problem) -> ScoringFunction:
        if self.function is None:
            raise TaskError(
                f"A row of {problem.task} is scored by a function of your own, which this environment doesn't have. "
                "Add the task to the mix with the same `scoring`."
            )
        return self.function


def _golds(problem: Problem) -> list[str]:
    return [str(problem.answer), *problem.data.get("also", ())]


def _quick_verdict(answer: str, gold: str, problem: Problem) -> bool | None:
    scoring = problem.data.get("scoring", "math")
    if scoring == "math":
        return math.quick_verdict(answer, gold, problem.question)
    if scoring == "exact":
        return same_text(answer, gold)
    if scoring == "multiple_choice":
        return chosen(answer, problem.data.get("choices", ())) == gold
    value, wanted = math.number_of(answer), math.number_of(gold)
    if value is None or wanted is None:
        return False
    return abs(value - wanted) <= Fraction(str(problem.data.get("tolerance", 0))) * (abs(wanted) or 1)
