"""Playing an environment one problem at a time, by `reset` and `step`."""

import asyncio
import copy
import inspect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rltasks.chat.prompts import Prompt
from rltasks.episodes.loop import take_turn
from rltasks.episodes.transcript import Episode, Reply
from rltasks.errors import ConfigError, EpisodeError, check_names, check_number
from rltasks.problems.sampler import Sample
from rltasks.problems.series import Finder, Found, Series
from rltasks.rewards import RewardFunc
from rltasks.task import SPLITS, Split

if TYPE_CHECKING:
    from rltasks.environment import Environment


@dataclass(frozen=True)
class Observation:
    """What `reset` and `step` return."""

    question: str
    prompt: Prompt  # the messages that a model should see next, with the turns so far
    task: str
    level: int
    index: int  # the problem's place in its sequence
    turn: int = 0  # the replies so far
    done: bool = False
    feedback: str | None = None  # where there is another turn
    reward: float | None = None  # None after a reset, and 0 until the episode is done
    rewards: dict[str, float] = field(default_factory=dict)  # the reward's weighted parts, by name
    # The rest is revealed only when the episode is done.
    score: float | None = None  # the task's own verdict on the last answer, with no weight or turn credit
    correct: bool | None = None
    extracted_answer: str | None = None
    answer: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


class Episodes:
    """One player's episodes. Any number of these can share an environment, each on a thread of its own."""

    def __init__(self, env: "Environment", max_completion_length: int | None = None) -> None:
        """Only the `length` reward needs `max_completion_length`."""
        self.env = env
        self.max_completion_length = max_completion_length
        self._series = Series()
        self._index = self._next = 0
        self._finder: Finder | None = None
        self._episode: Episode | None = None

    def reset(
        self,
        seed: int | None = None,
        index: int | None = None,
        task: str | None = None,
        level: int | None = None,
        split: Split | None = None,
    ) -> Observation:
        """Start an episode. Given a seed or an index, the problem follows from the arguments alone.

        With neither it is the next problem, and with no argument at all, the next of the same task, level and split.
        """
        for name, value, least in (("seed", seed, -(2**64)), ("index", index, 0), ("level", level, 0)):
            if value is not None:
                check_number(name, value, least=least, most=2**64, whole=True)
        series = Series(seed, task, level, "train" if split is None else split)
        check_names("split", [series.split], SPLITS)
        if seed is not None or index is not None:
            place = index or 0
        else:
            bare = task is None and level is None and split is None
            series = self._series if bare else series._replace(seed=self._series.seed)
            place = self._next
        sample, self._index, self._next = self._find(series, place, wrap=index is None)
        self._series = series
        return self._start(sample)

    def step(self, answer: str) -> Observation:
        """Take a whole reply, or a bare answer. If this raises, the turn is not used up."""
        if self._episode is None:
            raise EpisodeError("There is no episode yet: call reset() before step().")
        if self._episode.done:
            raise EpisodeError("This episode is over: call reset() to start another.")
        if not isinstance(answer, str):
            raise ConfigError(f"An answer must be text, not {answer!r:.80}.")
        episode = copy.copy(self._episode)
        take_turn(self.env.grader, [(episode, Reply(answer))], self.env.settings.max_turns)
        if not episode.done:
            nothing = {function.__name__: 0.0 for function in self._reward_funcs}
            return self._observe(episode, feedback=episode.feedback[-1], reward=0.0, rewards=nothing)
        rewards, (reading, score) = self._rewards(episode), episode.grade
        return self._observe(
            episode,
            done=True,
            reward=sum(rewards.values()),
            rewards=rewards,
            score=score.value,
            correct=score.correct,
            extracted_answer=reading.answer,
            answer=episode.sample.problem.answer,
            metadata=episode.sample.problem.data,
        )

    def _find(self, series: Series, place: int, wrap: bool) -> Found:
        if self._finder is None or self._finder.series != series:
            self._finder = Finder(self.env, series, self._finder)
        return self._finder.find(place, wrap)

    def _start(self, sample: Sample) -> Observation:
        return self._observe(Episode(sample))

    @cached_property
    def _reward_funcs(self) -> list[RewardFunc]:
        return self.env.reward_funcs(self.max_completion_length)

    def _rewards(self, episode: Episode) -> dict[str, float]:
        """Call the reward functions as TRL would, on a batch of one. As there, a reward of None adds nothing."""
        columns = {name: [value] for name, value in episode.sample.row().items()}
        columns |= {"prompts": columns.pop("prompt"), "completions": [episode.messages()], "episode": [episode]}
        rewards: dict[str, float] = {}
        for function in self._reward_funcs:
            values = function(**columns, completion_ids=None, trainer_state=None, log_metric=_drop, log_extra=_drop)
            if inspect.iscoroutine(values):
                with ThreadPoolExecutor(1) as thread:  # this thread may have an event loop of its own
                    values = thread.submit(asyncio.run, values).result()
            if values[0] is not None:
                rewards[function.__name__] = rewards.get(function.__name__, 0.0) + float(values[0])
        return rewards

    def _observe(self, episode: Episode, **outcome: Any) -> Observation:
        """Make this the current state, and describe it."""
        self._episode = episode
        problem, start, _ = episode.sample
        assert not isinstance(start, str)  # no tokenizer has rendered it
        prompt, turn = [*map(dict, start), *episode.messages()], len(episode.turns)
        return Observation(problem.question, prompt, problem.task, problem.level, self._index, turn, **outcome)


def _drop(*_: Any) -> None:
    """Stands in for TRL's logging hooks."""
