"""What a server offers, and the caches that its sessions share."""

import copy
from typing import Any

from rltasks.environment import Environment
from rltasks.errors import ConfigError, unknown
from rltasks.problems.entries import Entry
from rltasks.problems.sampler import Sample
from rltasks.scoring.reading import Completion, Reader, Reading, visible_text
from rltasks.server.cache import SharedCache
from rltasks.sources import source_kind
from rltasks.sources.core import ROWS, ROWS_ID
from rltasks.task import Split

CACHED_CHARACTERS = 64 << 20


class _BareReader(Reader):
    """A client may have extracted the answer itself, and then a custom extractor finds none."""

    def read(self, completion: Completion, opening: str = "", reference: str | None = None) -> Reading:
        reading = super().read(completion, opening, reference)
        return Reading(visible_text(completion)[0].strip() or None) if reading.answer is None else reading


class Catalog:
    def __init__(self, env: Environment, max_completion_length: int | None = None) -> None:
        if (reader := env.grader.reader).extractor:
            env = copy.copy(env)
            env.grader = copy.copy(env.grader)
            env.grader.reader = _BareReader(reader.answer_format, reader.extractor)
        self.env = env
        self.max_completion_length = max_completion_length
        env.reward_funcs(max_completion_length)  # a bad reward fails now, not at the first step
        self.prompter = env.prompter()
        self.cache = SharedCache(CACHED_CHARACTERS, _characters)
        self._entries = {bare_name(entry.task.name): entry for entry in reversed(env.entries)}
        self._entries |= {entry.label: entry for entry in env.entries}
        if ROWS in self._entries:  # as reasoning-core's clients name it
            self._entries[ROWS_ID] = self._entries[ROWS]
        self.default_split: Split = "train"
        try:
            env.training_entries()
        except ConfigError:  # benchmarks only
            self.default_split = "test"

    def find(self, name: Any) -> Entry:
        """A served task. The name is only ever looked up, never opened or imported."""
        if not isinstance(name, str) or name not in self._entries:
            raise unknown("task on this server:", str(name)[:100], [entry.label for entry in self.env.entries])
        return self._entries[name]


def bare_name(name: str) -> str:
    """A task's name without its source's prefix."""
    return name.removeprefix(f"{source_kind(name)}:")


def _characters(found: tuple[Sample, int, int]) -> int:
    return 2000 + 2 * len(found[0].problem.dumps())
