"""A dataset as a task. Its rows are converted to problems once and stored, and each split is a selection of them."""

import logging
import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

import numpy as np

from rltasks.errors import ConfigError, check_number
from rltasks.sources.hf.cache import open_store
from rltasks.sources.hf.cells import Row, Unusable
from rltasks.sources.hf.parts import DatasetPart
from rltasks.sources.hf.repeats import banned_hashes, hash_questions
from rltasks.sources.hf.store import BATCH, INDEX, ProblemWriter
from rltasks.task import SPLITS, FiniteTask, Problem, Split, Task, split_of, stable_hash

logger = logging.getLogger(__name__)

MAX_LEVELS = 64  # a level column with more distinct values is cut into `BANDS` levels
BANDS = 10


class RowTask(FiniteTask):
    """A task whose problems are the rows of `parts`.

    Args:
        convert: Turns a row into a problem, or raises `Unusable` to drop it.
        scorer: Scores the answers.
        level_of: Gives a row's difficulty, whose rank in the dataset becomes its level. Rows for which it gives None
            join the top level. Without it, a row has its problem's level.
        size: The most rows to keep in each split, after repeats are removed and the rows are shuffled.
        cache_key: Gives a key that covers `parts`, `convert` and `level_of`. Without it, nothing is cached.
    """

    def __init__(
        self,
        name: str,
        parts: Iterable[DatasetPart],
        convert: Callable[[Row], Problem],
        scorer: Task,
        *,
        level_of: Callable[[Row], float | None] | None = None,
        size: int | None = None,
        shuffle_seed: int | None = None,
        cache_key: Callable[[], str | None] = lambda: None,
    ) -> None:
        if size is not None:
            check_number("size", size, least=1, whole=True)
        if shuffle_seed is not None:
            check_number("shuffle_seed", shuffle_seed, least=-(2**64), most=2**64, whole=True)
        self.name = scorer.name = name
        self.score_timeout, self.reads = scorer.score_timeout, scorer.reads
        self._scorer, self._size, self._shuffle_seed = scorer, size, shuffle_seed

        # Reading may stop at twice `size`, which leaves room for repeats. Such a partial reading isn't cached.
        enough = 2 * size if size and shuffle_seed is None else math.inf

        def write(file: IO[bytes]) -> None:
            writer, dropped, example, all_parts = ProblemWriter(file), Counter[str](), "", list(parts)
            for split in (*SPLITS, None):
                if group := [part for part in all_parts if part.split == split]:
                    counts, first = _write_split(writer, name, group, convert, level_of, enough)
                    dropped, example = dropped + counts, example or first
            writer.finish([dropped, example])

        self._store = open_store(write, cache_key if enough == math.inf else lambda: None)
        dropped, example = self._store.summary()
        self.dropped: Counter[str] = Counter(dropped)

        values, training_rows, self._banned = [], 0, array("Q")  # the hashes that no training question may have
        for _, index in self._store.index():
            values.append(np.unique(index["level"]))
            self._banned.extend(banned_hashes(index["hashes"][index["is_test"]]).tolist())
            training_rows += int((~index["is_test"]).sum())
        self._level_tops = _level_tops(np.concatenate(values), ranked=level_of is not None)
        self.levels = len(self._level_tops)
        self._selected: dict[Split, tuple[np.ndarray, np.ndarray]] = {}  # the rows' positions in the store, and levels
        self._select("test")
        self._training_rows = self._select("train")
        if repeats := training_rows - self._training_rows:
            self.dropped["repeats_test"] = repeats
        if self.dropped:
            logger.warning(f"{name}: dropped {self.dropped.total():,} rows ({_tally(self.dropped)}). {example}".strip())

    def row_levels(self, split: Split) -> np.ndarray:
        return self._selected[split][1]

    def rows(self, split: Split, indices: Sequence[int]) -> list[Problem]:
        positions, levels = (values[list(indices)].tolist() for values in self._selected[split])
        problems = self._store.problems(positions)
        for problem, level in zip(problems, levels, strict=True):
            problem.level = level
        return problems

    def exclude(self, questions: Iterable[str]) -> int:
        remaining = iter(questions)
        while batch := [Problem(question) for question in islice(remaining, BATCH)]:
            self._banned.extend(banned_hashes(hash_questions(batch)).tolist())
        before, self._training_rows = self._training_rows, self._select("train")
        if removed := before - self._training_rows:
            self.dropped["repeats_evaluation"] += removed
        return removed

    def prepare(self) -> None:
        self._scorer.prepare()

    def score(self, answer: str, problem: Problem) -> float:
        return self._scorer.score(answer, problem)

    def quick_score(self, answer: str, problem: Problem) -> float | None:
        return self._scorer.quick_score(answer, problem)

    def scorer(self) -> Task:
        return self._scorer

    def _select(self, split: Split) -> int:
        """Choose a split's rows and their order, and return how many there are before `size` applies."""
        positions, levels, banned = array("I"), array("h"), np.asarray(self._banned)
        banned.sort()
        for start, index in self._store.index():
            keep = index["is_test"] == (split == "test")
            if split == "train" and len(banned):
                keep &= (banned[np.searchsorted(banned[:-1], index["hashes"])] != index["hashes"]).all(axis=1)
            positions.extend((start + np.flatnonzero(keep)).tolist())
            levels.extend(np.searchsorted(self._level_tops[:-1], index["level"][keep]).tolist())  # NaN sorts last
        order: slice | np.ndarray = slice(self._size)
        if self._shuffle_seed is not None:
            order = np.random.default_rng(stable_hash(self._shuffle_seed, split)).permutation(len(levels))[order]
        self._selected[split] = (np.asarray(positions)[order], np.asarray(levels)[order])
        return len(levels)


