"""The datasets of OpenEnv's reasoning-gym server: the same items for the same name, config, seed and size."""

import json
import random
from typing import Any, NamedTuple

from rltasks import workers
from rltasks.errors import ConfigError, check_names, check_number
from rltasks.problems.sampler import Sample
from rltasks.server.catalog import Catalog, Item
from rltasks.server.items import gym_of, make_items
from rltasks.server.limits import MAX_DATASET_SIZE, MAX_GENERATE_SECONDS, MAX_SPECS, check_config

READ_AHEAD = 128  # items
MAX_BROKEN = 20  # items passed over in a row


class Part(NamedTuple):
    """One task of a dataset."""

    label: str
    config: str  # as JSON
    seed: int
    weight: float = 1


class GymDataset:
    """One session's dataset. After its last item it starts again."""

    def __init__(self, catalog: Catalog, parts: list[Part], seed: int, size: int | None) -> None:
        self._catalog, self._parts, self._seed, self._size = catalog, parts, seed, size or MAX_DATASET_SIZE
        self._index = 0
        self._ahead: dict[int, Item | None] = {}

    @classmethod
    def single(cls, catalog: Catalog, name: Any, config: Any, seed: int, size: int | None) -> "GymDataset":
        return cls(catalog, [_part(catalog, name, config, seed, size)], seed, size)

    @classmethod
    def composite(cls, catalog: Catalog, specs: Any, seed: int, size: int | None) -> "GymDataset":
        if not isinstance(specs, list) or not 0 < len(specs) <= MAX_SPECS or not all(type(s) is dict for s in specs):
            raise ConfigError(f"A composite needs `dataset_specs`: 1 to {MAX_SPECS} of {{name, weight, config}}.")
        parts = []
        for place, spec in enumerate(specs, 1):
            check_names("key of a dataset spec", spec, ("name", "weight", "config"))
            check_number("weight", weight := spec.get("weight", 1), least=1e-12, most=1e12)
            part = _part(catalog, spec.get("name"), spec.get("config") or {}, seed + place, size)
            parts.append(part._replace(weight=weight))
        return cls(catalog, parts, seed, size)

    @property
    def ready(self) -> bool:
        """Whether `next` would return at once."""
        return self._ahead.get(self._index) is not None

    def next(self) -> Item:
        # Item 0 is the one that `seed` addresses, which other sessions may want too.
        item = self._find() if self._index else self._catalog.items.get((self._seed, *self._parts), self._find)
        self._index = item.following if item.following < self._size else 0
        return item

    def _part_at(self, index: int) -> Part:
        if len(self._parts) == 1:
            return self._parts[0]
        return random.Random(self._seed + index).choices(self._parts, [part.weight for part in self._parts])[0]

    def _find(self) -> Item:
        """The item at the cursor. The next one stands in for one that is broken."""
        for index in range(self._index, self._index + MAX_BROKEN):
            if index not in self._ahead:
                self._fetch(index)
            if item := self._ahead.pop(index):
                return item
        raise ConfigError(f"This config gives no usable problem: {MAX_BROKEN} in a row were broken.")

    def _fetch(self, index: int) -> None:
        """Make this item and, the further the session has come, more of its task's items after it."""
        part = self._part_at(index)
        entry = self._catalog.find(part.label)
        further = range(index + 1, min(self._size, index + min(4 * index, READ_AHEAD)))
        indices = [index, *(at for at in further if self._part_at(at) is part)]
        job = workers.Job(entry.handle, make_items, (part.config, part.seed, indices), MAX_GENERATE_SECONDS)
        (made,) = workers.run([job])
        if isinstance(made, workers.Failure) and len(indices) > 1:  # a later item may be the cause
            (made,) = workers.run([job._replace(args=(part.config, part.seed, [index]))])
        if isinstance(made, workers.Failure):
            fault = "costs too much" if made.runaway else "can't be made"
            raise ConfigError(f"Item {index} of {part.label} {fault}: {made.reason.strip().splitlines()[-1]}")
        for at, (problem, metadata) in zip(indices, made, strict=False):
            if problem:
                problem.task = entry.label
            self._ahead[at] = Item(Sample(problem, []), metadata, at + 1) if problem else None


def _part(catalog: Catalog, name: Any, config: Any, seed: int, size: int | None) -> Part:
    """A served task, with the client's config laid over the operator's. As upstream, a config may have its own seed."""
    entry = catalog.find(name)
    if not gym_of(entry.task):
        raise ConfigError(f"Only reasoning-gym tasks take a config or join a composite, and {entry.label} is not one.")
    check_config(config)
    options = {**entry.options.get("config", {}), **({"size": size} if size else {}), **config}
    check_number("seed", seed := options.pop("seed", seed), least=-(2**65), whole=True)
    check_number("size", options.get("size", 1), least=1, most=MAX_DATASET_SIZE, whole=True)
    return Part(entry.label, json.dumps(options, default=str), seed)
