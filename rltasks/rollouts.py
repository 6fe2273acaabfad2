"""Playing a batch of episodes with your own way to generate tokens."""

from collections.abc import Sequence
from dataclasses import replace

from rltasks.chat.template import Template
from rltasks.episodes.episode import Episode
from rltasks.episodes.loop import play_to_end
from rltasks.episodes.tokens import Generate, TokenPolicy
from rltasks.problems.sampler import Sample
from rltasks.rewards.grader import Grader
from rltasks.scoring.reading import opening_of
from rltasks.task import Problem


def play(
    grader: Grader,
    template: Template,
    problems: Sequence[Problem],
    prompt_ids: Sequence[Sequence[int]],
    generate: Generate,
    max_turns: int,
    max_tokens: int,
    context: int | None = None,
) -> list[Episode]:
    """Play each problem to its end, and return the episodes in order, with their `tokens`, `mask` and `logprobs`.

    `generate` is called once a turn with the unfinished rows' token ids. It returns their completions, of up to
    `max_tokens` tokens, and their log-probabilities or None. An episode ends early, as truncated, if another turn might
    not fit in `context` tokens.
    """
    episodes = [
        Episode.from_tokens(Sample(_opened(template, problem, prompt), ""), prompt)
        for problem, prompt in zip(problems, prompt_ids, strict=True)
    ]
    play_to_end(grader, episodes, TokenPolicy(template, generate, max_tokens, None, context), max_turns)
    return episodes


def _opened(template: Template, problem: Problem, prompt: Sequence[int]) -> Problem:
    """The problem, with the opening that its prompt holds even if someone else applied the template."""
    opening = "" if problem.opening else opening_of(template.decode(prompt[-16:]))
    return replace(problem, opening=opening) if opening else problem
