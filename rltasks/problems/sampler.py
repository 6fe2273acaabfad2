"""Drawing problems. Each (task, level) is a numbered sequence, so a draw's whole state is a cursor per sequence."""

import logging
import math
import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rltasks.chat.prompts import Prompt, Prompter
from rltasks.chat.template import Template
from rltasks.curriculum import Arm
from rltasks.errors import ConfigError
from rltasks.problems.entries import Entry
from rltasks.problems.generating import Request, Skipped, generate
from rltasks.task import FiniteTask, Problem, Split, stable_hash
from rltasks.workers import worker_count

T = TypeVar("T")
logger = logging.getLogger(__name__)

# A sequence is given up after this many skips in a row.
PATIENCE = {"stalled": 5, "broken": 3, "other_split": 8, "too_long": 200, "repeated": 60}
CHUNK = 8192  # samples held as objects while a dataset is built


class Sample(NamedTuple):
    problem: Problem
    prompt: Prompt
    position: int | None = None  # of the row in its split, for a finite task

    def row(self) -> dict[str, Any]:
        problem = self.problem
        return {
            "prompt": self.prompt,
            "question": problem.question,
            "answer": problem.answer,
            "task": problem.task,
            "level": problem.level,
            "problem": problem.dumps(),
        }


def shares(entries: Iterable[Entry]) -> dict[Arm, float]:
    """Each task's weight over its levels. One that is only evaluated counts as 1."""
    return {arm: share for entry in entries for arm, share in entry.spread(entry.weight or 1).items()}


def allocate(weights: Mapping[T, float], count: int, rng: random.Random) -> list[T]:
    """`count` keys in random order, each within one of its share (systematic sampling)."""
    total, offset = sum(weights.values()), rng.random()
    picks: list[T] = []
    for key, reached in zip(weights, accumulate(weights.values()), strict=True):
        picks += [key] * (min(count, int(reached / total * count + offset)) - len(picks))
    picks += [max(weights, key=weights.__getitem__)] * (count - len(picks))  # lost to rounding
    rng.shuffle(picks)
    return picks


