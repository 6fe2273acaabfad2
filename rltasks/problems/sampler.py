"""The sampler, which gives the problem at any address.

A sampler has one seed and one split. Each arm, meaning a task at a level, is a numbered sequence of problems, and an
address is an arm and an index. `at` reads any address. `draw` reads each arm in order, so all that a run must save is a
cursor for each arm.
"""

import logging
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rltasks.chat.prompts import Prompt, Prompter
from rltasks.chat.template import Template
from rltasks.curriculum import Arm
from rltasks.errors import ConfigError
from rltasks.problems.entries import Entry
from rltasks.problems.generating import ProblemSpec, Skipped, generate
from rltasks.problems.prefetcher import Prefetcher
from rltasks.task import FiniteTask, Problem, Split, stable_hash

T = TypeVar("T")
logger = logging.getLogger(__name__)

Address = tuple[Arm, int]

# An arm is given up after this many skips in a row for the same cause.
PATIENCE = {"stalled": 5, "broken": 3, "broken_item": 20, "other_split": 8, "too_long": 200, "repeated": 60}
AHEAD_FACTOR, MOST_AHEAD = 4, 256  # problems that `nth` prefetches: for each one taken in a row, and in all


class Sample(NamedTuple):
    """A problem with its prompt."""

    problem: Problem
    prompt: Prompt
    position: int | None = None  # the row's position in its split, for a dataset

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


def allocate(weights: Mapping[T, float], count: int, rng: random.Random) -> list[T]:
    """Pick `count` keys in random order. Each key's count is within one of its share (systematic sampling)."""
    total, offset = sum(weights.values()), rng.random()
    picks: list[T] = []
    for key, reached in zip(weights, accumulate(weights.values()), strict=True):
        picks += [key] * (min(count, int(reached / total * count + offset)) - len(picks))
    picks += [max(weights, key=weights.__getitem__)] * (count - len(picks))  # lost to rounding
    rng.shuffle(picks)
    return picks


