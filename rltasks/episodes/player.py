"""Playing an environment one problem at a time, by `reset` and `step`."""

import asyncio
import copy
import inspect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from rltasks.chat.prompts import Prompt
from rltasks.chat.transcript import Reply
from rltasks.curriculum import Arm
from rltasks.episodes.episode import Episode
from rltasks.episodes.loop import take_turn
from rltasks.errors import ConfigError, EpisodeError, check_names, check_number
from rltasks.problems.sampler import Sample, Sampler
from rltasks.rewards import RewardFunc
from rltasks.rewards.grader import Grader
from rltasks.settings import Settings
from rltasks.task import SPLITS, Split


class Playable(Protocol):
    """What `Episodes` uses of an `Environment`."""

    settings: Settings
    grader: Grader

    def reward_funcs(self, max_completion_length: int | None) -> list[RewardFunc]: ...
    def sampler(self, split: Split, tokenizer: Any, seed: int | None, distinct: bool | None) -> Sampler: ...
    def weights(self, split: Split, task: str | None, level: int | None) -> dict[Arm, float]: ...


class Selection(NamedTuple):
    """The problems that a player goes through. None stands for the environment's seed, any task and any level."""

    seed: int | None = None
    task: str | None = None
    level: int | None = None
    split: Split = "train"


@dataclass(frozen=True)
class Observation:
    """What `reset` and `step` return."""

    question: str
    prompt: Prompt  # the messages that a model should see next, with the turns so far
    task: str
    level: int
    index: int  # the problem's number in its sequence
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
    """Plays an environment one problem at a time. Any number of these can share an environment, each on its own thread.

    Example:
        >>> player = Episodes(rltasks.make("chain_sum", max_turns=2))
        >>> print(player.reset(seed=7).question)
        >>> print(player.step("<answer>0</answer>").feedback)

    Args:
        env: An environment from `rltasks.make` or `rltasks.mix`.
        max_completion_length: The limit for the `length` reward, in words. No other reward needs it.
    """

    def __init__(self, env: Playable, max_completion_length: int | None = None) -> None:
        self.env = env
        self.max_completion_length = max_completion_length
        self.selection = Selection()  # of the last reset
        self.next_index = 0
        self._index = 0
        self._sampler: Sampler | None = None
        self._weights: dict[Selection, dict[Arm, float]] = {}  # only those of the last selection
        self._episode: Episode | None = None

    def reset(
        self,
        seed: int | None = None,
        index: int | None = None,
        task: str | None = None,
        level: int | None = None,
        split: Split | None = None,
    ) -> Observation:
        """Start an episode. With no arguments, take the next problem of the same seed, task, level and split.

        Given a seed or an index, the problem depends on the arguments alone.

        Args:
            seed: Chooses a sequence of problems. The default is the environment's seed.
            index: The problem's number in that sequence, from 0.
            task: The label of one task. By default tasks come by weight.
            level: One level. By default all levels come equally often.
            split: "train", which is the default, or "test".
        """
        for name, value, least in (("seed", seed, -(2**64)), ("index", index, 0), ("level", level, 0)):
            if value is not None:
                check_number(name, value, least=least, most=2**64, whole=True)
        selection = Selection(seed, task, level, "train" if split is None else split)
        check_names("split", [selection.split], SPLITS)
        if seed is not None or index is not None:
            at = index or 0
        else:
            bare = task is None and level is None and split is None
            selection = self.selection if bare else selection._replace(seed=self.selection.seed)
            at = self.next_index
        sample, self._index, self.next_index = self.find(selection, at, wrap=index is None)
        self.selection = selection
        return self.start(sample)

    def step(self, answer: str) -> Observation:
        """Give a whole reply or a bare answer, and return the reward. If this raises, the turn is not used up."""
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
            return self._observe(episode, feedback=episode.grade.feedback, reward=0.0, rewards=nothing)
        rewards, grade = self._rewards(episode), episode.grade
        return self._observe(
            episode,
            done=True,
            reward=sum(rewards.values()),
            rewards=rewards,
            score=grade.score,
            correct=grade.correct,
            extracted_answer=grade.answer,
            answer=episode.sample.problem.answer,
            metadata=episode.sample.problem.data,
        )

    def find(self, selection: Selection, index: int, wrap: bool) -> tuple[Sample, int, int]:
        """Return a selection's problem at `index`, its index and the index of the next one.

        A single dataset with no seed is in the source's order. With `wrap`, it starts again after its last row.
        """
        seed, task, level, split = selection
        sampler = self._sampler
        if not sampler or (sampler.split, sampler.seed) != (split, self.env.settings.seed if seed is None else seed):
            sampler = self._sampler = self.env.sampler(split, None, seed, False)
        if selection not in self._weights:
            weights = self.env.weights(split, task, level)
            usable = [arm for arm in weights if not sampler.entries[arm.task].finite or len(sampler.positions(arm))]
            if not usable:
                raise ConfigError(f"There are no {split} rows in {', '.join({arm.task for arm in weights})}.")
            self._weights = {selection: {arm: weights[arm] for arm in usable}}
        first = next(iter(weights := self._weights[selection]))
        if len(weights) == 1 and sampler.entries[first.task].finite and seed is None:
            positions = sampler.positions(first)
            index = index % len(positions) if wrap else index
            check_number("index", index, most=len(positions) - 1, whole=True)
            return sampler.rows(first.task, [int(positions[index])])[0], index, index + 1
        sample, following = sampler.nth(weights, index)
        return sample, index, following

    def start(self, sample: Sample) -> Observation:
        """Start an episode on a given problem."""
        return self._observe(Episode(sample))

    @cached_property
    def _reward_funcs(self) -> list[RewardFunc]:
        return self.env.reward_funcs(self.max_completion_length)

    def _rewards(self, episode: Episode) -> dict[str, float]:
        """Call the reward functions as TRL would, on a batch of one. As there, a reward of None adds nothing."""
        columns: dict[str, Any] = {"episode": [episode]}
        if self.env.settings.rewards:  # the default rewards read nothing else
            columns |= {name: [value] for name, value in episode.sample.row().items()}
            columns |= {"prompts": columns.pop("prompt"), "completions": [episode.transcript.messages()]}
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
        prompt, turn = [*map(dict, start), *episode.transcript.messages()], len(episode.replies)
        return Observation(problem.question, prompt, problem.task, problem.level, self._index, turn, **outcome)


def _drop(*_: Any) -> None:
    """Stands in for TRL's logging hooks."""
