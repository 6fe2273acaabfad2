"""Scoring answers in bulk: the one path that rewards, episodes, evaluation and checks share."""

import warnings
from bdb import BdbQuit
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

from rltasks import workers
from rltasks.chat.prompts import as_written
from rltasks.errors import Error, TaskError
from rltasks.problems.entries import Entry
from rltasks.scoring.reading import Completion, Reader, Reading, visible_text
from rltasks.scoring.spelling import spellings
from rltasks.scoring.stopping import cut_at_stop
from rltasks.sources import load_scorer, source_kind
from rltasks.task import Problem, Task, Turn
from rltasks.workers.blame import Case, Inquiry, Raised

MAX_ANSWER_LENGTH = 1_000_000  # characters

# Feedback is the same for every wrong answer, so it tells nothing of the right one.
RETRY_WRONG = "That is not correct. Try again."
RETRY_UNREADABLE = "Your reply gave no final answer. Try again."


class Score(NamedTuple):
    value: float
    fault: str | None = None  # "runaway" or "error", where the scorer gave no verdict and the answer got 0

    @property
    def correct(self) -> bool:
        return self.value >= 1


class Grade(NamedTuple):
    reading: Reading
    score: Score


class Grader:
    """Reads and scores completions. It pickles."""

    def __init__(self, entries: Sequence[Entry], reader: Reader, partial_credit: bool, stop: Sequence[str]) -> None:
        self.reader = reader
        self.partial_credit = partial_credit
        self.stop = stop
        self._handles = {(entry.label, entry.task.name): workers.Handle(entry.task.scorer()) for entry in entries}
        self._sources = {(entry.label, entry.task.name): source_kind(entry.name) for entry in entries}
        self._inquiries: dict[str, Inquiry] = {}  # by task
        self._worked: dict[str, workers.Job] = {}  # by task: a recent job, on an answer other than the reference

    def grade(self, problems: Sequence[Problem], completions: Sequence[Completion]) -> list[Grade]:
        readings = [self.read(*pair) for pair in zip(problems, completions, strict=True)]
        return list(map(Grade, readings, self.score(problems, [reading.answer for reading in readings])))

    def read(self, problem: Problem, completion: Completion) -> Reading:
        reading = self.reader.read(reply := self.cut(problem, completion), problem.opening, problem.answer)
        if reading.marked and reading.answer and as_written(problem):  # the dataset's prompt chose the marker
            return reading._replace(well_formed=visible_text(reply, problem.opening)[1])
        return reading

    def cut(self, problem: Problem, completion: Any) -> Any:
        """A reply's text or messages, without what follows a stop string."""
        if not (stops := [*self.stop, *(problem.stop or ())]):
            return completion
        if isinstance(completion, str):
            return cut_at_stop(completion, stops)
        if completion and isinstance(content := completion[-1].get("content"), str):
            return [*completion[:-1], {**completion[-1], "content": cut_at_stop(content, stops)}]
        return completion

    def source(self, problem: Problem) -> str:
        """The kind of source that a problem is from, such as "gym" or "custom"."""
        return self._sources.get((problem.task, problem.source)) or source_kind(problem.source)

    def score(self, problems: Sequence[Problem], answers: Sequence[str | None]) -> list[Score]:
        """Score answers that are already extracted. An answer repeated for one problem object is scored once."""
        scores: dict[tuple[int, str | None], Score] = {}
        slow: dict[tuple[int, str | None], workers.Job] = {}
        for problem, answer in zip(problems, answers, strict=True):
            if (key := (id(problem), answer)) in scores or key in slow:
                continue
            handle = self.handle(problem)
            if answer is None:
                scores[key] = Score(0.0)
            elif len(answer) > MAX_ANSWER_LENGTH:
                scores[key] = Score(0.0, "runaway")
            elif (value := _quick_score(handle.task, answer, problem)) is not None:
                scores[key] = self._credit(value)
            else:
                slow[key] = workers.Job(handle, _score, (answer, problem), handle.task.score_timeout)
        for key, result in zip(slow, self._run(list(slow.values())), strict=True):
            scores[key] = result if isinstance(result, Score) else self._credit(result)
        return [scores[id(problem), answer] for problem, answer in zip(problems, answers, strict=True)]

    def respond(
        self, problems: Sequence[Problem], histories: Sequence[Sequence[str | None]]
    ) -> list[tuple[Score, str | None]]:
        """Score the last answer of each episode, with the feedback for another turn where the episode can go on."""
        jobs = {
            at: workers.Job(
                handle, _respond, ([answer or "" for answer in history], problem), handle.task.score_timeout
            )
            for at, (problem, history) in enumerate(zip(problems, histories, strict=True))
            if type((handle := self.handle(problem)).task).respond is not Task.respond
        }
        responses: dict[int, tuple[Score, str | None]] = {}
        for at, turn in zip(jobs, self._run(list(jobs.values())), strict=True):
            if isinstance(turn, Score):
                responses[at] = (turn, None)
            elif turn is not None:
                responses[at] = (self._credit(turn.score), turn.feedback)
        rest = [at for at in range(len(problems)) if at not in responses]
        scores = self.score([problems[at] for at in rest], [histories[at][-1] for at in rest])
        for at, score in zip(rest, scores, strict=True):
            feedback = RETRY_UNREADABLE if histories[at][-1] is None else RETRY_WRONG
            responses[at] = (score, None if score.correct else feedback)
        return [responses[at] for at in range(len(problems))]

    def handle(self, problem: Problem) -> workers.Handle:
        key = (problem.task, problem.source)
        if key not in self._handles:
            self._handles[key] = workers.Handle(load_scorer(problem.source))
        return self._handles[key]

    def _credit(self, value: float) -> Score:
        return Score(value if self.partial_credit or value >= 1 else 0.0)

    def _run(self, jobs: Sequence[workers.Job]) -> list[Any]:
        """Each job's result, or a `Score` of 0 where its answer breaks the scorer. An outage never gives one."""
        results = workers.run(jobs)
        failed: dict[str, list[int]] = defaultdict(list)
        for at, (job, result) in enumerate(zip(jobs, results, strict=True)):
            answer, problem = job.args
            if isinstance(result, workers.Failure):
                failed[problem.task].append(at)
            elif answer not in (problem.answer, [problem.answer]):
                self._worked[problem.task] = job
        for task, places in failed.items():
            references = {id(jobs[at].args[1]): _on_reference(jobs[at]) for at in places}
            worked = [self._worked[task]] if task in self._worked else []
            cases = [Case(jobs[at], results[at], [*references[id(jobs[at].args[1])], *worked]) for at in places]
            inquiry = self._inquiries.setdefault(task, Inquiry(task))
            inquiry.settle(cases)
            for at, case in zip(places, cases, strict=True):
                results[at] = _penalty(inquiry, case) if isinstance(case.result, workers.Failure) else case.result
        return results


