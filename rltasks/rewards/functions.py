"""Reward functions for TRL. Each applies its own weight, so the trainer's config needs no `reward_weights`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rltasks.errors import TaskError
from rltasks.rewards.batch import calling_trainer, read_batch
from rltasks.rewards.grader import Grade, Grader
from rltasks.rewards.shaping import shrink_for_trl
from rltasks.task import Problem

RewardFunc = Callable[..., Any]
Columns = Mapping[str, Any]  # a reward function's arguments; `episode` holds rollouts that are already graded


class Correctness:
    """Rewards a right final answer, and logs accuracy per task and source."""

    def __init__(self, grader: Grader, weight: float) -> None:
        self.__name__ = "correctness"
        self.grader = grader
        self.weight = weight
        self.listener: Callable[[list[Grade], Any], None] | None = None
        self.latest: tuple[Any, list[float]] = (None, [])  # a trainer's last completions, and their rewards

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "listener": None, "latest": (None, [])}

    def __call__(self, prompts: Any = None, completions: Any = (), problem: Any = None, **columns: Any) -> list[float]:
        problems, replies = read_batch(prompts, completions, problem, columns)
        episodes, log_metric = columns.get("episode"), columns.get("log_metric")
        grades = [one.grade for one in episodes] if episodes else self.grader.grade(problems, replies)
        if log_metric:
            self._log_accuracy(problems, grades, log_metric)
        if log_extra := columns.get("log_extra"):
            log_extra("task", [problem.task for problem in problems])
            log_extra("extracted_answer", [grade.answer or "" for grade in grades])
            log_extra("reference_answer", [problem.answer or "" for problem in problems])
        if self.listener:
            self.listener(grades, log_metric)
        credits = [one.credit for one in episodes] if episodes else [1.0] * len(grades)
        paid = [self.weight * credit * grade.score for credit, grade in zip(credits, grades, strict=True)]
        self.latest = (completions, paid)
        return paid

    def _log_accuracy(self, problems: Sequence[Problem], grades: Sequence[Grade], log: Callable[..., None]) -> None:
        """Values are logged one by one, so that TRL's mean over ranks weighs every completion alike."""
        for problem, grade in zip(problems, grades, strict=True):
            log("accuracy", float(grade.correct))
            log(f"accuracy/{problem.task}", float(grade.correct))
            log(f"source_accuracy/{self.grader.source(problem)}", float(grade.correct))
            for fault in ("runaway", "error"):
                log(f"scoring/{fault}_share", float(grade.fault == fault))


class Format:
    """Gives 1 to a reply in the format that the prompt asked for, whether it is right or wrong."""

    def __init__(self, grader: Grader) -> None:
        self.grader = grader

    def __call__(self, prompts: Any = None, completions: Any = (), problem: Any = None, **columns: Any) -> list[bool]:
        if episodes := columns.get("episode"):
            return [one.well_formed for one in episodes]
        batch = read_batch(prompts, completions, problem, columns)
        return [self.grader.read(*pair).well_formed for pair in zip(*batch, strict=True)]


class OnTokens:
    """Applies one of TRL's penalties on token ids to each of the model's turns. The worst turn counts."""

    def __init__(self, penalty: RewardFunc) -> None:
        self.penalty = penalty

    def __call__(self, completions: Any = (), completion_ids: Any = None, episode: Any = None, **_: Any) -> list[float]:
        if episode:  # if it was played as text, words stand in for tokens
            rows = [[reply.tokens or reply.text.split() for reply in one.replies] for one in episode]
        elif completion_ids is not None:
            rows = [[tokens] for tokens in completion_ids]
        else:
            rows = [
                [(text if isinstance(text, str) else text[-1].get("content") or "").split()] for text in completions
            ]
        return [min(self.penalty(completion_ids=turns)) for turns in rows]


class Weighted:
    """Scales any reward other than correctness by its weight."""

    def __init__(self, name: str, function: RewardFunc, weight: float, grader: Grader | None = None) -> None:
        """With `grader`, replies are cut at their stop strings before the function gets them."""
        self.__name__ = name
        self.grader = grader
        self.function = function
        self.weight = weight

    def __call__(self, prompts: Any = None, completions: Any = (), **columns: Any) -> Any:
        columns |= {"prompts": prompts, "completions": completions}
        return self._scale(self.function(**self._cut(columns)), columns)

    def _cut(self, columns: Columns) -> Columns:
        if not self.grader or columns.get("episode") or not columns.get("problem"):
            return columns
        problems, _ = read_batch(columns["prompts"], columns["completions"], columns["problem"], columns)
        return {**columns, "completions": list(map(self.grader.cut, problems, columns["completions"]))}

    def _scale(self, values: Sequence[float | None], columns: Columns) -> list[float | None]:
        paid = [None if value is None or math.isnan(value) else self.weight * float(value) for value in values]
        if any(value is not None and math.isinf(value) for value in values):
            raise infinite_reward(self.__name__)
        trainer = calling_trainer(columns)
        for function in getattr(trainer, "reward_funcs", ()):
            if isinstance(function, Correctness) and function.latest[0] is columns["completions"]:
                return shrink_for_trl(trainer, self, paid, function, function.latest[1])
        return paid


class AsyncWeighted(Weighted):
    async def __call__(self, prompts: Any = None, completions: Any = (), **columns: Any) -> Any:
        columns |= {"prompts": prompts, "completions": completions}
        return self._scale(await self.function(**self._cut(columns)), columns)


def infinite_reward(name: str) -> TaskError:
    return TaskError(
        f"The reward function `{name}` returned an infinite reward, which would erase its group's advantages. Return a "
        "finite number, or None where the reward doesn't apply."
    )
