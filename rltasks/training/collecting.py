"""Filling a generation batch from a curriculum, with or without dynamic sampling."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rltasks.curriculum import Group
from rltasks.episodes.episode import Episode
from rltasks.problems.sampler import Sample
from rltasks.problems.stream import Stream, group_of
from rltasks.settings import Settings


class Rollouts(NamedTuple):
    """One problem's group."""

    sample: Sample
    episodes: list[Episode]

    @property
    def group(self) -> Group:
        return group_of(self.sample, [one.grade.score for one in self.episodes])

    @property
    def has_signal(self) -> bool:
        """In correctness, or in how soon it came. Shaping alone doesn't count."""
        return Group("", 0, [one.grade.score * one.credit for one in self.episodes]).has_signal


def collect(
    stream: Stream,
    number: int,
    step: int,
    count: int,
    size: int,
    settings: Settings,
    roll: Callable[[Sequence[Sample], int], list[Rollouts]],
) -> tuple[list[Rollouts], list[Rollouts]]:
    """The `count` groups of `size` rollouts that make batch `number`, and every group that was played to find them."""
    if number <= stream.observed and len(stream.batches.get(number, ())) == count:
        chosen = roll(stream.batches[number], size)  # resumed midway through a batch, whose results are already in
        return chosen, chosen
    first = min(settings.screening or size, size)
    played: list[Rollouts] = []
    wanted = most = count * size // first  # a try holds no more rows than a batch
    for attempt in range(settings.retries + 1):
        played += roll(stream.draw(wanted, step), first)
        found = sum(rollouts.has_signal for rollouts in played)
        if found >= count or (attempt and not found):  # with none in two tries, more would only burn time
            break
        wanted = min(most, math.ceil((count - found) * len(played) / max(found, 1)))
    chosen = sorted(played, key=lambda rollouts: not rollouts.has_signal)[:count] if len(played) > count else played
    stream.batches[number] = [rollouts.sample for rollouts in chosen]
    if first < size:
        for rollouts, rest in zip(chosen, roll(stream.batches[number], size - first), strict=True):
            rollouts.episodes.extend(rest.episodes)
    stream.observe(number, [rollouts.group for rollouts in played])
    return chosen, played


def as_rollout_output(episodes: Sequence[Episode], stop_tokens: Sequence[int]) -> tuple[dict[str, Any], Any]:
    """Episodes as TRL takes them from a `rollout_func`, and the candidates for each token where vLLM gave them."""
    tokens, masks, extras = [], [], []
    for episode in episodes:
        # TRL takes any completion without an EOS for truncated, so one that ended at a stop string gets a masked EOS.
        ending = [] if episode.truncated or episode.replies[-1].tokens[-1] in stop_tokens else stop_tokens[:1]
        tokens.append([*episode.tokens, *ending])
        masks.append(episode.mask + [0] * len(ending))
        if (logprobs := episode.logprobs) is not None:
            extras.append([extra or (0.0, None) for extra in logprobs + [None] * len(ending)])
    output = {
        "prompt_ids": [episode.prompt_ids for episode in episodes],
        "completion_ids": tokens,
        "env_mask": masks,
        "logprobs": [[logprob for logprob, _ in row] for row in extras] or None,
    }
    if not extras or extras[0][0][1] is None:
        return output, None
    return output, [
        [among or [token] for token, (_, among) in zip(own, row, strict=True)]
        for own, row in zip(tokens, extras, strict=True)
    ]
