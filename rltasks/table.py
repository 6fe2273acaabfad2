"""Samples as a `datasets.Dataset`."""

import gc
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rltasks.drawing import Sample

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
    with _without_collections():
        tables = [pa.Table.from_pylist([sample.row() for sample in chunk], schema) for chunk in chunks]
    return datasets.Dataset(pa.concat_tables(tables or [schema.empty_table()]), fingerprint=uuid.uuid4().hex)


@contextmanager
def _without_collections() -> Iterator[None]:
    """Samples hold no cycles, yet each chunk of them would set off a search of the whole heap."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
