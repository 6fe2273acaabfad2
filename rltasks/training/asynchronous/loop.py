"""The rollout process's side: it generates what the trainer's process asks for, and knows nothing of environments."""

import asyncio
import multiprocessing
import os
import threading
from collections.abc import Callable
from multiprocessing.connection import Client, Connection
from typing import Any, NamedTuple

import numpy as np
from trl.trainer.async_grpo_trainer import AsyncRolloutLoop, Rollout, RolloutGroup

ADDRESS = "rltasks_address"  # a column of the placeholder dataset: where the trainer's process listens


class Played(NamedTuple):
    """The last message about a group. Each one before it is a list of prompts to continue."""

    prompt: list[dict[str, Any]]
    rollouts: list[Rollout]
    share: float  # of their normalised size that the advantages keep


class EnvironmentLoop(AsyncRolloutLoop):
    async def setup(self) -> None:
        self.address = "\0" + self.dataset[0][ADDRESS]
        self.playing: dict[int, asyncio.Task[Played]] = {}
        self.shares: dict[int, float] = {}
        threading.Thread(target=_end_with_parent, daemon=True).start()

    async def close(self) -> None:
        for task in self.playing.values():
            task.cancel()
        await asyncio.gather(*self.playing.values(), return_exceptions=True)

    async def generate_one(self, prompt: list[Any], tools: list[Callable], group_id: int = 0) -> Rollout:
        """TRL calls this once for each rollout. The first call for a group starts them all."""
        if group_id not in self.playing:
            self.playing[group_id] = asyncio.create_task(self.play_group(group_id))
        played = await self.playing[group_id]
        prompt[:], self.shares[group_id] = played.prompt, played.share  # TRL logs the list that it passed
        return played.rollouts.pop()

    async def play_group(self, group_id: int) -> Played:
        key = multiprocessing.current_process().authkey
        with await asyncio.to_thread(Client, self.address, authkey=key) as connection:
            connection.send(group_id)
            while not isinstance(message := await _receive(connection), Played):
                connection.send(await asyncio.gather(*map(self.generate_one_turn, message)))
        return message

    def compute_advantages(self, group: RolloutGroup) -> np.ndarray:
        del self.playing[group.group_id]
        return super().compute_advantages(group) * self.shares.pop(group.group_id)


def _end_with_parent() -> None:
    """A killed trainer can't stop this process, and even a failing one would wait for its queue to be read."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


async def _receive(connection: Connection) -> Any:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection.fileno())
    return connection.recv()
