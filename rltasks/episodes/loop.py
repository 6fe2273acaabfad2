"""The loop that plays episodes: ask a policy for replies, grade them as they come, and go on with the unfinished."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from rltasks.chat.transcript import Reply
from rltasks.episodes.episode import Episode
from rltasks.errors import ConfigError
from rltasks.rewards.grader import Grader

LAST_TURN_CREDIT = 0.5  # what a success on an episode's last turn earns; the first turn earns 1

# A policy yields the next reply of every episode that it is given, in batches and in any order. None in place of a
# reply means that the model has no room for another turn.
Batch = list[tuple[Episode, Reply | None]]
Batches = Generator[Batch, None, None]
Policy = Callable[[Sequence[Episode]], Batches]


def play_all(
    grader: Grader, episodes: Sequence[Episode], policy: Policy, max_turns: int
) -> Generator[Episode, None, None]:
    """Play each episode to its end, and yield it as soon as it is over."""
    while episodes:
        with closing(policy(episodes)) as batches:
            for batch in batches:
                take_turn(grader, batch, max_turns)
                yield from (episode for episode, _ in batch if episode.done)
        episodes = [episode for episode in episodes if not episode.done]


def play_to_end(grader: Grader, episodes: Sequence[Episode], policy: Policy, max_turns: int) -> None:
    """Play episodes for training, where a failed reply is an error."""
    for episode in play_all(grader, episodes, policy, max_turns):
        if error := episode.replies[-1].error:
            raise ConfigError(error)


def take_turn(grader: Grader, batch: Batch, max_turns: int) -> None:
    """Add one reply to each episode, and grade it. If grading raises, no episode has changed."""
    replied = {episode: reply for episode, reply in batch if reply is not None and reply.error is None}
    problems = [episode.sample.problem for episode in replied]
    texts = [grader.cut(problem, reply.text) for problem, reply in zip(problems, replied.values(), strict=True)]
    grades = grader.grade(problems, texts, [episode.grades for episode in replied] if max_turns > 1 else None)
    for (episode, reply), text, grade in zip(replied.items(), texts, grades, strict=True):
        episode.credit = 1 - (1 - LAST_TURN_CREDIT) * len(episode.grades) / max(max_turns - 1, 1)
        episode.transcript = episode.transcript.with_reply(reply._replace(text=text))
        episode.grades += (grade,)
        episode.truncated = reply.truncated
        episode.done = grade.feedback is None or len(episode.grades) >= max_turns
        if not episode.done:
            episode.transcript = episode.transcript.with_last_context({"role": "user", "content": grade.feedback})
    for episode, outcome in batch:
        if outcome is None:  # the last reply that fit counts, and the model never saw the feedback on it
            episode.transcript = episode.transcript.with_last_context()
            episode.done = episode.truncated = True
        elif outcome.error is not None:
            episode.transcript = episode.transcript.with_reply(outcome)
            episode.done = True
