"""The datasets of OpenEnv's reasoning-gym server: the same items for the same name, config, seed and size."""

import json
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from rltasks import workers
from rltasks.curriculum import Arm
from rltasks.errors import ConfigError, check_names, check_number
from rltasks.problems.generating import Skipped
from rltasks.problems.sampler import Address, Sample, Sampler
from rltasks.server.catalog import Catalog
from rltasks.server.items import gym_of, make_item
from rltasks.server.limits import MAX_DATASET_SIZE, MAX_GENERATE_SECONDS, MAX_SPECS, check_config
from rltasks.task import Problem


class Component(NamedTuple):
    """One task of a dataset."""

    label: str
    config: str  # as JSON
    seed: int
    weight: float = 1


class GymDataset(Sampler):
    """One session's dataset: a sampler with a single arm, whose problems are numbered as reasoning-gym numbers them."""

    def __init__(self, catalog: Catalog, components: list[Component], seed: int, size: int | None) -> None:
        super().__init__([catalog.find(components[0].label)], catalog.prompter, None, seed)
        self._catalog, self._components, self._size = catalog, components, size or MAX_DATASET_SIZE
        self._arm, self._index = {Arm(components[0].label, None): 1.0}, 0

    def next(self) -> Sample:
        """Return the next item. After the last one, the dataset starts again."""

        def find() -> tuple[Sample, int, int]:
            sample, following = self.nth(self._arm, self._index, self._size)
            return sample, self._index, following

        # Item 0 is the one that `seed` addresses, which other sessions may want too.
        sample, _, following = find() if self._index else self._catalog.cache.get((self.seed, *self._components), find)
        self._index = following if following < self._size else 0
        return sample

    def generate(self, addresses: Sequence[Address]) -> list[Problem | Skipped]:
        chosen = [(self._component_at(index), index) for _, index in addresses]
        jobs = []
        for (label, config, seed, _), index in chosen:
            handle = self._catalog.find(label).handle
            jobs.append(workers.Job(handle, make_item, (json.loads(config), seed, index), MAX_GENERATE_SECONDS))
        problems: list[Problem | Skipped] = []
        for (component, index), made in zip(chosen, workers.run(jobs, spread=False), strict=True):
            if isinstance(made, workers.Failure):
                fault = "costs too much" if made.runaway else "can't be made"
                raise ConfigError(f"Item {index} of {component.label} {fault}: {made.reason.strip().splitlines()[-1]}")
            if made:
                made.task = component.label
            problems.append(made or Skipped("broken_item", "with this config, its items are all broken"))
        return problems

    def _component_at(self, index: int) -> Component:
        if len(self._components) == 1:
            return self._components[0]
        return random.Random(self.seed + index).choices(self._components, [one.weight for one in self._components])[0]


def composite(catalog: Catalog, specs: Any, seed: int, size: int | None) -> list[Component]:
    if not isinstance(specs, list) or not 0 < len(specs) <= MAX_SPECS or not all(type(s) is dict for s in specs):
        raise ConfigError(f"A composite needs `dataset_specs`: 1 to {MAX_SPECS} of {{name, weight, config}}.")
    components = []
    for number, spec in enumerate(specs, 1):
        check_names("key of a dataset spec", spec, ("name", "weight", "config"))
        check_number("weight", weight := spec.get("weight", 1), least=1e-12, most=1e12)
        one = component(catalog, spec.get("name"), spec.get("config") or {}, seed + number, size)
        components.append(one._replace(weight=weight))
    return components


def component(catalog: Catalog, name: Any, config: Any, seed: int, size: int | None) -> Component:
    """A served task, with the client's config laid over the operator's. As upstream, a config may have its own seed."""
    entry = catalog.find(name)
    if not gym_of(entry.task):
        raise ConfigError(f"Only reasoning-gym tasks take a config or join a composite, and {entry.label} is not one.")
    check_config(config)
    options = {**entry.options.get("config", {}), **({"size": size} if size else {}), **config}
    check_number("seed", seed := options.pop("seed", seed), least=-(2**65), whole=True)
    check_number("size", options.get("size", 1), least=1, most=MAX_DATASET_SIZE, whole=True)
    return Component(entry.label, json.dumps(options, default=str), seed)
