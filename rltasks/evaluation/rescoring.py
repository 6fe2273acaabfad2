"""Scoring stored completions again, with no model: the stored replies are played back through the same loop."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltasks.chat.transcript import Reply
from rltasks.episodes.loop import Batches
from rltasks.evaluation.evaluator import Result, grading_settings, open_target
from rltasks.evaluation.records import Attempt, Record
from rltasks.evaluation.runner import run_attempts
from rltasks.evaluation.store import SAMPLES, Store, write_lines
from rltasks.problems.sampler import Sample
from rltasks.task import Problem


def rescore(
    result: Result | str | os.PathLike[str], target: Any, output: str | os.PathLike[str] | None = None
) -> Result:
    """Score an evaluation's stored completions again, with other settings. It needs no model.

    Example:
        >>> rescore("evals/before", rltasks.make("chain_sum", answer_format="plain")).summary["accuracy"]

    Args:
        result: A `Result`, or the folder of one. It is not changed.
        target: The environment, task, list of tasks or recipe whose scoring to use.
        output: A folder for the new result. By default nothing is written.
    """
    stored, (env, _) = Result.read(result), open_target(target)
    samples = {text: Sample(Problem.loads(text), "") for text in {record.problem for record in stored.records}}
    attempts = [Attempt(samples[record.problem], id=record.id, number=record.attempt) for record in stored.records]
    record_of, max_turns = dict(zip(attempts, stored.records, strict=True)), stored.settings.get("max_turns", 1)

    def playback(unfinished: Sequence[Any]) -> Batches:
        yield [(attempt, _stored_reply(record_of[attempt], len(attempt.replies), max_turns)) for attempt in unfinished]

    graded = {(new.id, new.attempt): new for new in run_attempts(env, attempts, playback)}
    records = [graded[old.id, old.attempt] for old in stored.records]
    for old, new in zip(stored.records, records, strict=True):
        new.prompt_tokens, new.completion_tokens = old.prompt_tokens, old.completion_tokens
    settings = {**stored.settings, **grading_settings(env), "rescored": stored.settings.get("rescored", 0) + 1}
    rescored = Result(records, settings, Path(output) if output else None)
    if rescored.folder:
        with Store(rescored.folder, settings) as store:
            write_lines(rescored.folder / SAMPLES, map(Record.line, records))
            store.finish(rescored.summary)
    return rescored


def _stored_reply(record: Record, turn: int, max_turns: int) -> Reply | None:
    """A record's reply at a turn. `max_turns` is that of the original evaluation."""
    if turn < len(record.earlier):
        return Reply(record.earlier[turn]["completion"])
    if len(record.earlier) < turn < max_turns and record.truncated and not record.correct:  # the context was full
        return None
    if turn > len(record.earlier):
        return Reply(error="With this scoring the episode needs another turn, but no further reply is stored.")
    return Reply(record.completion, record.truncated, reasoning=record.reasoning, error=record.error)
