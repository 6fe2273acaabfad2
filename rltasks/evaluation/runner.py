"""Playing an evaluation's episodes, and turning each into a record."""

from collections.abc import Container, Generator, Sequence
from contextlib import closing

from rltasks.environment import Environment
from rltasks.episodes.episode import Episode
from rltasks.episodes.loop import Policy, play_all
from rltasks.evaluation.records import Attempt, Record, problem_id
from rltasks.problems.sampler import Sample


def attempts_at(samples: Sequence[Sample], k: int = 1, done: Container[tuple[str, int]] = ()) -> list[Attempt]:
    """Return `k` attempts at each sample, except those whose (id, number) is in `done`."""
    return [
        Attempt(sample, id=identity, number=number)
        for sample, identity in zip(samples, map(problem_id, samples), strict=True)
        for number in range(k)
        if (identity, number) not in done
    ]


def run_attempts(env: Environment, attempts: Sequence[Attempt], policy: Policy) -> Generator[Record, None, None]:
    """Play the attempts, and yield the record of each as it finishes."""
    with closing(play_all(env.grader, attempts, policy, env.settings.max_turns)) as finished:
        yield from map(_record, finished)


def _record(attempt: Episode) -> Record:
    assert isinstance(attempt, Attempt)
    problem, (*earlier, last) = attempt.sample.problem, attempt.replies
    record = Record(
        attempt.id,
        attempt.number,
        problem.task,
        problem.level,
        problem.question,
        problem.answer,
        last.text,
        error=last.error,
        prompt_tokens=sum(reply.prompt_tokens for reply in attempt.replies),
        completion_tokens=sum(reply.completion_tokens for reply in attempt.replies),
        reasoning=last.reasoning,
        earlier=[
            {"completion": reply.text, "feedback": str(grade.feedback)}
            for reply, grade in zip(earlier, attempt.grades, strict=False)
        ],
        problem=problem.dumps(),
    )
    if last.error is None:
        grade = attempt.grade
        record.extracted, record.correct, record.score, record.fault = grade.answer, grade.correct, *grade[:2]
        record.unreadable = not (grade.correct or (grade.marked and grade.answer))
        record.truncated = attempt.truncated
    return record
