"""A task whose problems and scores come from an OpenEnv server.

A problem is stored as the arguments of a reset, so any session can score it. Scoring resets again, checks that the
server asks the question that the model saw, and sends the answer as a step.
"""

import copy
import json
import math
import os
import random
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass
from typing import Any, NamedTuple

from rltasks.errors import ConfigError, TaskError, check_names, check_number
from rltasks.sources.openenv.connections import MAX_OPEN, Connection, ServerResponse, parse_url, pool_for
from rltasks.task import SPLITS, TEST_ONE_IN, Problem, Split, Task, Turn, stable_hash

TEXT_FIELDS = ("question", "prompt", "problem", "instruction", "text", "message", "observation")
PROBES = 4  # seeds tried, to learn how a server behaves
MAX_REMEMBERED = 100_000  # turns whose feedback is remembered, to check that a replay gives the same

_NAME_OPTIONS = ("seed_field", "question_field", "answer_field", "feedback_field", "reward_field", "token_variable")
_HINT = "A rollout can be scored only if the reset's seed decides the episode: check `seed_field` and `config`."

_feedback_seen: dict[int, int] = {}  # from the hash of an episode so far to the hash of the feedback that it got
_lock = threading.Lock()
_probing = threading.Lock()


class ServerTraits(NamedTuple):
    """How a server behaves, as detected from its first few resets."""

    question_field: str
    reveals: bool  # like the reasoning servers: `seed` with size=1 is one problem, and a step reveals its answer
    has_splits: bool
    hides_state: bool  # every seed opens with the same words, as in a guessing game


