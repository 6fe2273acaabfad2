"""One client's episodes: from the arguments of a reset to a problem."""

import secrets
from functools import partial
from typing import Any

from rltasks.episodes import Episodes, Observation
from rltasks.episodes.player import Selection
from rltasks.errors import ConfigError, check_names, check_number
from rltasks.problems.sampler import Sample
from rltasks.server.catalog import Catalog
from rltasks.server.datasets import GymDataset, component, composite
from rltasks.server.items import gym_of
from rltasks.server.limits import MAX_DATASET_SIZE
from rltasks.task import Split

RESET_ARGUMENTS = ("seed", "index", "task", "level", "split", "size", "dataset_name", "dataset_config", "dataset_specs")
OTHER_NAMES: dict[str, Split] = {"validation": "test", "eval": "test", "dev": "test"}  # as reasoning-core's server


class ServedEpisodes(Episodes):
    """Episodes that share their problems with other sessions, and that can come from a client's own dataset."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(catalog.env, catalog.max_completion_length)
        self.catalog = catalog
        self._dataset: GymDataset | None = None
        self._sized: dict[str, Any] = {}  # the arguments of the last reset that gave a `size`
        self.selection = self.selection._replace(split=catalog.default_split)

    @property
    def split(self) -> str | None:
        return None if self._dataset else self.selection.split

    def begin(self, arguments: dict[str, Any]) -> Observation:
        """Reset, by the arguments of `Episodes` or those of OpenEnv's reasoning-gym and reasoning-core servers."""
        check_names("reset argument", arguments, RESET_ARGUMENTS)
        check_number("size", arguments.get("size", 1), least=1, most=MAX_DATASET_SIZE, whole=True)
        check_number("seed", arguments.get("seed", 0), least=-(2**64), most=2**64, whole=True)
        if dataset := self._dataset_of(arguments) if arguments else self._dataset:
            sample, self._dataset = dataset.next(), dataset
            return self.start(sample)
        observation = self._next_of(arguments)
        self._dataset = None
        return observation

    def _dataset_of(self, arguments: dict[str, Any]) -> GymDataset | None:
        name, config = arguments.get("dataset_name"), arguments.get("dataset_config", {})
        seed, size = arguments.get("seed", secrets.randbits(31)), arguments.get("size")
        if "dataset_specs" in arguments and name != "composite":
            raise ConfigError('`dataset_specs` needs dataset_name="composite".')
        if name is None:
            if config:
                raise ConfigError("`dataset_config` needs a `dataset_name`.")
            return None
        if "task" in arguments:
            raise ConfigError("Give either `task` or `dataset_name`.")
        if name != "composite" and not config and not gym_of(self.catalog.find(name).task):
            return None
        if others := [key for key in ("index", "level", "split") if key in arguments]:
            raise ConfigError(f"A reasoning-gym dataset has no `{others[0]}`. Use `task` in place of `dataset_name`.")
        if name == "composite":
            components = composite(self.catalog, arguments.get("dataset_specs"), seed, size)
            return GymDataset(self.catalog, components, seed, size)
        return GymDataset(self.catalog, [component(self.catalog, name, config, seed, size)], seed, size)

    def _next_of(self, arguments: dict[str, Any]) -> Observation:
        """With a `size`, a sequence is a dataset: it goes on for a bare or repeated reset, and then starts again."""
        going_on = not arguments or (arguments == self._sized and "index" not in arguments and not self._dataset)
        if going_on and self.next_index < self._sized.get("size", float("inf")):
            return self.reset()
        if going_on:
            return self.reset(index=0, **self.selection._asdict())
        name, split = arguments.get("task", arguments.get("dataset_name")), arguments.get("split")
        observation = self.reset(
            seed=arguments.get("seed"),
            index=arguments.get("index", 0 if "size" in arguments else None),
            task=None if name is None else self.catalog.find(name).label,
            level=arguments.get("level"),
            split=self.catalog.default_split if split is None else OTHER_NAMES.get(str(split), split),
        )
        self._sized = arguments if "size" in arguments else {}
        return observation

    def find(self, selection: Selection, index: int, wrap: bool) -> tuple[Sample, int, int]:
        return self.catalog.cache.get((selection, index, wrap), partial(super().find, selection, index, wrap))