class Sampler:
    """Gives the problems of one seed and split, with their prompts.

    Args:
        split: With None, generated problems may be from either split.
        max_prompt_tokens: A problem with a longer prompt is skipped.
        distinct: `draw` gives no problem twice, and gives None for an arm that has no new ones.
    """

    def __init__(
        self,
        entries: Iterable[Entry],
        prompter: Prompter,
        split: Split | None,
        seed: int,
        max_prompt_tokens: int | None = None,
        distinct: bool = False,
    ) -> None:
        self.entries = {entry.label: entry for entry in entries}
        self.prompter, self.split, self.seed, self.distinct = prompter, split, seed, distinct
        self.max_prompt_tokens = max_prompt_tokens
        self.cursors: Counter[Arm] = Counter()  # the index of each arm's next problem
        self.skipped: Counter[str] = Counter()  # by cause
        self.exhausted: set[Arm] = set()  # the arms that give no more problems
        self.seconds = 0.0  # that generators have taken
        self.prefetcher = Prefetcher(self.generate)
        self._limited_by = "max_prompt_tokens"
        self._measuring = prompter.template  # the template under which a prompt's tokens are counted
        self._seen: set[tuple[str, str]] = set()
        self._streaks: dict[Arm, Counter[str]] = defaultdict(Counter)
        self._positions: dict[Arm, np.ndarray] = {}
        self._orders: dict[Arm, tuple[int, np.ndarray]] = {}
        self._expected: tuple[Mapping[Arm, float], int] | None = None  # the call of `nth` that would be next in order
        self._in_a_row = 0
        self._upcoming: dict[int, Arm] = {}  # by index, for the problems that `nth` has prefetched

    @property
    def state(self) -> dict[str, Any]:
        """Where `draw` has got to, as JSON data."""
        cursors = [[*arm, cursor] for arm, cursor in self.cursors.items()]
        return {"cursors": cursors, "dry": sorted(self.exhausted, key=str), "skipped": self.skipped}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self.cursors = Counter({Arm(task, level): cursor for task, level, cursor in state["cursors"]})
        self.exhausted, self.skipped = {Arm(*arm) for arm in state["dry"]}, Counter(state["skipped"])

    def limit_prompts(self, room: int | None, template: Template) -> None:
        """Also skip prompts of more than `room` tokens, which is what the model's context leaves for them."""
        self._measuring = template
        if room is not None and room < (self.max_prompt_tokens or math.inf):
            self.max_prompt_tokens = room
            self._limited_by = "what max_completion_length leaves of the model's context"

    def at(self, addresses: Sequence[Address]) -> list[Sample | Skipped]:
        """Return the problem at each address, or the reason that there is none. No cursor moves."""
        slots: dict[str | None, list[int]] = defaultdict(list)  # by dataset, and under None for generators
        for slot, (arm, _) in enumerate(addresses):
            slots[arm.task if self.entries[arm.task].finite else None].append(slot)
        outcomes: dict[int, Sample | Skipped] = {}
        for label, own in slots.items():
            if label is None:
                made = self.prefetcher.take([addresses[slot] for slot in own])
                found = [one if isinstance(one, Skipped) else Sample(one, self.prompter.prompt(one)) for one in made]
            else:
                found = [*self._read(label, [self._position_at(*addresses[slot]) for slot in own])]
            outcomes.update(zip(own, found, strict=True))
        return self._without_long_prompts([outcomes[slot] for slot in range(len(addresses))])

    def draw(self, arms: Sequence[Arm]) -> list[Sample | None]:
        """Return the next problem of each arm. A skipped problem is counted, and the one after it takes its place."""
        samples: list[Sample | None] = [None] * len(arms)
        pending = list(range(len(arms)))
        while pending:
            addresses = {}
            for slot in pending:
                if not self._is_exhausted(arm := arms[slot]):
                    addresses[slot] = (arm, self.cursors[arm])
                    self.cursors[arm] += 1
            for slot, outcome in zip(addresses, self.at(list(addresses.values())), strict=True):
                samples[slot] = self._accept(arms[slot], outcome)
            pending = [slot for slot in addresses if samples[slot] is None]
        return samples

    def nth(self, weights: Mapping[Arm, float], index: int, end: float = math.inf) -> tuple[Sample, int]:
        """Return problem `index` of a sequence that mixes arms by weight, and the index of the problem after it.

        A caller who has taken some problems in a row gets more prefetched, up to the index `end`.
        """
        self._in_a_row = self._in_a_row + 1 if (weights, index) == self._expected else 0
        if not self._in_a_row:
            self._upcoming = {}
        for at in range(index, 2**65):
            if self.exhausted.issuperset(weights):
                break
            arm = self._upcoming.get(at) or self._arm_at(weights, at)
            self.cursors[arm] = at
            if sample := self.draw([arm])[0]:
                self._expected = (weights, following := self.cursors[arm])
                for passed in range(index, following):
                    self._upcoming.pop(passed, None)
                self._read_ahead(weights, following, end)
                return sample, following
        raise ConfigError(f"{_describe(next(iter(weights)))} gives no usable problem.")

    def rows(self, label: str, positions: Sequence[int]) -> list[Sample]:
        """Return the rows of a dataset at these positions in its split, less those whose prompts are too long."""
        outcomes = self._without_long_prompts(self._read(label, positions))
        self.skipped.update(outcome.cause for outcome in outcomes if isinstance(outcome, Skipped))
        return [outcome for outcome in outcomes if isinstance(outcome, Sample)]

    def positions(self, arm: Arm) -> np.ndarray:
        """Return the positions of a dataset arm's rows in its split."""
        if arm not in self._positions:
            entry = self.entries[arm.task]
            assert isinstance(entry.task, FiniteTask) and self.split
            levels = entry.levels if arm.level is None else [arm.level]
            self._positions[arm] = np.flatnonzero(np.isin(entry.task.row_levels(self.split), levels))
        return self._positions[arm]

    def prefetch(self, addresses: Iterable[Address]) -> None:
        """Start generating these problems in the background. Rows of datasets need no head start."""
        self.prefetcher.start([address for address in addresses if not self.entries[address[0].task].finite])

    def generate(self, addresses: Sequence[Address]) -> list[Problem | Skipped]:
        """Run the generators for these addresses. The prefetcher calls this, on any thread."""
        specs = [
            ProblemSpec(self.entries[task], level or 0, self.split, stable_hash(self.seed, self.split, task, level, at))
            for (task, level), at in addresses
        ]
        problems, seconds = generate(specs)
        self.seconds += seconds
        return problems

    def _arm_at(self, weights: Mapping[Arm, float], index: int) -> Arm:
        if len(weights) == 1:
            return next(iter(weights))
        return random.Random(stable_hash(self.seed, self.split, index)).choices([*weights], [*weights.values()])[0]

    def _read_ahead(self, weights: Mapping[Arm, float], start: int, end: float) -> None:
        """Prefetch from `start` on, once fewer than half of the problems that should be ready are left."""
        ahead = min(AHEAD_FACTOR * self._in_a_row, MOST_AHEAD)
        if len(self._upcoming) < ahead // 2:
            indices = range(start, int(min(start + ahead, end)))
            self._upcoming = {at: self._upcoming.get(at) or self._arm_at(weights, at) for at in indices}
            addresses = [(arm, at) for at, arm in self._upcoming.items()]
            self.prefetcher.discard(keep=set(addresses))
            self.prefetch(addresses)

    def _read(self, label: str, positions: Sequence[int]) -> list[Sample]:
        task = self.entries[label].task
        assert isinstance(task, FiniteTask) and self.split
        problems, levels = task.rows(self.split, positions), task.row_levels(self.split)[list(positions)].tolist()
        for problem, level in zip(problems, levels, strict=True):
            problem.task, problem.source, problem.level = label, task.name, level
        return [Sample(one, self.prompter.prompt(one), at) for one, at in zip(problems, positions, strict=True)]

    def _position_at(self, arm: Arm, index: int) -> int:
        """Each epoch visits every row once, in an order of its own."""
        positions = self.positions(arm)
        if not len(positions):
            raise ConfigError(f"{_describe(arm)} has no {self.split} rows.")
        epoch, offset = divmod(index, len(positions))
        if self._orders.get(arm, (None,))[0] != epoch:
            rng = np.random.default_rng(stable_hash(self.seed, self.split, *arm, epoch))
            self._orders[arm] = (epoch, rng.permutation(positions))
        return int(self._orders[arm][1][offset])

    def _without_long_prompts(self, given: Sequence[Sample | Skipped]) -> list[Sample | Skipped]:
        outcomes = list(given)
        if self.max_prompt_tokens and (template := self._measuring):
            prompts = {at: outcome.prompt for at, outcome in enumerate(outcomes) if isinstance(outcome, Sample)}
            texts = [prompt if isinstance(prompt, str) else template.render(prompt) for prompt in prompts.values()]
            for at, tokens in zip(prompts, template.encode(texts), strict=True):
                if len(tokens) > self.max_prompt_tokens:
                    detail = f"its prompts have about {len(tokens):,} tokens, over {self._limited_by}"
                    outcomes[at] = Skipped("too_long", f"{detail} ({self.max_prompt_tokens:,})")
        return outcomes

    def _is_exhausted(self, arm: Arm) -> bool:
        if self.distinct and self.entries[arm.task].finite and self.cursors[arm] >= len(self.positions(arm)):
            self.exhausted.add(arm)
        return arm in self.exhausted

    def _accept(self, arm: Arm, outcome: Sample | Skipped) -> Sample | None:
        if isinstance(outcome, Sample) and self.distinct and outcome.position is None:
            if (key := (arm.task, outcome.problem.variant)) in self._seen:
                outcome = Skipped("repeated", "")
            self._seen.add(key)
        if isinstance(outcome, Sample):
            self._streaks.pop(arm, None)
            return outcome
        self.skipped[outcome.cause] += 1
        self._streaks[arm][outcome.cause] += 1
        if self._streaks[arm][outcome.cause] >= PATIENCE[outcome.cause]:
            self.exhausted.add(arm)
            if not (self.distinct and outcome.cause in ("repeated", "other_split")):
                message = f"{_describe(arm)} gives no usable problem: {outcome.detail}."
                levels = self.entries[arm.task].levels
                if arm.level is None or self.exhausted.issuperset(Arm(arm.task, level) for level in levels):
                    raise ConfigError(message)
                logger.warning(f"{message} That level is left out.")
        return None


def _describe(arm: Arm) -> str:
    return arm.task if arm.level is None else f"{arm.task} at level {arm.level}"
