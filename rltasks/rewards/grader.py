"""Grading replies in batches. Reward functions, episodes, evaluation and `rltasks check` all grade here."""

import asyncio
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

# Feedback doesn't depend on which wrong answer was given, so it tells nothing of the right one.
RETRY_WRONG = "That is not correct. Try again."
RETRY_UNREADABLE = "Your reply gave no final answer. Try again."


class Grade(NamedTuple):
    """The verdict on one reply."""

    score: float = 0.0
    fault: str | None = None  # "runaway" or "error", if the answer broke the scorer and so got 0
    feedback: str | None = None  # what the model is told, if it may have another turn
    # The rest is how the reply was read, as in `Reading`.
    answer: str | None = None
    marked: bool = False
    well_formed: bool = False

    @property
    def correct(self) -> bool:
        return self.score >= 1


class Grader:
    """Reads the answer from each completion, and scores it with its task's scorer. It can be pickled."""

    def __init__(self, entries: Sequence[Entry], reader: Reader, partial_credit: bool, stop: Sequence[str]) -> None:
        self.reader = reader
        self.partial_credit = partial_credit
        self.stop = stop
        self._handles = {(entry.label, entry.task.name): workers.Handle(entry.task.scorer()) for entry in entries}
        self._sources = {(entry.label, entry.task.name): source_kind(entry.name) for entry in entries}
        self._inquiries: dict[str, Inquiry] = {}  # by task
        self._worked: dict[str, workers.Job] = {}  # by task: a recent job, on an answer other than the reference

    def grade(
        self,
        problems: Sequence[Problem],
        completions: Sequence[Completion],
        earlier: Sequence[Sequence[Grade]] | None = None,
    ) -> list[Grade]:
        """Read and score each completion. With `earlier`, the grades of its episode's other turns, add feedback."""
        readings = list(map(self.read, problems, completions))
        answers = [reading.answer for reading in readings]
        if earlier is None:
            grades = self.score(problems, answers)
        else:
            histories = [[*(one.answer for one in own), last] for own, last in zip(earlier, answers, strict=True)]
            grades = self.respond(problems, histories)
        return [Grade(*grade[:3], *reading) for grade, reading in zip(grades, readings, strict=True)]

    def read(self, problem: Problem, completion: Completion) -> Reading:
        if self.handle(problem).task.reads == "reply":  # a blank one would pass any rule against something
            text, tidy = visible_text(self.cut(problem, completion), problem.opening)
            return Reading(text, True, tidy) if text.strip() else Reading(None)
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

    def score(self, problems: Sequence[Problem], answers: Sequence[str | None]) -> list[Grade]:
        """Score answers that are already extracted. An answer repeated for one problem object is scored once."""
        scores: dict[tuple[int, str | None], Grade] = {}
        slow: dict[tuple[int, str | None], workers.Job] = {}
        for problem, answer in zip(problems, answers, strict=True):
            if (key := (id(problem), answer)) in scores or key in slow:
                continue
            handle = self.handle(problem)
            if answer is None:
                scores[key] = Grade(0.0)
            elif len(answer) > MAX_ANSWER_LENGTH:
                scores[key] = Grade(0.0, "runaway")
            elif (value := _quick_score(handle.task, answer, problem)) is not None:
                scores[key] = self._credit(value)
            else:
                function = _judge if handle.task.is_async else _score
                slow[key] = workers.Job(handle, function, (answer, problem), handle.task.score_timeout)
        for key, result in zip(slow, self._run(list(slow.values())), strict=True):
            scores[key] = result if isinstance(result, Grade) else self._credit(result)
        return [scores[id(problem), answer] for problem, answer in zip(problems, answers, strict=True)]

    def respond(self, problems: Sequence[Problem], histories: Sequence[Sequence[str | None]]) -> list[Grade]:
        """Score the last answer of each episode, with the feedback for another turn where the episode can go on."""
        jobs = {
            at: workers.Job(
                handle, _respond, ([answer or "" for answer in history], problem), handle.task.score_timeout
            )
            for at, (problem, history) in enumerate(zip(problems, histories, strict=True))
            if type((handle := self.handle(problem)).task).respond is not Task.respond
        }
        responses: dict[int, Grade] = {}
        for at, turn in zip(jobs, self._run(list(jobs.values())), strict=True):
            if isinstance(turn, Grade):
                responses[at] = turn
            elif turn is not None:
                responses[at] = self._credit(turn.score)._replace(feedback=turn.feedback)
        rest = [at for at in range(len(problems)) if at not in responses]
        scores = self.score([problems[at] for at in rest], [histories[at][-1] for at in rest])
        for at, score in zip(rest, scores, strict=True):
            feedback = RETRY_UNREADABLE if histories[at][-1] is None else RETRY_WRONG
            responses[at] = score if score.correct else score._replace(feedback=feedback)
        return [responses[at] for at in range(len(problems))]

    def handle(self, problem: Problem) -> workers.Handle:
        key = (problem.task, problem.source)
        if key not in self._handles:
            self._handles[key] = workers.Handle(load_scorer(problem.source))
        return self._handles[key]

    def _credit(self, value: float) -> Grade:
        return Grade(value if self.partial_credit or value >= 1 else 0.0)

    def _run(self, jobs: Sequence[workers.Job]) -> list[Any]:
        """Return each job's result. An answer that breaks the scorer gets a `Grade` of 0, but an outage raises."""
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


def _penalty(inquiry: Inquiry, case: Case) -> Grade | float:
    """Grade an answer that breaks its scorer, and warn the first time that each kind of error happens."""
    failure = case.result
    if failure.runaway:
        return Grade(0.0, "runaway")
    if isinstance(failure, Raised) and failure.fallback is not None:
        return failure.fallback
    if (kind := failure.kind if isinstance(failure, Raised) else "a crash") not in inquiry.blamed:
        inquiry.blamed.add(kind)
        warnings.warn(
            f"The scorer of {inquiry.name} fails on some answers ({kind}), so they score 0. The first was "
            f"{case.job.args[0]!r:.300}:\n{failure.reason}",
            stacklevel=1,
        )
    return Grade(0.0, "error")


def _forms(task: Task, answer: str) -> list[str]:
    """Return the texts that a scorer is tried on. A judge costs too much for more than the barest."""
    return [answer] if task.reads == "reply" else spellings(answer)[: 1 if task.is_async else None]


async def _judge(task: Task, answer: str, problem: Problem) -> float | Raised:
    try:
        async with asyncio.timeout(task.score_timeout):
            return _checked(await task.score(_forms(task, answer)[0], problem))
    except Error:
        raise
    except TimeoutError:  # a judge's silence is never the answer's fault
        return Raised(f"it gave no verdict in {task.score_timeout:g} s", kind="TimeoutError", look="server")
    except (Exception, SystemExit) as error:
        return Raised.of(error, (answer, problem.answer))


def _quick_score(task: Task, answer: str, problem: Problem) -> float | None:
    values = [task.quick_score(spelling, problem) for spelling in _forms(task, answer)]
    known = [value for value in values if value is not None]
    return max(known) if len(known) == len(values) or 1 in known else None


def _score(task: Task, answer: str, problem: Problem) -> float | Raised:
    """The best score among the answer's spellings. A scorer may fail to parse all but the barest."""
    values, errors = [], []
    for spelling in _forms(task, answer):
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
        turn = task.respond([_forms(task, answer)[0] for answer in answers], problem)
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
