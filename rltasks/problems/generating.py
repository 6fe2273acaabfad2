"""Running generators in the workers. A problem is a pure function of its task, level, split and seed."""

import json
import os
import random
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rltasks import workers
from rltasks.errors import TaskError
from rltasks.problems.entries import Entry, Ladder
from rltasks.sources.balancing import is_kept
from rltasks.task import Message, Problem, Split, Task, split_of, stable_hash
from rltasks.workers.verdicts import run_verdicts

MAX_ATTEMPTS = 64  # to land one question in the wanted split
MAX_REDRAWS = 200  # of problems that balancing drops; the last is kept, so that no level runs dry

Fields = tuple[str, str | None, dict[str, Any], list[Message] | None, str | None]  # a tuple pickles fastest


class ProblemSpec(NamedTuple):
    """All that decides a generated problem."""

    entry: Entry
    level: int
    split: Split | None  # None takes a problem of either split
    seed: int


class Skipped(NamedTuple):
    """Why there is no problem at an address."""

    cause: str  # a key of `env.counts`
    detail: str


def generate(specs: Sequence[ProblemSpec]) -> tuple[list[Problem | Skipped], float]:
    """Return the problems, and the seconds that their generators took."""
    jobs = [
        workers.Job(entry.handle, generate_one, (level, split, seed), entry.task.generate_timeout)
        for entry, level, split, seed in specs
    ]
    if several_ranks := int(os.environ.get("WORLD_SIZE", 1)) > 1:
        with suppress(OSError):  # a read-only home matters only once a generator is slow
            run_verdicts()  # join now, so that a rank that finishes sooner leaves its verdicts behind
    results = workers.run(jobs)
    if several_ranks:
        results = [_agree(*three) for three in zip(specs, jobs, results, strict=True)]
    pairs = zip(jobs, results, strict=True)
    seconds = sum(job.timeout if isinstance(result, workers.Failure) else result[1] for job, result in pairs)
    return list(map(_outcome, specs, results)), seconds


def generate_one(task: Task, level: int, split: Split | None, seed: int) -> tuple[Fields | Skipped, float]:
    """Runs in a worker. Return the problem's fields, and the seconds that the slowest attempt took."""
    rng = random.Random(seed)
    if split and (own := task.for_split(split)):
        task, split = own, None
    global_seed = rng.getrandbits(64)
    if task.global_random and not task.threads:
        random.seed(global_seed)
        if numpy := sys.modules.get("numpy.random"):
            numpy.seed(seed % 2**32)
    rung = (task.rungs[level], 0) if isinstance(task, Ladder) else (task, level)
    problem, slowest = _in_split(task, level, split, rng)
    if isinstance(problem, Skipped):
        return problem, slowest
    for _ in range(MAX_REDRAWS):
        if is_kept(*rung, problem, rng):
            break
        another, seconds = _in_split(task, level, split, rng)
        problem, slowest = problem if isinstance(another, Skipped) else another, max(slowest, seconds)
    answer = None if problem.answer is None else str(problem.answer)
    data, messages = _as_stored(problem.data) or {}, _as_stored(problem.messages)
    return (str(problem.question), answer, data, messages, problem.key), slowest


def _in_split(task: Task, level: int, split: Split | None, rng: random.Random) -> tuple[Problem | Skipped, float]:
    slowest, dropped = 0.0, 0
    for _ in range(MAX_ATTEMPTS):
        workers.heartbeat()
        start = time.monotonic()
        problem = task.generate(rng, level)
        slowest = max(slowest, time.monotonic() - start)
        if problem is None:
            dropped += 1
        elif not isinstance(problem, Problem) or not isinstance(problem.question, str):
            raise TaskError(f"`generate` must return an rltasks.Problem with a text question, not {problem!r:.80}.")
        elif not isinstance(problem.key, str | None):
            raise TaskError(f"A problem's `key` must be text, such as str(secret), not {problem.key!r:.80}.")
        elif split in (None, split_of(problem.identity)):
            return problem, slowest
    if dropped == MAX_ATTEMPTS:
        return Skipped("broken", "its generator drops every problem"), slowest
    return Skipped("other_split", f"it has too few distinct problems, and none falls in the {split} split"), slowest


def _as_stored(value: Any) -> Any:
    """Pass a value through JSON, so that a problem scores the same before and after it is stored."""
    try:
        return json.loads(json.dumps(value)) if value else None
    except TypeError as error:
        raise TaskError(f"A problem's `data` must be JSON data: {error}.") from None


def _outcome(spec: ProblemSpec, result: tuple[Fields | Skipped, float] | workers.Failure) -> Problem | Skipped:
    if isinstance(result, workers.Failure):
        if result.runaway:
            return Skipped("stalled", f"its generator stalls: {result.reason}")
        raise TaskError(f"The generator of {spec.entry.label} failed at level {spec.level}: {result.reason}")
    if isinstance(result[0], Skipped):
        return result[0]
    return Problem(*result[0], level=spec.level, task=spec.entry.label, source=spec.entry.task.name)


def _agree(spec: ProblemSpec, job: workers.Job, result: tuple | workers.Failure) -> tuple | workers.Failure:
    """A problem that is near its deadline may stall on one rank only. The first rank to finish decides for all."""
    stalled = isinstance(result, workers.Failure) and result.runaway
    if not stalled and (isinstance(result, workers.Failure) or result[1] < job.timeout / 10):
        return result
    subject = f"{stable_hash(spec.entry.task.name, spec.entry.options, job.timeout, *job.args):x}"
    if run_verdicts().agree(subject, "skip" if stalled else "keep") == "skip":
        return result if stalled else workers.Failure("it passed its deadline on another rank", runaway=True)
    if stalled:
        (result,) = workers.run([job._replace(timeout=20 * job.timeout)])
        if isinstance(result, workers.Failure):
            raise TaskError(f"{spec.entry.label} can't make a problem that another rank has: {result.reason}.")
    return result
