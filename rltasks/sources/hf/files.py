"""Reading the rows of a local file.

Text formats are read by the standard library. Arrow's readers give each column one type, so they would turn `025` into
25 and `1.50` into 1.5, and refuse a column that mixes numbers with text.
"""

import csv
import gzip
import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from rltasks.errors import ConfigError
from rltasks.sources.hf.cells import JsonFloat, Row, SemicolonRow

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
SEPARATORS = ",\t;|"
HEADER_WITHIN = 50  # lines
MAX_CELL_LENGTH = 1 << 24  # characters

HeaderTest = Callable[[Sequence[str]], bool]

_DECODER = json.JSONDecoder(parse_float=JsonFloat, strict=False)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, is_header: HeaderTest) -> Iterator[Row]:
    """Yield a file's rows. `is_header` tells the header of a CSV file from any title rows above it."""
    suffix = suffix_of(path)
    if suffix not in SUFFIXES:
        raise ConfigError(f"Can't tell the format of {path}. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        if suffix == ".parquet":
            import pyarrow.parquet as pq

            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as table:
                for batch in table.iter_batches(1024, use_threads=False):
                    yield from batch.to_pylist()
            return
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from _table_rows(file, is_header) if suffix in (".csv", ".tsv") else _json_rows(file)
    except UnicodeDecodeError as error:
        raise ConfigError(f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).') from error
    except (OSError, EOFError, ValueError, RecursionError) as error:
        raise ConfigError(f"Can't read {path}: {error}") from error


def _json_rows(file: IO[str]) -> Iterator[Row]:
    """JSON Lines are streamed. From the first value that spans lines, the rest of the file is read at once."""
    for line, text in enumerate(file, 1):
        try:
            yield from list(_rows_in_text(text, line))
        except ValueError:
            yield from _rows_in_text(text + file.read(), line)


def _rows_in_text(text: str, line: int) -> Iterator[Row]:
    """Yield the objects of a JSON array, or objects that follow one another. The text starts at line `line`."""
    at, in_array = 0, False
    while at < len(text) or in_array:
        if at < len(text) and text[at] in (" \t\n,\ufeff]" if in_array else " \t\n,\ufeff["):
            in_array, at = in_array ^ (text[at] in "[]"), at + 1
            continue
        try:
            value, end = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            cause, near = error.msg.removesuffix(" at"), text[max(at, error.pos - 20) : error.pos + 20]
            raise ValueError(f"line {line + error.lineno - 1:,} is not valid JSON: {cause} at {near!r}.") from None
        for row in _unwrap(value):
            if not isinstance(row, dict):
                line += text.count("\n", 0, at)
                raise ValueError(f'line {line:,} holds {row!r:.40}, not an object such as {{"question": ...}}.')
            if row:
                yield row
        at = end


def _unwrap(value: Any) -> list[Any]:
    """The rows in a JSON value. That is the value itself, unless it has a form such as `{"data": [...]}`."""
    if isinstance(value, dict) and value.keys().isdisjoint(("question", "problem", "prompt", "answer")):
        for key in ("data", "rows", "items", "records", "examples", "questions", "problems"):
            if isinstance(rows := value.get(key), list) and rows and isinstance(rows[0], dict):
                return rows
    return [value]


def _table_rows(file: IO[str], is_header: HeaderTest) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    head = list(islice(file, HEADER_WITHIN))
    if not "".join(head).strip():
        return
    skipped, separator = _find_header(head, is_header)
    reader = csv.reader(chain(head[skipped:], file), delimiter=separator, skipinitialspace=True, strict=True)
    kind = SemicolonRow if separator == ";" else dict
    line = skipped + 1
    try:
        header = [name.strip() for name in next(reader)]
        if twice := [name for at, name in enumerate(header) if name and name in header[:at]]:
            raise ValueError(f"it has two columns named {twice[0]!r}.")
        width = max(at + 1 for at, name in enumerate(header) if name)
        for cells in reader:
            if "".join(cells[width:]).strip():
                raise ValueError(
                    f"line {line + 1:,} has more cells than the header. Quote any text that holds {separator!r}."
                )
            if "".join(cells).strip() and cells != header:
                yield kind(zip(header, cells + [""] * (width - len(cells)), strict=False))
            line = skipped + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f'the row at line {line + 1:,} has a stray quote or an overlong cell ({error}). In a quoted cell, write " '
            'as "".'
        ) from None


def _find_header(lines: Sequence[str], is_header: HeaderTest) -> tuple[int, str]:
    """The header's index and separator. With no header, use the first line of several cells, which the error lists."""
    splits = [
        (at, separator, [cell.strip() for cell in cells if cell.strip()])
        for at, line in enumerate(lines)
        for separator in SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]
    for at, separator, cells in splits:
        if is_header(cells):
            return at, separator
    return max(splits, key=lambda split: min(len(split[2]), 2))[:2]
