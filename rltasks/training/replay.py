"""Training again on the successful rollouts of recent batches, which costs no generation.

TRL already makes `num_iterations` passes over each generation batch. Replay adds passes, and fills each with one of the
last few batches. A stored batch keeps the log-probabilities of the policy that generated it, and vLLM's, so TRL's own
loss gives it the right importance weights and clips them.

Only rollouts that were more correct than their group are replayed. Pushing away from a wrong rollout that the policy
has since moved on from mostly adds noise, and would double the cost.
"""

import random
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, send_to_device
from trl.trainer.utils import split_tensor_dict

from rltasks.curriculum.base import SIGNAL_TOLERANCE
from rltasks.episodes.episode import Episode
from rltasks.errors import ConfigError
from rltasks.task import stable_hash
from rltasks.training.regrouping import Batch
from rltasks.utils.files import replacing

KEPT_BATCHES = 8
FORMAT = 1


def successes(episodes: Sequence[Episode], group_size: int) -> torch.Tensor:
    """Mark the rollouts that earned more for correctness than their group's mean. Shaping rewards don't count."""
    earned = torch.tensor([episode.earned for episode in episodes]).view(-1, group_size)
    return (earned - earned.mean(1, keepdim=True) > SIGNAL_TOLERANCE / group_size).flatten()


class ReplayBuffer:
    """This rank's share of recent generation batches, on the CPU. Every rank holds the same batches."""

    def __init__(self, accelerator: Accelerator, seed: int) -> None:
        self.accelerator, self.seed = accelerator, seed
        self.batches: deque[Batch] = deque(maxlen=KEPT_BATCHES)  # those with something to replay
        self.number = -1  # of the last generation batch that was added
        self._latest: Batch = {}

    def add(self, number: int, batch: Batch, successful: torch.Tensor) -> None:
        """Take this rank's share of generation batch `number`."""
        advantages = batch["advantages"].clamp(min=0) * successful.to(batch["advantages"].device)
        anything = bool(self.accelerator.gather(advantages).any())
        self._latest = send_to_device({**batch, "advantages": advantages}, "cpu")
        if self.batches and _form(self.batches[-1]) != _form(batch):  # the run was resumed with other settings
            self.batches.clear()
        if anything and number != self.number:  # a resumed run generates the batch that it stopped in again
            self.batches.append(self._latest)
        self.number = number

    def micro_batches(self, draw: int, count: int) -> list[Batch]:
        """Return one batch in `count` parts. `draw` numbers the replays of the latest generation batch."""
        rng = random.Random(stable_hash(self.seed, self.number, draw))
        batch = rng.choice(self.batches or [self._latest])
        rows = torch.tensor(rng.sample(range(size := len(batch["advantages"])), size))
        return split_tensor_dict({key: value[rows] if value.dim() else value for key, value in batch.items()}, count)

    def save(self, folder: Path) -> None:
        state = {"format": FORMAT, "ranks": self.accelerator.num_processes, "number": self.number}
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._file(folder)) as draft:
            torch.save({**state, "batches": list(self.batches)}, draft)

    def load(self, folder: Path) -> None:
        """A run that resumes on another number of ranks starts with an empty buffer."""
        state = torch.load(file, weights_only=True) if (file := self._file(folder)).exists() else {}
        if state.get("format", FORMAT) != FORMAT:
            raise ConfigError(f"{file} has format {state['format']}, from a newer rltasks. Upgrade to read it.")
        if all(gather_object([state.get("ranks") == self.accelerator.num_processes])):
            self.batches, self.number = deque(state["batches"], KEPT_BATCHES), state["number"]

    def _file(self, folder: Path) -> Path:
        return folder / f"replay-{self.accelerator.process_index}.pt"


def _form(batch: Batch) -> tuple[set[str], int]:
    return set(batch), len(batch["advantages"])