class Drawer:
    """Draws from one split. With `distinct`, no question comes twice, and a sequence that runs dry yields None."""

    def __init__(
        self,
        entries: Iterable[Entry],
        prompter: Prompter,
        split: Split,
        seed: int,
        max_prompt_tokens: int | None = None,
        distinct: bool = False,
    ) -> None:
        self.entries = {entry.label: entry for entry in entries}
        self.prompter = prompter
        self.split = split
        self.seed = seed
        self.max_prompt_tokens = max_prompt_tokens
        self._limited_by = "max_prompt_tokens"
        self._measuring = prompter.template  # the template under which prompts are counted
        self.distinct = distinct
        self.cursors: Counter[Arm] = Counter()
        self.skipped: Counter[str] = Counter()
        self.dry: set[Arm] = set()
        self._seen: set[tuple[str, str]] = set()
        self._streaks: dict[Arm, Counter[str]] = defaultdict(Counter)
        self._positions: dict[Arm, np.ndarray] = {}
        self._orders: dict[Arm, tuple[int, np.ndarray]] = {}
        self._ahead: dict[tuple[Arm, int], tuple[Future, int]] = {}
        self._background = ThreadPoolExecutor(1)

    def fit(self, room: int | None, template: Template) -> None:
        """Also leave out prompts of more than `room` tokens, which is what the model's context has left for them."""
        self._measuring = template
        if room is not None and room < (self.max_prompt_tokens or math.inf):
            self.max_prompt_tokens = room
            self._limited_by = "what max_completion_length leaves of the model's context"

    def draw(self, arms: Sequence[Arm]) -> list[Sample | None]:
        """The next problem of each arm. One that stalls or is too long is counted, and the next takes its place."""
        samples: list[Sample | None] = [None] * len(arms)
        pending = list(range(len(arms)))
        while pending := [slot for slot in pending if not self._is_dry(arms[slot])]:
            places = {}
            for slot in pending:
                if not self._is_dry(arm := arms[slot]):
                    places[slot] = (arm, self.cursors[arm])
                    self.cursors[arm] += 1
            for slot, outcome in zip(places, self.at(list(places.values())), strict=True):
                samples[slot] = self._accept(arms[slot], outcome)
            pending = [slot for slot in places if samples[slot] is None]
        return samples

    def fill(self, weights: Mapping[Arm, float], size: int) -> Iterator[list[Sample]]:
        """Draw `size` problems by weight, in chunks. The share of an arm that runs dry goes to the others."""
        rng, count = random.Random(stable_hash(self.seed, self.split, "mix")), 0
        while count < size and (weights := {arm: weights[arm] for arm in weights if arm not in self.dry}):
            arms = allocate(weights, size - count, rng)
            for start in range(0, len(arms), CHUNK):
                yield (samples := list(filter(None, self.draw(arms[start : start + CHUNK]))))
                count += len(samples)
        if size and not count:
            raise ConfigError(f"These tasks have too few distinct problems: none falls in the {self.split} split.")
        if count < size:
            warnings.warn(f"Only {count:,} distinct {self.split} problems exist, not {size:,}.", stacklevel=1)

    def in_order(self, arms: Iterable[Arm]) -> Iterator[list[Sample]]:
        """Every row of these finite arms, in chunks."""
        for arm in arms:
            positions = self.positions(arm)
            for start in range(0, len(positions), CHUNK):
                yield self.rows(arm.task, positions[start : start + CHUNK].tolist())

    def at(self, places: Sequence[tuple[Arm, int]]) -> list[Sample | Skipped]:
        """The problems at these places in their sequences. No cursor moves."""
        outcomes: dict[tuple[Arm, int], Problem | Skipped] = {}
        indices: dict[tuple[Arm, int], int] = {}
        wanted: dict[str, list[tuple[Arm, int]]] = defaultdict(list)
        missing = []
        for place in places:
            if self.entries[place[0].task].finite:
                wanted[place[0].task].append(place)
                indices[place] = self._row_at(*place)
            elif ahead := self._ahead.pop(place, None):
                outcomes[place] = ahead[0].result()[ahead[1]]
            else:
                missing.append(place)
        outcomes.update(zip(missing, self._generate(missing), strict=True))
        for label, own in wanted.items():
            outcomes.update(zip(own, self._read(label, [indices[place] for place in own]), strict=True))
        return self._prompt([(place[0], outcomes[place], indices.get(place)) for place in places])

    def rows(self, label: str, indices: Sequence[int]) -> list[Sample]:
        """Given rows of a finite task, less those whose prompts are too long."""
        read = zip(self._read(label, indices), indices, strict=True)
        outcomes = self._prompt([(Arm(label, None), problem, index) for problem, index in read])
        self.skipped.update(outcome.kind for outcome in outcomes if isinstance(outcome, Skipped))
        return [outcome for outcome in outcomes if isinstance(outcome, Sample)]

    def positions(self, arm: Arm) -> np.ndarray:
        """The positions in the split of a finite arm's rows."""
        if arm not in self._positions:
            entry = self.entries[arm.task]
            assert isinstance(entry.task, FiniteTask)
            levels = entry.levels if arm.level is None else [arm.level]
            self._positions[arm] = np.flatnonzero(np.isin(entry.task.row_levels(self.split), levels))
        return self._positions[arm]

    def work_ahead(self, counts: Mapping[Arm, int]) -> None:
        """Start generating each arm's next problems in the background. What a later draw returns doesn't change."""
        if not worker_count():  # a debugger needs the main thread
            return
        places = [
            (arm, index)
            for arm, count in counts.items()
            if not self.entries[arm.task].finite
            for index in range(self.cursors[arm], self.cursors[arm] + count)
            if (arm, index) not in self._ahead
        ]
        for start in range(0, len(places), 64):
            future = self._background.submit(self._generate, batch := places[start : start + 64])
            self._ahead |= {place: (future, position) for position, place in enumerate(batch)}

    def close(self) -> None:
        """Drop the work ahead that hasn't started."""
        for future, _ in self._ahead.values():
            future.cancel()
        self._ahead.clear()

    def _generate(self, places: Sequence[tuple[Arm, int]]) -> list[Problem | Skipped]:
        return generate(
            [
                Request(
                    self.entries[label], level or 0, self.split, stable_hash(self.seed, self.split, label, level, at)
                )
                for (label, level), at in places
            ]
        )

    def _read(self, label: str, indices: Sequence[int]) -> list[Problem]:
        task = self.entries[label].task
        assert isinstance(task, FiniteTask)
        problems = task.rows(self.split, indices)
        for problem, level in zip(problems, task.row_levels(self.split)[list(indices)].tolist(), strict=True):
            problem.level = level
        return problems

    def _row_at(self, arm: Arm, index: int) -> int:
        """Each epoch visits every row once, in an order of its own."""
        positions = self.positions(arm)
        if not len(positions):
            raise ConfigError(f"{_describe(arm)} has no {self.split} rows.")
        epoch, offset = divmod(index, len(positions))
        if self._orders.get(arm, (None,))[0] != epoch:
            rng = np.random.default_rng(stable_hash(self.seed, self.split, *arm, epoch))
            self._orders[arm] = (epoch, rng.permutation(positions))
        return int(self._orders[arm][1][offset])

    def _prompt(self, drawn: Sequence[tuple[Arm, Problem | Skipped, int | None]]) -> list[Sample | Skipped]:
        outcomes: list[Sample | Skipped] = []
        for arm, problem, index in drawn:
            if isinstance(problem, Skipped):
                outcomes.append(problem)
                continue
            problem.task, problem.source = arm.task, self.entries[arm.task].task.name
            problem.level = problem.level if arm.level is None else arm.level
            outcomes.append(Sample(problem, self.prompter.prompt(problem), index))
        if self.max_prompt_tokens and (template := self._measuring):
            prompts = {at: outcome.prompt for at, outcome in enumerate(outcomes) if isinstance(outcome, Sample)}
            texts = [prompt if isinstance(prompt, str) else template.render(prompt) for prompt in prompts.values()]
            for at, tokens in zip(prompts, template.encode(texts), strict=True):
                if len(tokens) > self.max_prompt_tokens:
                    detail = f"its prompts have about {len(tokens):,} tokens, over {self._limited_by}"
                    outcomes[at] = Skipped("too_long", f"{detail} ({self.max_prompt_tokens:,})")
        return outcomes

    def _is_dry(self, arm: Arm) -> bool:
        if self.distinct and self.entries[arm.task].finite and self.cursors[arm] >= len(self.positions(arm)):
            self.dry.add(arm)
        return arm in self.dry

    def _accept(self, arm: Arm, outcome: Sample | Skipped) -> Sample | None:
        if isinstance(outcome, Sample) and self.distinct and outcome.position is None:
            if (key := (arm.task, outcome.problem.variant)) in self._seen:
                outcome = Skipped("repeated", "")
            self._seen.add(key)
        if isinstance(outcome, Sample):
            self._streaks.pop(arm, None)
            return outcome
        self.skipped[outcome.kind] += 1
        self._streaks[arm][outcome.kind] += 1
        if self._streaks[arm][outcome.kind] >= PATIENCE[outcome.kind]:
            self.dry.add(arm)
            if not (self.distinct and outcome.kind in ("repeated", "other_split")):
                message = f"{_describe(arm)} gives no usable problem: {outcome.detail}."
                if arm.level is None or all(Arm(arm.task, at) in self.dry for at in self.entries[arm.task].levels):
                    raise ConfigError(message)
                logger.warning(f"{message} That level is left out.")
        return None


def _describe(arm: Arm) -> str:
    return arm.task if arm.level is None else f"{arm.task} at level {arm.level}"
