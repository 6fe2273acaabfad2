"""Numbered sequences of an environment's problems, from which episodes start."""

import random
import time
from typing import TYPE_CHECKING, NamedTuple

from rltasks.curriculum import Arm
from rltasks.errors import ConfigError, check_names, check_number
from rltasks.problems.generating import Skipped
from rltasks.problems.sampler import Drawer, Sample, shares
from rltasks.task import Split, stable_hash

if TYPE_CHECKING:
    from rltasks.environment import Environment

MOST_AHEAD = 256  # problems made in one go for a player who takes them in order,
AHEAD_SECONDS = 0.02  # as long as that takes no longer than this


class Series(NamedTuple):
    """None stands for the environment's seed, any task and any level."""

    seed: int | None = None
    task: str | None = None
    level: int | None = None
    split: Split = "train"


class Found(NamedTuple):
    sample: Sample
    place: int
    following: int  # the place of the next problem


class Finder:
    """Finds the problem at any place of one series."""

    def __init__(self, env: "Environment", series: Series, last: "Finder | None" = None) -> None:
        """The player's `last` finder may have put a large dataset in this order already."""
        self.series: Series = series
        if last and (last.series.split, last.series.seed) == (series.split, series.seed):
            drawer = last._drawer
        else:
            drawer = env.drawer(series.split, seed=series.seed)
        self._drawer: Drawer = drawer
        drawer.distinct = False  # or a problem would depend on those played before it
        weights = _weights(env, series)
        self._arms = [arm for arm in weights if not drawer.entries[arm.task].finite or len(drawer.positions(arm))]
        if not self._arms:
            raise ConfigError(f"There are no {series.split} rows in {', '.join({arm.task for arm in weights})}.")
        self._shares = [weights[arm] for arm in self._arms]
        self._ahead: dict[int, tuple[Arm, Sample | Skipped]] = {}
        self._following, self._batch = -1, 1

    def find(self, place: int, wrap: bool) -> Found:
        """A single dataset with no seed is in the source's order, and with `wrap` starts again after its last row."""
        drawer, first = self._drawer, self._arms[0]
        if len(self._arms) == 1 and drawer.entries[first.task].finite and self.series.seed is None:
            rows = drawer.positions(first)
            place = place % len(rows) if wrap else place
            check_number("index", place, most=len(rows) - 1, whole=True)
            return Found(drawer.rows(first.task, [int(rows[place])])[0], place, place + 1)
        at, sample = place, None
        while sample is None:
            if drawer.dry.issuperset(self._arms):
                raise ConfigError(f"{first.task} gives no usable problem at level {first.level}.")
            arm, outcome = self._take(at)
            at += 1
            self._following = drawer.cursors[arm] = at
            if isinstance(outcome, Sample):
                sample = outcome
            elif sample := drawer.draw([arm])[0]:
                self._following = drawer.cursors[arm]
        return Found(sample, place, self._following)

    def has_made(self, place: int) -> bool:
        """Whether `find` would return at once."""
        return place in self._ahead and isinstance(self._ahead[place][1], Sample)

    def _take(self, place: int) -> tuple[Arm, Sample | Skipped]:
        if place not in self._ahead:
            count, start = self._batch if place == self._following else 1, time.monotonic()
            wanted = [(self._arm_at(at), at) for at in range(place, place + count)]
            self._ahead = {at: (arm, made) for (arm, at), made in zip(wanted, self._drawer.at(wanted), strict=True)}
            self._batch = min(2 * count, MOST_AHEAD) if time.monotonic() - start < AHEAD_SECONDS else -(-count // 2)
        return self._ahead.pop(place)

    def _arm_at(self, place: int) -> Arm:
        if len(self._arms) == 1:
            return self._arms[0]
        rng = random.Random(stable_hash(self._drawer.seed, self.series.split, place))
        return rng.choices(self._arms, self._shares)[0]


def _weights(env: "Environment", series: Series) -> dict[Arm, float]:
    _, task, level, split = series
    if task is not None:
        check_names("task", [task], [entry.label for entry in env.entries])
        entries = [entry for entry in env.entries if entry.label == task]
    else:
        entries = env.training_entries() if split == "train" else env.entries
    if level is None:
        return shares(entries)
    if not (weights := {Arm(entry.label, level): entry.weight or 1 for entry in entries if level in entry.levels}):
        levels = sorted({level for entry in entries for level in entry.levels})
        raise ConfigError(f"{task or 'This environment'} has no level {level}. Its levels are {levels}.")
    return weights