def _write_split(
    writer: ProblemWriter,
    name: str,
    parts: Sequence[DatasetPart],
    convert: Callable[[Row], Problem],
    level_of: Callable[[Row], float | None] | None,
    enough: float,
) -> tuple[Counter[str], str]:
    """Store parts that have the same `split`. Return the counts of dropped rows, and a description of the first."""
    split, dropped, declared, example = parts[0].split, Counter[str](), 0, ""

    def usable() -> Iterator[tuple[Problem, float | None]]:
        nonlocal declared, example
        for part in parts:
            for number, row in enumerate(part.rows, 1):
                try:
                    problem = convert(row)
                    yield problem, level_of(row) if level_of else problem.level
                except Unusable as error:
                    dropped[error.reason] += 1
                    declared += error.declared
                    example = example or f"Row {number:,} of {part.label}: {error.detail or error.reason}"
                except ConfigError as error:
                    raise ConfigError(f"Row {number:,} of {part.label}: {error}") from error

    remaining, kept, tests = usable(), 0, 0
    while batch := list(islice(remaining, BATCH)):
        problems, index = [problem for problem, _ in batch], np.empty(len(batch), INDEX)
        index["is_test"] = [(split or split_of(problem.identity)) == "test" for problem in problems]
        index["level"] = [level for _, level in batch]  # None becomes NaN
        index["hashes"] = hash_questions(problems)
        writer.write(problems, index)
        kept, tests = kept + len(batch), tests + index["is_test"].sum()
        # A test split is read to its end, because none of its questions may be trained on.
        if split != "test" and kept % (4 * BATCH) == 0 and (kept if split else min(tests, kept - tests)) >= enough:
            break
    if not kept and not dropped:
        raise ConfigError(f"{parts[0].label} has no rows.")
    if not kept or dropped.total() - declared > kept:
        share = f"{dropped.total():,} of {dropped.total() + kept:,}"
        raise ConfigError(f"{name}: {share} rows can't be used ({_tally(dropped)}). {example}")
    return dropped, example


def _level_tops(values: np.ndarray, ranked: bool) -> np.ndarray:
    """The highest value that belongs to each level."""
    values = np.unique(values[~np.isnan(values)])
    if not ranked or not len(values):
        return np.arange(values.max(initial=0) + 1)
    return np.array([band[-1] for band in np.array_split(values, BANDS)]) if len(values) > MAX_LEVELS else values


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in counts.most_common())
