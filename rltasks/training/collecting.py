"""Filling a generation batch from a curriculum, with or without dynamic sampling."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rltasks.curriculum import Group
from rltasks.drawing import Sample
from rltasks.rollouts import Played
from rltasks.stream import Stream, group_of


class Rollouts(NamedTuple):
    """One problem's group."""

    sample: Sample
    prompt_ids: list[int]
    episodes: list[Played]

    @property
    def group(self) -> Group:
        return group_of(self.sample, [played.grade.score.value for played in self.episodes])

    @property
    def has_signal(self) -> bool:
        """In correctness, or in how soon it came. Shaping alone doesn't count."""
        return Group("", 0, [played.grade.score.value * played.credit for played in self.episodes]).has_signal


def collect(
    stream: Stream,
    number: int,
    step: int,
    count: int,
    retries: int,
    roll: Callable[[Sequence[Sample]], list[Rollouts]],
) -> tuple[list[Rollouts], list[Rollouts]]:
    """The `count` groups of batch `number`, and every group that was played to find them."""
    if number <= stream.observed and len(stream.batches.get(number, ())) == count:
        chosen = roll(stream.batches[number])  # resumed midway through a batch, whose results are already in
        return chosen, chosen
    played: list[Rollouts] = []
    wanted = count
    for attempt in range(retries + 1):
        fresh = roll(stream.draw(wanted, step))
        stream.observe([rollouts.group for rollouts in fresh])
        played += fresh
        found = sum(rollouts.has_signal for rollouts in played)
        if found >= count or (attempt and not found):  # with none in two tries, more would only burn time
            break
        wanted = min(count, math.ceil((count - found) * len(played) / max(found, 1)))
    chosen = sorted(played, key=lambda rollouts: not rollouts.has_signal)[:count] if retries else played
    stream.batches[number] = [rollouts.sample for rollouts in chosen]
    stream.finish_batch(number)
    return chosen, played
