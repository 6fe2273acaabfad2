"""One client's session with the served tasks."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from openenv.core.env_server.interfaces import Environment as OpenEnvironment
from openenv.core.env_server.types import EnvironmentMetadata, State

from rltasks.episodes import Observation
from rltasks.server.catalog import Catalog, bare_name
from rltasks.server.items import METADATA
from rltasks.server.limits import checked_episode_id
from rltasks.server.models import TaskAction, TaskObservation
from rltasks.server.player import ServedEpisodes
from rltasks.utils.waiting import unless_it_waits

LONG_ANSWER = 2000  # characters


class TaskSession(OpenEnvironment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, catalog: Catalog) -> None:
        super().__init__()
        self._player = ServedEpisodes(catalog)
        self._thread = ThreadPoolExecutor(1)
        self._episode_id: str | None = None
        self._steps = 0

    def reset(self, /, episode_id: str | None = None, **arguments: Any) -> TaskObservation:
        episode_id = checked_episode_id(episode_id)
        seen = self._player.begin({key: value for key, value in arguments.items() if value is not None})
        self._episode_id, self._steps = episode_id, 0
        return self._observe(seen, question=seen.question, prompt=seen.question, reward=0.0)

    def step(self, action: TaskAction, **_: Any) -> TaskObservation:
        player = self._player
        seen = player.step(action.answer)
        self._steps += 1
        # The default format reward would take the reward past 1, where clients expect it to equal the score.
        rewards = seen.rewards if player.env.settings.rewards else {"correctness": seen.rewards["correctness"]}
        return self._observe(
            seen,
            done=seen.done,
            reward=sum(rewards.values()),
            rewards=rewards,
            feedback=seen.feedback,
            score=seen.score,
            correct_answer=seen.answer,
            dataset_metadata=None if not seen.done else seen.metadata if player.split else seen.metadata[METADATA],
        )

    async def reset_async(self, /, **arguments: Any) -> TaskObservation:
        # A reset with arguments goes through the shared cache, so trying it on the event loop would be wasted.
        return await self._run(partial(self.reset, **arguments), may_be_slow=bool(arguments))

    async def step_async(self, action: TaskAction, **_: Any) -> TaskObservation:
        settings = self._player.env.settings  # the operator's own functions may take any time
        may_be_slow = len(action.answer) > LONG_ANSWER or bool(settings.rewards or settings.extractor)
        return await self._run(partial(self.step, action), may_be_slow)

    async def _run(self, work: Callable[[], TaskObservation], may_be_slow: bool) -> TaskObservation:
        """Most requests need no worker, and take less time than switching to a thread and back."""
        if not may_be_slow:
            with unless_it_waits():
                return work()
        return await asyncio.wrap_future(self._thread.submit(work))

    @property
    def state(self) -> State:
        return State(episode_id=self._episode_id, step_count=self._steps)

    def get_metadata(self) -> EnvironmentMetadata:
        labels = [entry.label for entry in self._player.catalog.env.entries]
        return EnvironmentMetadata(name="rltasks", description=f"Reasoning tasks: {', '.join(labels)}")

    def _observe(self, seen: Observation, **fields: Any) -> TaskObservation:
        name = bare_name(self._player.catalog.find(seen.task).task.name)
        return TaskObservation(task=seen.task, task_name=name, level=seen.level, split=self._player.split, **fields)
