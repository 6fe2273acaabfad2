"""TRL reward callables. Each applies its own weight, so that they need no `reward_weights` in the trainer's config."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rltasks.errors import ConfigError, call_with, check_number, unknown
from rltasks.grading import Grade, Grader
from rltasks.imports import import_object
from rltasks.scoring.reading import Completion, Reader, opening_of
from rltasks.sources import source_kind
from rltasks.task import Problem

DEFAULT_WEIGHTS = {"correctness": 1.0, "format": 0.2, "length": 0.2, "repetition": 0.2}
LAST_TURN_CREDIT = 0.5  # what a success on an episode's last turn earns; the first turn earns 1

RewardFunc = Callable[..., Any]


def turn_credit(turn: int, max_turns: int) -> float:
    return 1 - (1 - LAST_TURN_CREDIT) * (turn - 1) / max(max_turns - 1, 1)


def _problems(problem: Sequence[str] | None, prompts: Sequence[Completion] | None) -> list[Problem]:
    if problem is None:
        raise ConfigError("These rewards need the `problem` column of env.dataset(). Keep it in the dataset.")
    loaded = {text: Problem.loads(text) for text in set(problem)}
    problems = [loaded[text] for text in problem]
    for at, prompt in enumerate(prompts or ()):
        if not problems[at].opening and (opening := opening_of(prompt)):  # the user applied the template
            problems[at] = replace(problems[at], opening=opening)
    return problems


class Correctness:
    """Pays for a right final answer, and logs accuracy per task and source."""

    def __init__(self, grader: Grader, weight: float) -> None:
        self.__name__ = "correctness"
        self.grader = grader
        self.weight = weight
        self.listener: Callable[[list[Grade], Any], None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "listener": None}

    def __call__(
        self,
        prompts: Sequence[Completion] | None = None,
        completions: Sequence[Completion] = (),
        problem: Sequence[str] | None = None,
        episode: Sequence[Any] | None = None,  # multi-turn rollouts, which were graded as they were played
        log_metric: Callable[[str, float], None] | None = None,
        log_extra: Callable[[str, list], None] | None = None,
        **_: Any,
    ) -> list[float]:
        problems = _problems(problem, prompts)
        grades = [played.grade for played in episode] if episode else self.grader.grade(problems, completions)
        if log_metric:
            _log_accuracy(problems, grades, log_metric)
        if log_extra:
            log_extra("task", [problem.task for problem in problems])
            log_extra("extracted_answer", [grade.reading.answer or "" for grade in grades])
            log_extra("reference_answer", [problem.answer or "" for problem in problems])
        if self.listener:
            self.listener(grades, log_metric)
        credits = [played.credit for played in episode] if episode else [1.0] * len(grades)
        return [self.weight * credit * grade.score.value for credit, grade in zip(credits, grades, strict=True)]


def _log_accuracy(problems: Sequence[Problem], grades: Sequence[Grade], log: Callable[[str, float], None]) -> None:
    """Values are logged one by one, so that TRL's mean over ranks weighs every completion alike."""
    for problem, (_, score) in zip(problems, grades, strict=True):
        log("accuracy", float(score.correct))
        log(f"accuracy/{problem.task}", float(score.correct))
        log(f"source_accuracy/{source_kind(problem.source)}", float(score.correct))
        for fault in ("runaway", "error"):
            log(f"scoring/{fault}_share", float(score.fault == fault))


class Format:
    """Pays for a reply in the shape that the prompt asked for, right or wrong."""

    def __init__(self, reader: Reader, weight: float) -> None:
        self.__name__ = "format"
        self.reader = reader
        self.weight = weight

    def __call__(
        self,
        prompts: Sequence[Completion] | None = None,
        completions: Sequence[Completion] = (),
        problem: Sequence[str] | None = None,
        episode: Sequence[Any] | None = None,
        **_: Any,
    ) -> list[float]:
        if episode:
            return [self.weight * played.well_formed for played in episode]
        return [
            self.weight * self.reader.read(completion, one.opening, one.answer).well_formed
            for one, completion in zip(_problems(problem, prompts), completions, strict=True)
        ]


