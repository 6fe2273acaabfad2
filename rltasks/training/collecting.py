"""A generation batch's episodes, as the curriculum and TRL each take them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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


def as_rollout_output(episodes: Sequence[Episode], stop_tokens: Sequence[int]) -> tuple[dict[str, Any], Any]:
    """Return episodes as a `rollout_func` would, and the candidates for each token if vLLM gave them."""
    tokens, masks, extras = [], [], []
    for episode in episodes:
        # TRL counts a completion without an EOS as truncated, so one that ended at a stop string gets a masked EOS.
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
