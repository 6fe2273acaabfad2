"""A generation batch's episodes, as the curriculum and TRL each take them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from rltasks.curriculum import Group
from rltasks.episodes.episode import Episode
from rltasks.problems.sampler import Sample
from rltasks.problems.stream import group_of


class EpisodeGroup(NamedTuple):
    """The rollouts of one problem."""

    sample: Sample
    episodes: list[Episode]

    @property
    def scores(self) -> Group:
        return group_of(self.sample, [one.grade.score for one in self.episodes])

    @property
    def has_signal(self) -> bool:
        """Whether the rollouts differ in correctness, or in the turns that it took. Shaping rewards don't count."""
        return Group("", 0, [one.earned for one in self.episodes]).has_signal


def as_arrays(completions: Any, logprobs: Any, candidates: Any) -> list[tuple[np.ndarray, np.ndarray | None]]:
    """Return each row's tokens and, from vLLM, a record for each token: its log-probability and its candidates.

    Rollouts travel between ranks as pickles, and arrays pickle far faster than lists.
    """
    rows = []
    for at, tokens in enumerate(completions):
        sampled = None
        if logprobs is not None:
            counts = np.fromiter(map(len, candidates[at]), int) if candidates else np.zeros(len(tokens), int)
            sampled = np.empty(len(tokens), [("logprob", "f4"), ("candidates", "i4", (counts.max(initial=0),))])
            sampled["logprob"], sampled["candidates"] = np.array(logprobs[at], dtype=float), -1
            if candidates:
                filled = np.arange(counts.max(initial=0)) < counts[:, None]
                sampled["candidates"][filled] = np.fromiter(chain.from_iterable(candidates[at]), np.int32)
        rows.append((np.array(tokens, dtype=np.int32), sampled))
    return rows


def as_rollout_output(episodes: Sequence[Episode], stop_tokens: Sequence[int]) -> tuple[dict[str, Any], Any]:
    """Return episodes as a `rollout_func` would, and the candidates for each token if vLLM gave them."""
    tokens, masks, logprobs, candidates = [], [], [], []
    for episode in episodes:
        # TRL counts a completion without an EOS as truncated, so one that ended at a stop string gets a masked EOS.
        ending = [] if episode.truncated or episode.replies[-1].tokens[-1] in stop_tokens else stop_tokens[:1]
        tokens.append([*episode.tokens, *ending])
        masks.append(mask := episode.mask + [0] * len(ending))
        turns: list[Any] = [reply.logprobs for reply in episode.replies]
        if turns[0] is not None:
            values = chain.from_iterable(turn["logprob"].tolist() for turn in turns)
            logprobs.append([next(values) if own else 0.0 for own in mask])
            if turns[0]["candidates"].size:
                sets = chain.from_iterable(turn["candidates"].tolist() for turn in turns)
                candidates.append([next(sets) if own else [token] for token, own in zip(tokens[-1], mask, strict=True)])
    prompts = [episode.prompt_ids for episode in episodes]
    output = {"prompt_ids": prompts, "completion_ids": tokens, "env_mask": masks, "logprobs": logprobs or None}
    return output, candidates or None
