"""A dataset's problems in a memory-mapped Arrow file.

Each row holds a problem as JSON, so that Arrow never infers a type for its values, and an `INDEX` record. The last
record batch has no rows, and its metadata says which rows of the dataset were dropped. pyarrow is imported on use,
because the worker processes that score answers import this package too.
"""

import json
import mmap
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from rltasks.task import Problem

BATCH = 1024  # the most rows in a record batch. A problem's position is BATCH * its batch + its row.
INDEX = np.dtype([("is_test", "?"), ("level", "<f4"), ("hashes", "<u8", 3)])

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode


class ProblemWriter:
    """Writes problems to an open file, which `ProblemStore` can read after `finish`."""

    def __init__(self, file: IO[bytes]) -> None:
        import pyarrow as pa

        self._file = file
        self._schema = pa.schema({"problem": pa.large_binary(), "index": pa.binary(INDEX.itemsize)})
        self._writer = pa.ipc.new_file(file, self._schema)

    def write(self, problems: Sequence[Problem], index: np.ndarray, metadata: dict[str, str] | None = None) -> None:
        import pyarrow as pa

        fields = ([one.question, one.answer, one.data, one.messages, one.key] for one in problems)
        texts = [_encode(values).encode(errors="surrogatepass") for values in fields]
        offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
        columns = [  # `pa.array` would import pandas, which takes longer than opening most datasets
            pa.Array.from_buffers(kind, len(texts), [None, *map(pa.py_buffer, buffers)])
            for kind, buffers in zip(self._schema.types, [(offsets, b"".join(texts)), (index.tobytes(),)], strict=True)
        ]
        self._writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=self._schema), metadata)

    def finish(self, summary: Any) -> None:
        self.write([], np.empty(0, INDEX), {"summary": json.dumps(summary)})
        self._writer.close()
        self._file.flush()


class ProblemStore:
    """Reads a file that `ProblemWriter` wrote. The file may be closed or deleted afterwards."""

    def __init__(self, file: IO[bytes]) -> None:
        self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def summary(self) -> Any:
        reader = self._reader()
        return json.loads(reader.get_batch_with_custom_metadata(reader.num_record_batches - 1)[1][b"summary"])

    def index(self) -> Iterator[tuple[int, np.ndarray]]:
        """The position of each batch's first problem, and the batch's `INDEX` records."""
        reader = self._reader()
        for number in range(reader.num_record_batches - 1):
            batch = reader.get_batch(number)
            yield number * BATCH, np.frombuffer(batch["index"].buffers()[1], INDEX, len(batch))
            self._map.madvise(mmap.MADV_DONTNEED)  # or the pages that were read would count as this process's memory

    def problems(self, positions: Sequence[int]) -> list[Problem]:
        reader = self._reader()
        batches = {number: reader.get_batch(number)["problem"] for number in {at // BATCH for at in positions}}
        return [Problem(*json.loads(batches[at // BATCH][at % BATCH].as_py())) for at in positions]

    def _reader(self) -> Any:
        """A new reader, so that threads and forked processes share no state."""
        import pyarrow as pa

        return pa.ipc.open_file(pa.py_buffer(self._map))

    def __getstate__(self) -> bytes:
        return self._map[:]

    def __setstate__(self, content: bytes) -> None:
        with tempfile.TemporaryFile() as file:
            file.write(content)
            file.flush()
            self._map = ProblemStore(file)._map
