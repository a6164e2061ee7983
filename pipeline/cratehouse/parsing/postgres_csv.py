"""Streams a CSV file as PostgreSQL's COPY writes it: a header, then records whose quoted fields may span lines."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Literal

import polars as pl
import pyarrow as pa
import pyarrow.csv

from cratehouse.common.columns import TEXT, TIME, Columns
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log

BLOCK_SIZE = 8 << 20
LARGEST_RECORD = 128 << 20

ValueType = Literal["text", "whole number", "timestamp"]


@dataclass(frozen=True)
class Column:
    type: ValueType
    nullable: bool = False
    # A column that is not needed is NULL where the dump lacks it.
    needed: bool = True
    choices: tuple[str, ...] = ()


_TYPES: dict[ValueType, pl.DataType] = {"text": TEXT(), "whole number": pl.Int64(), "timestamp": TIME}
_RECORD = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')
_TIMESTAMP = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{1,9})?(?:[+-]\d\d(?::\d\d)?)?$"


@dataclass(frozen=True)
class _Block:
    """Whole records, and the line of the file at which the first starts."""

    path: str
    line: int
    content: bytes

    def failure(self, record: int, cause: str) -> CratehouseError:
        start = max((match.end() for match in islice(_RECORD.finditer(self.content), record)), default=0)
        line = self.line + self.content.count(b"\n", 0, start)
        return CratehouseError(f"{self.path} line {line}: {cause}. Fetch the dump again.")


def schema_of(columns: dict[str, Column]) -> Columns:
    return {name: _TYPES[column.type] for name, column in columns.items()}


def read_csv(path: str, stream: IO[bytes], columns: dict[str, Column]) -> Iterator[pl.DataFrame]:
    """The wanted columns, found by name, in batches of bounded size."""
    header = _header(path, stream, columns)
    for block in _blocks(path, stream):
        texts = _split(block, header, list(columns))
        yield pl.DataFrame([_convert(block, texts[name], column) for name, column in columns.items()])


def _header(path: str, stream: IO[bytes], columns: dict[str, Column]) -> list[str]:
    header = next(csv.reader(stream.readline(1 << 16).decode("utf-8-sig", errors="replace").splitlines()), [])
    if missing := [f"`{name}`" for name, column in columns.items() if column.needed and name not in header]:
        raise CratehouseError(
            f"{path} lacks the column{'s' * (len(missing) > 1)} {', '.join(missing)}, so nothing was published. "
            "The dump's layout may have changed: upgrade Cratehouse, or build without --dump."
        )
    for name in columns:
        if header.count(name) > 1:
            raise CratehouseError(f"{path} has the column `{name}` twice. Fetch the dump again.")
        if name not in header:
            log.warning(f"{path} lacks the column `{name}`, so what comes from it is NULL.")
    return header


def _blocks(path: str, stream: IO[bytes]) -> Iterator[_Block]:
    line, rest = 2, b""
    while more := stream.read(max(BLOCK_SIZE, len(rest))):
        content = rest + more
        end = _end_of_records(content)
        if end:
            yield _Block(path, line, content[:end])
            line += content.count(b"\n", 0, end)
        rest = content[end:]
        if len(rest) >= LARGEST_RECORD:
            raise _Block(path, line, b"").failure(0, f"a record does not end within {LARGEST_RECORD >> 20} MiB")
    if rest.count(b'"') % 2:
        raise _Block(path, line, b"").failure(0, "a quoted field is never closed")
    if rest:
        yield _Block(path, line, rest)


def _end_of_records(content: bytes) -> int:
    """A quote inside a field is doubled, so a newline ends a record when an even number of quotes precede it."""
    end = content.rfind(b"\n") + 1
    quotes = content.count(b'"', 0, end)
    while quotes % 2:
        earlier = content.rfind(b"\n", 0, content.rfind(b'"', 0, end)) + 1
        quotes -= content.count(b'"', earlier, end)
        end = earlier
    return end


def _split(block: _Block, header: list[str], wanted: list[str]) -> pl.DataFrame:
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block.content),
            pyarrow.csv.ReadOptions(column_names=header, use_threads=False, block_size=len(block.content) + 1),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            # PostgreSQL writes NULL as nothing, and an empty text as a pair of quotes.
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                include_missing_columns=True,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        found = re.search(r"Row #(\d+): (Expected \d+ columns, got \d+|.{0,200})", str(error))
        record, cause = (int(found[1]) - 1, found[2]) if found else (0, str(error)[:200])
        raise block.failure(record, cause) from None
    return pl.DataFrame(table)


def _convert(block: _Block, texts: pl.Series, column: Column) -> pl.Series:
    values = _timestamps(texts) if column.type == "timestamp" else texts.cast(_TYPES[column.type], strict=False)
    wrong = values.is_null() & (texts.is_not_null() | (not column.nullable))
    if column.choices:
        wrong |= ~texts.is_in(column.choices)
    if wrong.any():
        record = wrong.arg_true()[0]
        text, expected = texts[record], " or ".join(column.choices) or f"a {column.type}"
        problem = "empty" if text is None else f"`{text[:80]}`, which is not {expected}"
        raise block.failure(record, f"`{texts.name}` is {problem}")
    return values


def _timestamps(texts: pl.Series) -> pl.Series:
    """Dumps made before February 2025 give no offset, and mean UTC."""
    zoned = texts.str.extract(_TIMESTAMP, 0).str.replace(r"^([^ ]+ [^+-]+)$", "${1}+00")
    return zoned.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", strict=False).dt.replace_time_zone(None)
