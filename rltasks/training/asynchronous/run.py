"""The trainer's side of an asynchronous run: a thread plays each group, and results are kept by their problem."""

import asyncio
import math
import multiprocessing
import secrets
import socket
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

from rltasks.chat.template import Template
from rltasks.environment import Environment
from rltasks.problems.sampler import Sample
from rltasks.training.asynchronous.rollouts import Sampled, Scorer
from rltasks.training.collecting import EpisodeGroup
from rltasks.training.environment_run import EnvironmentRun

DRAWN_TOGETHER = 8  # problems, so that each task gets about its share of them
MOST_UNLOGGED = 256  # groups; without signal no step ever comes, and the log must still say so
_OBSERVED, _UNOBSERVED = 0, 1  # the numbers under which a checkpoint's stream holds the problems not yet trained on


def new_address() -> str:
    return f"rltasks-{secrets.token_hex(8)}"


@dataclass
class _Open:
    """A problem that is drawn, and not yet trained on."""

    sample: Sample
    observed: bool = False  # the curriculum has had a result for it
    queued_at: float = math.inf  # the version of the weights when its rollouts went to TRL's queue


class AsyncRun(EnvironmentRun):
    def __init__(
        self, trainer: Any, env: Environment, template: Template, context: int | None, scorer: Scorer, address: str
    ) -> None:
        super().__init__(trainer, env, template, context)
        self.scorer, self.address = scorer, "\0" + address  # a socket with no file, which a killed run can't leave
        self.error: Exception | None = None  # the first that a group's thread met
        self.lock = threading.RLock()  # over the stream, the log and all below
        self._waiting: deque[_Open] = deque()
        self._started: dict[int, _Open] = {}  # by TRL's number for the group
        self._unlogged: list[EpisodeGroup] = []
        self._ready = threading.Event()
        self._scoring, self._runner = threading.Lock(), asyncio.Runner(loop_factory=asyncio.new_event_loop)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Serve the rollout process during this block. Only a process that has our `authkey` can connect."""
        key, stopped = multiprocessing.current_process().authkey, threading.Event()
        self.error = None

        def accept() -> None:
            while not stopped.is_set():
                with suppress(EOFError, OSError, multiprocessing.AuthenticationError):
                    threading.Thread(target=self._serve, args=(listener.accept(), stopped), daemon=True).start()

        with Listener(self.address, backlog=1024, authkey=key) as listener:
            (thread := threading.Thread(target=accept, daemon=True)).start()
            try:
                yield
            finally:
                with self.lock:
                    stopped.set()
                self._ready.set()
                with socket.socket(socket.AF_UNIX) as waker:
                    waker.connect(self.address)
                thread.join()
                self._ready.clear()

    def _serve(self, connection: Connection, stopped: threading.Event) -> None:
        def exchange(*message: Any) -> Any:
            try:
                for one in message:
                    connection.send(one)
                return connection.recv()
            except (EOFError, OSError):
                raise _Gone from None

        def generate(prompts: list[list[int]]) -> tuple[list[list[int]], list[Any]]:
            turns = exchange(prompts)
            return [turn.output_ids for turn in turns], list(map(Sampled, turns))

        with connection:
            try:
                number = exchange()
                self._ready.wait()
                with self._while_running(stopped):
                    problem = self._started[number] = self._next_problem()
                (group,) = self.play([problem.sample], generate)
                with self._scoring:
                    played = self.scorer.score(group, self.env.prompter().messages(group.sample.problem), self._runner)
                with self._while_running(stopped):
                    self._observe(problem, group)
                    if len({rollout.reward for rollout in played.rollouts}) == 1:  # TRL drops such a group
                        del self._started[number]
                exchange(played)
            except _Gone:
                pass
            except Exception as error:  # closing the connection fails the rollout process, and so the run
                self.error = self.error or error

    @contextmanager
    def _while_running(self, stopped: threading.Event) -> Iterator[None]:
        with self.lock:
            if stopped.is_set():
                raise _Gone
            yield

    def _next_problem(self) -> _Open:
        if not self._waiting:
            self._waiting.extend(map(_Open, self.stream.draw(DRAWN_TOGETHER, self.trainer.state.global_step)))
        return self._waiting.popleft()

    def _observe(self, problem: _Open, group: EpisodeGroup) -> None:
        if not problem.observed:
            self.stream.curriculum.update([group.scores])
        problem.observed, problem.queued_at = True, self.trainer.model_version
        self._unlogged.append(group)
        if len(self._unlogged) >= MOST_UNLOGGED:
            self._flush(self.trainer.state.global_step + 1)

    def _flush(self, step: int) -> None:
        groups, self._unlogged = self._unlogged, []
        if groups:
            self.record(step, groups)
            self.log.end_batch()

    def trained_on(self, numbers: Iterable[int]) -> None:
        with self.lock:
            for number in numbers:
                self._started.pop(number, None)

    def restore(self, checkpoint: Path) -> None:
        """Problems that were in flight or in TRL's queue are played again, and the curriculum counts each once."""
        super().restore(checkpoint)
        stream = self.stream
        self._waiting = deque(_Open(one, at <= stream.observed) for at, own in stream.batches.items() for one in own)

    def save(self, checkpoint: Path) -> None:
        with self.lock:
            untrained: Sequence[_Open] = [*self._started.values(), *self._waiting]
            self.stream.observed = _OBSERVED
            self.stream.batches = {
                _OBSERVED: [one.sample for one in untrained if one.observed],
                _UNOBSERVED: [one.sample for one in untrained if not one.observed],
            }
            super().save(checkpoint)

    def begin(self, state: Any) -> None:
        self._started.clear()
        super().begin(state)
        self._ready.set()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        with self.lock:
            oldest = self.trainer.model_version - args.max_staleness  # TRL drops older rollouts without saying which
            self.trained_on([at for at, one in self._started.items() if one.queued_at < oldest])
            self._flush(state.global_step)
            super().on_step_end(args, state, control)


class _Gone(Exception):
    """The run is over, or the rollout process has ended."""
