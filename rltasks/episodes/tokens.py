"""The policy of a model that continues token ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rltasks.chat.template import Template
from rltasks.chat.transcript import Reply
from rltasks.episodes.episode import Episode
from rltasks.episodes.loop import Batch, Batches
from rltasks.problems.sampler import Sample
from rltasks.task import Message

# From prompts to each one's sampled tokens, and their log-probabilities where the generator gives them.
Generate = Callable[[list[list[int]]], tuple[Sequence[Sequence[int]], Sequence[Sequence[Any]] | None]]


@dataclass
class TokenPolicy:
    """Gets replies from `generate`. An episode's prompt must be tokens, or text under the template."""

    template: Template
    generate: Generate
    max_tokens: int  # at which `generate` stops a reply
    batch_size: int | None = None  # prompts for each call of `generate`; None makes one call a turn
    context: int | None = None  # the most tokens that the model takes

    def __call__(self, episodes: Sequence[Episode]) -> Batches:
        self._tokenize(episodes)
        prompts = {episode: episode.transcript.tokens for episode in episodes}
        if self.context:
            unfit = [episode for episode in episodes if len(prompts[episode]) + self.max_tokens > self.context]
            for episode in unfit:
                del prompts[episode]
            error = f"Prompt and max_completion_length come to more than the model's {self.context:,} tokens."
            yield [(episode, None if episode.replies else Reply(error=error)) for episode in unfit]
        # Prompts of like length share a batch. The sort is stable, so the rollouts of one problem stay together.
        order = sorted(prompts, key=lambda episode: -len(prompts[episode])) if self.batch_size else list(prompts)
        size = self.batch_size or len(episodes)
        for start in range(0, len(order), size):
            yield self._replies({episode: prompts[episode] for episode in order[start : start + size]})

    def _tokenize(self, episodes: Sequence[Episode]) -> None:
        """Tokenize each new prompt and piece of feedback. Episodes with the same text share the work."""
        texts = list(dict.fromkeys(str(one.sample.prompt) for one in episodes if not one.transcript.context_ids))
        prompts = dict(zip(texts, self.template.encode(texts), strict=True))
        between: dict[str, list[int]] = {}

        def encode(sample: Sample, before: Reply | None, messages: Sequence[Message]) -> list[int]:
            if before is None:
                return prompts[str(sample.prompt)]
            if (key := repr((messages, sample.problem.opening))) not in between:
                between[key] = self.template.tokens_between(messages, sample.problem.opening)
            return self.template.join(before.tokens, between[key])

        for episode in episodes:
            episode.transcript = episode.transcript.tokenized(partial(encode, episode.sample))

    def _replies(self, prompts: dict[Episode, list[int]]) -> Batch:
        completions, logprobs = self.generate(list(prompts.values()))
        batch: Batch = []
        for at, (episode, sampled) in enumerate(zip(prompts, completions, strict=True)):
            reply = self.template.finish(sampled, self.max_tokens)
            own = None if logprobs is None else logprobs[at][: len(reply.tokens)]
            reply = reply._replace(
                prompt_tokens=len(prompts[episode]), completion_tokens=len(reply.tokens), logprobs=own
            )
            batch.append((episode, reply))
        return batch
