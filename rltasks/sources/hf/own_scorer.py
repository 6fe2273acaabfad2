"""A user's own `scoring` for a dataset: a function, or a `Task` of which only the scoring is used."""

import dis
import inspect
from collections.abc import Callable
from typing import Any

from rltasks.sources import custom
from rltasks.task import Problem, Task


class _Function(Task):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.reads = function, getattr(function, "reads", Task.reads)
        self.takes_reference = _takes(function, 2)

    @property
    def is_async(self) -> bool:
        return any(map(inspect.iscoroutinefunction, (self.function, type(self.function).__call__)))

    def score(self, answer: str, problem: Problem) -> Any:
        return self.function(answer, problem.answer) if self.takes_reference else self.function(answer)


def own_scorer(given: Any) -> Task:
    is_task = isinstance(given, Task) or (isinstance(given, type) and issubclass(given, Task))
    return custom.load(given if is_task else _Function(given), False)


def needs_reference(scorer: Task) -> bool:
    """Whether rows must have an answer. A function needs one unless it plainly never reads its second argument."""
    if not isinstance(scorer, _Function):
        return type(scorer).score is Task.score
    function = scorer.function
    if not scorer.takes_reference or not inspect.isfunction(function) or function.__code__.co_argcount < 2:
        return scorer.takes_reference
    names = (
        step.argval if isinstance(step.argval, tuple) else [step.argval] for step in dis.get_instructions(function)
    )
    return any(function.__code__.co_varnames[1] in own for own in names)


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # a built-in without a signature
        pass
    return True