@dataclass(eq=False)
class RemoteTask(Task):
    """The fields after `url` are the user's options. The server is not contacted until a problem is drawn."""

    url: InitVar[str]
    config: InitVar[Mapping[str, Any] | None] = None  # the arguments of every reset
    seed_field: str = "seed"
    question_field: str | None = None
    answer_field: str = "answer"
    feedback_field: str | None = None
    reward_field: str | None = None
    reward_range: Sequence[float] = (0, 1)
    episode_reward: str = "sum"
    refused_answers: str = "error"
    concurrency: int = 8
    timeout: float = 60
    busy_timeout: float = 1800
    token_variable: str | None = None

    def __post_init__(self, url: str, config: Mapping[str, Any] | None) -> None:
        url, self.address = parse_url(url)
        self.name, self.threads = f"openenv:{url}", self.concurrency
        self._traits: ServerTraits | None = None
        self._split: Split | None = None
        try:
            self.arguments = json.loads(json.dumps(dict(config or {}), allow_nan=False))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"The `config` of {self.name} must be JSON data: {error}.") from None
        for option in _NAME_OPTIONS:
            if not isinstance(value := getattr(self, option), str | None) or value == "":
                raise ConfigError(f"`{option}` must be a name, not {value!r}.")
        if (seed := self.seed_field) in self.arguments:
            raise ConfigError(f"`config` can't fix `{seed}`: each problem has its own. Set the environment's `seed`.")
        if not isinstance(self.reward_range, list | tuple) or len(self.reward_range) != 2:
            raise ConfigError(f"`reward_range` must be [lowest, highest], not {self.reward_range!r}.")
        low, high = self.reward_range = tuple(self.reward_range)
        check_number("reward_range: lowest", low, least=-1e12)
        check_number("reward_range: highest", high, least=low + 1e-6)
        check_names("episode_reward", [self.episode_reward], ("sum", "last"))
        check_names("refused_answers", [self.refused_answers], ("error", "wrong"))
        check_number("concurrency", self.concurrency, least=1, most=MAX_OPEN, whole=True)
        check_number("timeout", self.timeout, least=0.01, most=1e6)
        check_number("busy_timeout", self.busy_timeout)

    def for_split(self, split: Split) -> Task | None:
        traits = self._probe()
        if not (traits.has_splits or traits.hides_state):
            return None
        own = copy.copy(self)
        own._split = split
        return own

    def generate(self, rng: random.Random, level: int) -> Problem:
        traits, seed = self._probe(), rng.getrandbits(31)
        if self._split and not traits.has_splits:
            seed += (0 if self._split == "test" else rng.randrange(1, TEST_ONE_IN)) - seed % TEST_ONE_IN
        reset = self._reset(seed, traits.reveals)
        if self._split and traits.has_splits:
            reset["split"] = self._split
        first, *revealed = self._play(reset, [""] if traits.reveals else [])
        answer = revealed[0].observation.get("correct_answer") if revealed else None
        data = {"reset": reset, "field": traits.question_field}
        return Problem(self._text(first, [traits.question_field], "question_field"), answer, data)

    def score(self, answer: str, problem: Problem) -> float:
        steps = self._steps([answer], problem)
        if (value := self._value(steps)) is None:
            raise TaskError(f"{self.name} gave no reward for one answer, and its episode goes on. Set `max_turns`.")
        return value

    def respond(self, answers: Sequence[str], problem: Problem) -> Turn:
        steps = self._steps(answers, problem, resumable=True)
        fields = [self.feedback_field] if self.feedback_field else ["feedback", problem.data["field"], *TEXT_FIELDS]
        point = stable_hash(self.address, problem.data["reset"])
        feedback = None
        for turn, (answer, step) in enumerate(zip(answers, steps, strict=True), 1):
            feedback = None if step.done else self._text(step, fields, "feedback_field")
            point = stable_hash(point, answer)
            if (step.done and turn < len(answers)) or not _matches_earlier_feedback(point, feedback):
                raise TaskError(f"{self.name} answered turn {turn} differently when the episode was replayed. {_HINT}")
            if step.done:
                break
        return Turn(self._value(steps) or 0.0, feedback)

    def _reset(self, seed: int, one_problem: bool) -> dict[str, Any]:
        return {**self.arguments, self.seed_field: seed, **({"size": 1} if one_problem else {})}

    def _probe(self) -> ServerTraits:
        with _probing:
            if self._traits is None:
                (first,) = self._play(self._reset(0, "dataset_name" in self.arguments), [])
                reveals = "dataset_name" in self.arguments or "correct_answer" in first.observation
                fields = [self.question_field] if self.question_field else TEXT_FIELDS
                field = self._field(first, fields, "question_field")
                openings = (self._play(self._reset(seed, reveals), [])[0] for seed in (*range(PROBES), 0))
                *questions, again = (self._text(opening, [field], "question_field") for opening in openings)
                if again != questions[0]:
                    raise TaskError(f"{self.name} asks different questions for the same seed. {_HINT}")
                has_splits = first.observation.get("split") in SPLITS and "split" not in self.arguments
                self._traits = ServerTraits(field, reveals, has_splits, not reveals and len(set(questions)) == 1)
            return self._traits

    def _play(self, reset: dict[str, Any], answers: Sequence[str], resumable: bool = False) -> list[ServerResponse]:
        """Return the responses to a reset and each answer. A session already in this episode is sent only the last."""
        episode = json.dumps(reset)
        before = (episode, *answers[:-1]) if resumable else None
        requests = [("reset", reset), *(("step", {self.answer_field: answer}) for answer in answers)]

        def work(connection: Connection) -> list[ServerResponse]:
            responses = connection.responses if before and connection.place == before else []
            responses = responses + connection.ask(requests[len(responses) :], self.timeout)
            going = resumable and not responses[-1].done
            connection.place, connection.responses = ((episode, *answers), responses) if going else (None, [])
            return responses

        token = os.environ.get(self.token_variable, "").strip() if self.token_variable else None
        if token == "":
            raise ConfigError(f"The variable {self.token_variable}, named by `token_variable`, is not set.")
        responses = pool_for(self.address, token).run(work, before, self.timeout, self.busy_timeout)
        if responses[0].error is not None:
            raise TaskError(f"{self.name} refused the reset {episode:.300}: {responses[0].error}")
        return responses

    def _steps(self, answers: Sequence[str], problem: Problem, resumable: bool = False) -> list[ServerResponse]:
        first, *steps = self._play(problem.data["reset"], answers, resumable)
        if (question := self._text(first, [problem.data["field"]], "question_field")) != problem.question:
            raise TaskError(
                f"{self.name} can't reproduce a problem: the model was shown {problem.question!r:.120}, but the same "
                f"reset now gives {question!r:.120}. Was the server restarted with other tasks?"
            )
        for answer, step in zip(answers, steps, strict=True):
            if step.error is not None and self.refused_answers == "error":
                raise TaskError(
                    f"{self.name} refused the action {json.dumps({self.answer_field: answer[:80]})}: {step.error}\n"
                    "Check `answer_field`. If the server raises on malformed answers, set `refused_answers: wrong`."
                )
            if step.done:
                break
        return steps

    def _value(self, steps: Sequence[ServerResponse]) -> float | None:
        """Return the episode's reward so far, scaled from 0 to 1. It is None if an unfinished episode has had none."""
        if any(step.error is not None for step in steps):
            warnings.warn(f"{self.name} refuses some answers; they score 0.", stacklevel=1)
            return 0.0
        last = steps[-1].observation
        if self.reward_field:
            rewards = [_lookup(step.observation, self.reward_field) for step in steps]
        elif "correct_answer" in last and last.get("score") is not None:  # correctness, apart from any shaping
            rewards = [last["score"]]
        else:
            rewards = [step.reward for step in steps]
        if not (given := [reward for reward in rewards if reward is not None]):
            if steps[-1].done:
                raise TaskError(f"{self.name} ended an episode with no reward. Is it in a `reward_field` of {[*last]}?")
            return None
        if not all(isinstance(reward, int | float) and math.isfinite(reward) for reward in given):
            raise TaskError(f"{self.name} gave a reward that is not a finite number: {given!r:.80}.")
        low, high = self.reward_range
        total = math.fsum(given) if self.episode_reward == "sum" else given[-1]
        if not 0 <= (value := round((total - low) / (high - low), 9)) <= 1:
            raise TaskError(
                f"{self.name} gave an episode the reward {total:g}, outside its `reward_range` of [{low:g}, {high:g}]. "
                "Set that to the lowest and highest reward of an episode."
            )
        return value

    def _field(self, response: ServerResponse, fields: Sequence[str], option: str) -> str:
        present = [field for field in fields if _lookup(response.observation, field) is not None]
        if not present:
            raise TaskError(
                f"{self.name} gave an observation with no {' or '.join(dict.fromkeys(fields))}. Set `{option}` to one "
                f"of its fields: {json.dumps(response.observation):.300}"
            )
        return next((field for field in present if _lookup(response.observation, field) != ""), present[0])

    def _text(self, response: ServerResponse, fields: Sequence[str], option: str) -> str:
        value = _lookup(response.observation, self._field(response, fields, option))
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _lookup(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _matches_earlier_feedback(point: int, feedback: str | None) -> bool:
    """Return False if the server gave different feedback when the episode last reached this point."""
    with _lock:
        if len(_feedback_seen) >= MAX_REMEMBERED:
            _feedback_seen.clear()
        return _feedback_seen.setdefault(point, digest := stable_hash(feedback)) == digest