class Weighted:
    """Any TRL reward function, scaled."""

    def __init__(self, name: str, function: RewardFunc, weight: float) -> None:
        self.__name__ = name
        self.function = function
        self.weight = weight

    def __call__(self, **columns: Any) -> Any:
        return self._scale(self.function(**columns))

    def _scale(self, values: Sequence[float | None]) -> list[float | None]:
        return [None if value is None else self.weight * value for value in values]


class AsyncWeighted(Weighted):
    async def __call__(self, **columns: Any) -> Any:
        return self._scale(await self.function(**columns))


class OnTokens(Weighted):
    """One of TRL's rewards on token ids. Where there are none, as in an episode, words stand in for them."""

    def __call__(self, completions: Sequence[Completion] = (), completion_ids: Any = None, **_: Any) -> Any:
        if completion_ids is None:
            texts = (text if isinstance(text, str) else text[-1].get("content") or "" for text in completions)
            completion_ids = [text.split() for text in texts]
        return super().__call__(completion_ids=completion_ids)


def _length(max_tokens: int, free_tokens: int | None = None) -> RewardFunc:
    from trl.rewards import get_soft_overlong_punishment

    check_number("max_tokens", max_tokens, least=1, whole=True)
    free_tokens = max_tokens * 3 // 4 if free_tokens is None else free_tokens
    check_number("free_tokens", free_tokens, most=max_tokens - 1, whole=True)
    return get_soft_overlong_punishment(max_tokens, max_tokens - free_tokens)


def _repetition(ngram_size: int = 3) -> RewardFunc:
    from trl.rewards import get_repetition_penalty_reward

    check_number("ngram_size", ngram_size, least=1, whole=True)
    return get_repetition_penalty_reward(ngram_size)


def parse_rewards(rewards: Any) -> dict[Any, dict[str, Any]]:
    """Each reward's options, correctness first. A key is a built-in name or a callable."""
    if rewards is None:
        rewards = ["correctness", "format"]
    if not isinstance(rewards, Mapping):
        rewards = dict.fromkeys(rewards if isinstance(rewards, list | tuple) else [rewards])
    parsed: dict[Any, dict[str, Any]] = {"correctness": {"weight": 1.0}}
    for key, given in rewards.items():
        if isinstance(key, str) and ":" in key:
            key = import_object(key)
        if not callable(key) and key not in DEFAULT_WEIGHTS:
            raise unknown("reward", key, DEFAULT_WEIGHTS)
        options = dict(given) if isinstance(given, Mapping) else {} if given is None else {"weight": given}
        options.setdefault("weight", 1.0 if callable(key) else DEFAULT_WEIGHTS[key])
        check_number(f"rewards: {key}", options["weight"], least=-1e6 if callable(key) else 0, most=1e6)
        taken: Any = {"length": _length, "repetition": _repetition}.get(key, lambda: None)
        for option in options.keys() - {"weight", *inspect.signature(taken).parameters}:
            raise unknown(f"option of the reward {key}", option, ["weight", *inspect.signature(taken).parameters])
        parsed[key] = options
    return parsed


def build_rewards(
    rewards: Mapping[Any, Mapping[str, Any]], grader: Grader, max_completion_length: int | None
) -> list[RewardFunc]:
    functions: list[RewardFunc] = []
    for key, given in rewards.items():
        options = dict(given)
        weight = float(options.pop("weight"))
        if key == "correctness":
            functions.append(Correctness(grader, weight))
        elif key == "format":
            functions.append(Format(grader.reader, weight))
        elif key == "length":
            options = {"max_tokens": max_completion_length, **options} if max_completion_length else options
            functions.append(OnTokens(key, call_with(_length, options, "option of the reward length"), weight))
        elif key == "repetition":
            functions.append(OnTokens(key, _repetition(**options), weight))
        else:
            kind = AsyncWeighted if inspect.iscoroutinefunction(key) else Weighted
            functions.append(kind(getattr(key, "__name__", type(key).__name__), key, weight))
    return functions
