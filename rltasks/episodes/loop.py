"""The loop that plays episodes: ask a policy for replies, grade them as they come, and go on with the unfinished."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from rltasks.episodes.transcript import Episode, Reply
from rltasks.errors import ConfigError
from rltasks.rewards.grader import Grade, Grader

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
    """Play episodes that will be trained on, and so can't be left without a reply."""
    for episode in play_all(grader, episodes, policy, max_turns):
        if error := episode.turns[-1].error:
            raise ConfigError(error)


def take_turn(grader: Grader, batch: Batch, max_turns: int) -> None:
    """Add one reply to each episode, and grade it. If grading raises, no episode has changed."""
    replied = [
        (episode, reply._replace(text=grader.cut(episode.sample.problem, reply.text)))
        for episode, reply in batch
        if reply is not None and reply.error is None
    ]
    problems = [episode.sample.problem for episode, _ in replied]
    readings = [grader.read(episode.sample.problem, reply.text) for episode, reply in replied]
    histories = [(*episode.answers, one.answer) for (episode, _), one in zip(replied, readings, strict=True)]
    if max_turns > 1:
        verdicts = grader.respond(problems, histories)
    else:  # as the reward functions score it
        verdicts = [(score, None) for score in grader.score(problems, [answer for (answer,) in histories])]
    for (episode, reply), reading, (score, feedback) in zip(replied, readings, verdicts, strict=True):
        episode.credit = 1 - (1 - LAST_TURN_CREDIT) * len(episode.turns) / max(max_turns - 1, 1)
        episode.turns += (reply,)
        episode.answers += (reading.answer,)
        episode.grade, episode.truncated = Grade(reading, score), reply.truncated
        episode.well_formed &= reading.well_formed
        if feedback is None or len(episode.turns) >= max_turns:
            episode.done = True
        else:
            episode.feedback += (feedback,)
    for episode, outcome in batch:
        if outcome is None:  # the last turn that fit counts, and its feedback was never seen
            episode.feedback, episode.feedback_ids = episode.feedback[:-1], episode.feedback_ids[:-1]
            episode.done = episode.truncated = True
        elif outcome.error is not None:
            episode.turns += (outcome,)
            episode.done = True
