"""Fixed sets of problems: drawing them from a sampler, and storing them as a `datasets.Dataset`."""

import random
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from rltasks.curriculum import Arm
from rltasks.errors import ConfigError
from rltasks.problems.sampler import Sample, Sampler, allocate
from rltasks.task import stable_hash
from rltasks.utils.gc_pause import without_collections

if TYPE_CHECKING:
    import datasets

CHUNK = 8192  # samples that are held as Python objects at one time


def draw_by_weight(sampler: Sampler, weights: Mapping[Arm, float], size: int) -> Iterator[list[Sample]]:
    """Draw `size` problems, in chunks. The share of an arm that runs out goes to the others."""
    rng, count = random.Random(stable_hash(sampler.seed, sampler.split, "mix")), 0
    while count < size and (weights := {arm: weights[arm] for arm in weights if arm not in sampler.exhausted}):
        arms = allocate(weights, size - count, rng)
        for start in range(0, len(arms), CHUNK):
            yield (samples := list(filter(None, sampler.draw(arms[start : start + CHUNK]))))
            count += len(samples)
    if size and not count:
        raise ConfigError(f"These tasks have too few distinct problems: none falls in the {sampler.split} split.")
    if count < size:
        warnings.warn(f"Only {count:,} distinct {sampler.split} problems exist, not {size:,}.", stacklevel=1)


def every_row(sampler: Sampler, arms: Iterable[Arm]) -> Iterator[list[Sample]]:
    """Read these datasets in their own order, in chunks."""
    for arm in arms:
        positions = sampler.positions(arm)
        for start in range(0, len(positions), CHUNK):
            yield sampler.rows(arm.task, positions[start : start + CHUNK].tolist())


def to_dataset(chunks: Iterable[Sequence[Sample]], as_text: bool) -> "datasets.Dataset":
    import datasets
    import pyarrow as pa

    text = pa.string()
    prompt = text if as_text else pa.list_(pa.struct({"role": text, "content": text}))
    schema = pa.schema(
        {"prompt": prompt, "question": text, "answer": text, "task": text, "level": pa.int64(), "problem": text}
    )
    with without_collections():  # or each chunk would set off a search of the whole heap
        tables = [pa.Table.from_pylist([sample.row() for sample in chunk], schema) for chunk in chunks]
    return datasets.Dataset(pa.concat_tables(tables or [schema.empty_table()]), fingerprint=uuid.uuid4().hex)
