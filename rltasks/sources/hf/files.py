"""Streaming the rows of a local file. No type is guessed, so `025` stays `025`."""

import csv
import gzip
import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from rltasks.errors import ConfigError
from rltasks.sources.hf.rows import Row

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
SEPARATORS = ",\t;|"
HEADER_WITHIN = 50  # lines
MAX_CELL_LENGTH = 1 << 24  # characters

HeaderTest = Callable[[Sequence[str]], bool]


class SemicolonRow(dict[str, Any]):
    """A row of a file separated by semicolons, as spreadsheets save it where the decimal mark is a comma."""


class Written(float):
    """A JSON number that keeps its digits, such as `1.50`."""

    def __init__(self, text: str) -> None:
        self.text = text


_DECODER = json.JSONDecoder(parse_float=Written, strict=False)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, is_header: HeaderTest) -> Iterator[Row]:
    """The file's rows. `is_header` tells a table's header from the titles above it."""
    suffix = suffix_of(path)
    if suffix not in SUFFIXES:
        raise ConfigError(f"Can't tell the format of {path}. Save it as one of {', '.join(SUFFIXES)}.")
    try:
        if suffix == ".parquet":
            yield from _parquet_rows(path)
            return
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield from _table_rows(file, is_header) if suffix in (".csv", ".tsv") else _json_rows(file)
    except UnicodeDecodeError as error:
        raise ConfigError(f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).') from error
    except (OSError, EOFError, ValueError, RecursionError) as error:
        raise ConfigError(f"Can't read {path}: {error}") from error


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        for batch in file.iter_batches(1024, use_threads=False):
            yield from batch.to_pylist()


def _json_rows(file: IO[str]) -> Iterator[Row]:
    for line, value in _json_values(file):
        for row in _unwrap(value):
            if not isinstance(row, dict):
                raise ValueError(f'line {line:,} holds {row!r:.40}, not an object such as {{"question": ...}}.')
            if row:
                yield row


def _json_values(file: IO[str], chunk: int = 1 << 20) -> Iterator[tuple[int, Any]]:
    """The values of a file, or of the array that it is, with their line numbers. They may span lines."""
    text, at, line, in_array = "", 0, 1, False
    while True:
        while at < len(text) and (text[at] in " \t\n,\ufeff" or text[at] == "[]"[in_array]):
            line += text[at] == "\n"
            in_array ^= text[at] in "[]"
            at += 1
        try:
            value, end = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            cut_short = error.msg.startswith("Unterminated") or error.pos > len(text) - 16
            if cut_short and (more := file.read(max(chunk, len(text) - at))):
                text, at = text[at:] + more, 0
                continue
            if at == len(text) and not in_array:
                return
            line += text.count("\n", at, error.pos)
            near = text[max(at, error.pos - 20) : error.pos + 20]
            raise ValueError(f"line {line:,} is not valid JSON: {error.msg.removesuffix(' at')} at {near!r}.") from None
        yield line, value
        line += text.count("\n", at, end)
        at = end


def _unwrap(value: Any) -> list[Any]:
    """The rows in a value: itself, or those of a wrapper such as `{"data": [...]}`."""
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
    lines = chain(head[skipped:], file)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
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
    """The place of the header and its separator. Failing that, the first widest line, for errors to list columns."""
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
