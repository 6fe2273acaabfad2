"""Turning a group's finished episodes into TRL's rollouts, with their rewards."""

import asyncio
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from types import SimpleNamespace
from typing import Any

import torch
from trl.trainer.async_grpo_trainer import Rollout, TurnRecord
from trl.trainer.utils import get_callable_name

from rltasks.episodes.episode import Episode
from rltasks.errors import TaskError
from rltasks.rewards import RewardFunc
from rltasks.rewards.functions import infinite_reward
from rltasks.training.advantages import weigh
from rltasks.training.asynchronous.loop import Played
from rltasks.training.collecting import EpisodeGroup


@dataclass
class Sampled:
    """A turn as TRL recorded it. It stands in for a reply's log-probabilities, so a stop string cuts all its parts."""

    turn: TurnRecord

    def __getitem__(self, kept: slice) -> "Sampled":
        parts = {one.name: getattr(self.turn, one.name) for one in fields(self.turn) if one.name.startswith("output_")}
        return Sampled(replace(self.turn, **{name: part[kept] for name, part in parts.items() if part is not None}))


class Scorer:
    """Calls the reward functions as TRL's synchronous trainer does, on one group at a time."""

    def __init__(self, trainer: Any, functions: Sequence[RewardFunc]) -> None:
        self.trainer, self.functions = trainer, functions

    def score(self, group: EpisodeGroup, prompt: list[Any], runner: asyncio.Runner) -> Played:
        episodes, log = group.episodes, self.trainer.log_batch_metric
        completions = [episode.transcript.messages(group.sample.problem.opening) for episode in episodes]
        shared = {**group.sample.row(), "prompts": prompt}
        columns: dict[str, Any] = {name: [value] * len(episodes) for name, value in shared.items() if name != "prompt"}
        columns |= {"completions": completions, "completion_ids": [one.tokens for one in episodes], "episode": episodes}
        columns |= {"trainer_state": self.trainer.state, "log_metric": log, "log_extra": lambda *_: None}
        rewards = torch.stack([self._call(function, columns, runner) for function in self.functions], dim=1)
        for function, column in zip(self.functions, rewards.T, strict=True):
            for value in column.tolist():
                log(f"rewards/{get_callable_name(function)}/mean", value)
        settings = SimpleNamespace(
            num_generations=len(episodes), multi_objective_aggregation="sum_then_normalize", scale_rewards="group"
        )
        share = weigh(torch.ones(len(episodes)), rewards, self.functions, torch.ones(len(self.functions)), settings)[0]
        totals = rewards.nansum(1).tolist()
        return Played(prompt, list(map(_rollout, episodes, completions, totals)), float(share))

    def _call(self, function: RewardFunc, columns: dict[str, Any], runner: asyncio.Runner) -> torch.Tensor:
        name, values = get_callable_name(function), function(**columns)
        values = runner.run(values) if inspect.iscoroutine(values) else values
        if len(values) != len(columns["completions"]):
            raise TaskError(f"The reward function `{name}` must return one reward for each completion.")
        column = torch.tensor([torch.nan if value is None else float(value) for value in values])
        if column.isinf().any():
            raise infinite_reward(name)
        return column


def _rollout(episode: Episode, completion: list[Any], reward: float) -> Rollout:
    turns = [reply.logprobs.turn for reply in episode.replies]  # type: ignore[union-attr]
    return Rollout(completion, [token for turn in turns for token in turn.output_ids], turns, reward=reward)