def _on_reference(job: workers.Job) -> list[workers.Job]:
    """The same job on the problem's reference answer, if it has one."""
    problem = job.args[1]
    reference = [problem.answer] if job.function is _respond else problem.answer
    return [] if problem.answer is None else [job._replace(args=(reference, problem))]


def _penalty(inquiry: Inquiry, case: Case) -> Score | float:
    """What an answer that breaks its scorer earns. The first of each kind is shown."""
    failure = case.result
    if failure.runaway:
        return Score(0.0, "runaway")
    if isinstance(failure, Raised) and failure.fallback is not None:
        return failure.fallback
    if (kind := failure.kind if isinstance(failure, Raised) else "a crash") not in inquiry.blamed:
        inquiry.blamed.add(kind)
        warnings.warn(
            f"The scorer of {inquiry.name} fails on some answers ({kind}), so they score 0. The first was "
            f"{case.job.args[0]!r:.300}:\n{failure.reason}",
            stacklevel=1,
        )
    return Score(0.0, "error")


def _quick_score(task: Task, answer: str, problem: Problem) -> float | None:
    values = [task.quick_score(spelling, problem) for spelling in spellings(answer)]
    known = [value for value in values if value is not None]
    return max(known) if len(known) == len(values) or 1 in known else None


def _score(task: Task, answer: str, problem: Problem) -> float | Raised:
    """The best score among the answer's spellings. A scorer may fail to parse all but the barest."""
    values, errors = [], []
    for spelling in spellings(answer):
        try:
            values.append(_checked(task.score(spelling, problem)))
        except (Error, MemoryError, BdbQuit):
            raise
        except (Exception, SystemExit) as error:
            raised = Raised.of(error, (answer, problem.answer))
            errors += [] if values and raised.look == "code" else [raised]
        if 1 in values:
            return 1.0
    if errors:
        worst = next((raised for raised in errors if raised.look == "server"), errors[0])
        return replace(worst, fallback=max(values, default=None))
    return max(values)


def _respond(task: Task, answers: Sequence[str], problem: Problem) -> Turn | Raised | None:
    try:
        turn = task.respond([spellings(answer)[0] for answer in answers], problem)
    except (Error, MemoryError, BdbQuit):
        raise
    except (Exception, SystemExit) as error:
        return Raised.of(error, (answers, problem.answer))
    if turn is not None and not (isinstance(turn, tuple) and len(turn) == 2 and isinstance(turn[1], str | None)):
        raise TaskError(f"`respond` must return None or an rltasks.Turn(score, feedback text), not {turn!r:.80}.")
    return None if turn is None else Turn(_checked(turn[0]), turn[1])


def _checked(value: Any) -> float:
    if not (isinstance(value, Real) or hasattr(value, "dtype")) or not 0 <= value <= 1:
        raise TaskError(f"`score` must return a number from 0 to 1, not {value!r:.80}.")
    return float(value)
