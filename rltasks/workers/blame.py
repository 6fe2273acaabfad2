"""Deciding whether a scorer failed because of the answer, which then scores 0, or because of an outage.

A failed job is retried alternately with control jobs, which score answers that are known to work. The answer is blamed
only if it keeps failing while the controls work. If they fail too, or a server is at fault, we wait for that to end.
"""

import re
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from rltasks.errors import TaskError
from rltasks.workers.child import Failure
from rltasks.workers.pool import Job, run

# Seconds to wait for an outage to pass, by its likely cause. Most rate limits reset after a minute.
PATIENCE = {"server": 60.0, "unknown": 15.0, "code": 2.0}
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0
FEW_STRIKES, MANY_STRIKES = 2, 6  # failures in a row, while the controls work, before an answer is blamed

_CODE_ERRORS = (
    *(ValueError, TypeError, LookupError, ArithmeticError, AttributeError, AssertionError, NameError, SyntaxError),
    *(RecursionError, NotImplementedError, StopIteration, SystemExit),
)
_SERVER_CLASS = re.compile(r"Connect|RateLimit|Unavailable|Overloaded|ServerError|APITimeout|ReadTimeout|URLError")
_SERVER_TEXT = re.compile(r"\b(?:429|50[234])\b|rate.?limit|too many requests|unavailable|overloaded|quota", re.I)


@dataclass(frozen=True)
class Raised(Failure):
    """A failure in which the task's code raised an exception."""

    kind: str = ""  # the name of the exception's class
    look: str = "unknown"  # its likely cause, which is a key of PATIENCE
    fallback: Any = None  # the score of another spelling of the answer, to use if the answer is blamed

    @classmethod
    def of(cls, error: BaseException, inputs: Any) -> "Raised":
        """`inputs` are the job's arguments, so that a "429" quoted from an answer isn't taken for a rate limit."""
        trace = "".join(traceback.format_exception(error, limit=-6))[-4000:]
        return cls(trace, kind=type(error).__name__, look=_likely_cause(error, inputs))


def _likely_cause(error: BaseException, inputs: Any) -> str:
    holders = (error, getattr(error, "response", None))
    statuses = [getattr(holder, name, None) for holder in holders for name in ("status_code", "status")]
    if any(isinstance(status, int) and (status in (401, 403, 408, 429) or status >= 500) for status in statuses):
        return "server"
    if any(_SERVER_CLASS.search(kind.__name__) for kind in type(error).__mro__):
        return "server"
    if isinstance(error, _CODE_ERRORS):
        return "code"
    return "server" if any(sign not in str(inputs) for sign in _SERVER_TEXT.findall(str(error))) else "unknown"


@dataclass
class Case:
    """A failed job that is being retried. It gets a strike each time that it fails while its controls work."""

    job: Job
    result: Any  # a `Failure`, unless a retry works
    controls: Sequence[Job]
    strikes: int = 0


class Inquiry:
    """Retries the failed jobs of one task, and remembers what caused its earlier failures."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.blamed: set[str] = set()  # the kinds of exception that answers have been shown to cause
        self.flaky = False  # whether this task has had an outage

    def settle(self, cases: Sequence[Case]) -> None:
        """Retry each case until it works or its answer is blamed. Raise `TaskError` if an outage lasts too long."""
        since, pause = time.monotonic(), FIRST_PAUSE
        for repeats in cycle((1, 2)):  # varied, or a server that fails every Nth call could always hit the same job
            outages = self._try_controls(cases, repeats)
            cases = [case for case in cases if case.strikes < self._strikes_needed(case.result)]
            if not cases:
                return
            if outages:
                case, failure = outages[0]
                if time.monotonic() - since > _patience(case.job, failure):
                    raise self._gave_up(case, failure)
            if outages or any(self._is_unfamiliar(case.result) for case in cases):
                time.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
            for case, result in zip(cases, run([case.job for case in cases]), strict=True):
                case.result = result
                if not isinstance(result, Failure):
                    self.flaky, since = True, time.monotonic()
            cases = [case for case in cases if isinstance(case.result, Failure)]

    def _try_controls(self, cases: Sequence[Case], repeats: int) -> list[tuple[Case, Failure]]:
        """Give a strike to each case whose controls work. Return the other cases, each with a failure."""
        for case in cases:
            if case.result.fatal:
                raise self._gave_up(case, case.result)
        controls = {id(job): job for case in cases if not _is_server_error(case.result) for job in case.controls}
        tried = zip([*controls] * repeats, run([*controls.values()] * repeats), strict=True)
        failed = {key: result for key, result in tried if _is_failed(result)}
        outages = []
        for case in cases:
            if _is_server_error(case.result) or not (case.controls or _shows_task_works(case.result)):
                signs = [case.result]
            else:
                signs = [failed[id(job)] for job in case.controls if id(job) in failed]
                self.flaky |= bool(signs)
            case.strikes = 0 if signs else case.strikes + 1
            outages += [(case, sign) for sign in signs[:1]]
        return outages

    def _strikes_needed(self, failure: Failure) -> int:
        if not isinstance(failure, Raised):  # a timeout is slow to retry, and the pool has already retried a crash
            return 1 if not failure.waited else 2 * FEW_STRIKES if self.flaky else FEW_STRIKES
        return FEW_STRIKES if failure.kind in self.blamed and not self.flaky else MANY_STRIKES

    def _is_unfamiliar(self, failure: Failure) -> bool:
        return isinstance(failure, Raised) and failure.look == "unknown" and failure.kind not in self.blamed

    def _gave_up(self, case: Case, failure: Failure) -> TaskError:
        subject = f"the answer {case.job.args[0]!r:.80}"
        if failure is not case.result:
            subject = "its own reference answer, or on one that it has scored before"
        return TaskError(f"The scorer of {self.name} fails on {subject}: {failure.reason}")


def _is_server_error(failure: Failure) -> bool:
    return isinstance(failure, Raised) and failure.look == "server"


def _shows_task_works(failure: Failure) -> bool:
    """Whether a failure needs no control: the scorer was busy computing, or it scored another spelling."""
    return failure.fallback is not None if isinstance(failure, Raised) else failure.runaway and not failure.waited


def _is_failed(result: Any) -> bool:
    has_fallback = isinstance(result, Raised) and result.fallback is not None and not _is_server_error(result)
    return isinstance(result, Failure) and not has_fallback


def _patience(job: Job, failure: Failure) -> float:
    if isinstance(failure, Raised):
        return PATIENCE[failure.look]
    return min(10 * job.timeout, PATIENCE["server"]) if failure.waited else 0.0
