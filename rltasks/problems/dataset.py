"""Samples as a `datasets.Dataset`."""

import uuid
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rltasks.problems.sampler import Sample
from rltasks.utils.garbage import without_collections

if TYPE_CHECKING:
    import datasets


def to_dataset(chunks: Iterable[Sequence[Sample]], as_text: bool) -> "datasets.Dataset":
    import datasets
    import pyarrow as pa

    text = pa.string()
    prompt = text if as_text else pa.list_(pa.struct({"role": text, "content": text}))
    schema = pa.schema(
        {"prompt": prompt, "question": text, "answer": text, "task": text, "level": pa.int64(), "problem": text}
    )
    with without_collections():  # samples hold no cycles, yet each chunk would set off a search of the whole heap
        tables = [pa.Table.from_pylist([sample.row() for sample in chunk], schema) for chunk in chunks]
    return datasets.Dataset(pa.concat_tables(tables or [schema.empty_table()]), fingerprint=uuid.uuid4().hex)
