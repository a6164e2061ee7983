"""Streams a CSV file as PostgreSQL's COPY writes it: a header, then records whose quoted fields may span lines."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Literal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from cratehouse.common.columns import TEXT, TIME, Columns
from cratehouse.common.errors import CratehouseError
from cratehouse.common.streams import ChunkStream
from cratehouse.common.terminal import log

ValueType = Literal["text", "whole number", "timestamp"]


@dataclass(frozen=True)
class Column:
    """What a column of the database dump must hold, and what to do if the dump lacks it."""

    type: ValueType
    nullable: bool = False
    # A column that is not needed is NULL where the dump lacks it.
    needed: bool = True
    choices: tuple[int, ...] = ()
    # The column to read in its place, where the dump lacks it.
    successor: str | None = None


_TYPES: dict[ValueType, pl.DataType] = {"text": TEXT(), "whole number": pl.Int64(), "timestamp": TIME}
_TIMESTAMP = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d{1,9})?(?:[+-]\d\d(?::\d\d)?)?$"
_ARROW_ERROR = re.compile(r"(?:column #(?P<column>\d+): )?Row #(?P<row>\d+): (?P<cause>Expected[^:]*|.{0,200})")


def schema_of(columns: dict[str, Column]) -> Columns:
    return {name: _TYPES[column.type] for name, column in columns.items()}


def read_csv(path: str, stream: IO[bytes], columns: dict[str, Column], largest_record: int) -> Iterator[pl.DataFrame]:
    """Yields the wanted `columns` of a CSV file, found by name, in batches of about `largest_record` bytes."""
    header = _header(path, stream, columns)
    done = quotes = 0

    def blocks() -> Iterator[bytes]:
        nonlocal quotes
        held = b""
        while content := held + stream.read(largest_record - len(held)):
            # Arrow drops the LF of a CRLF that falls between two blocks, even inside quotes.
            block = content.rstrip(b"\r") or content
            held = content[len(block) :]
            quotes += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord('"')))
            yield block

    try:
        for batch in pyarrow.csv.open_csv(
            ChunkStream(blocks()),
            # With several threads, Arrow's errors do not say which record is wrong.
            pyarrow.csv.ReadOptions(column_names=header, use_threads=False, block_size=largest_record),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            # PostgreSQL writes NULL as nothing, and an empty text as a pair of quotes.
            pyarrow.csv.ConvertOptions(
                column_types={
                    name: "int64" if column.type == "whole number" else "string" for name, column in columns.items()
                },
                include_columns=list(columns),
                include_missing_columns=True,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        ):
            yield pl.DataFrame([_convert(path, done, values, columns[values.name]) for values in pl.DataFrame(batch)])
            done += len(batch)
    except pa.ArrowInvalid as error:
        if found := _ARROW_ERROR.search(str(error)):
            place = f"`{header[int(found['column'])]}`: " if found["column"] else ""
            raise _failure(path, int(found["row"]), place + found["cause"]) from None
        if "Empty CSV file" not in str(error):
            cause = f"it does not end within {largest_record >> 20} MiB" if "straddl" in str(error) else str(error)
            raise _failure(path, done + 1, cause) from None
    if quotes % 2:  # Arrow takes the rest of the file for the value of such a field, if it is the last of its record.
        raise _failure(path, done, "a quoted field is never closed")


def _header(path: str, stream: IO[bytes], columns: dict[str, Column]) -> list[str]:
    line = stream.readline(1 << 16).decode("utf-8-sig", errors="replace").rstrip("\r\n")
    if "\r" in line:
        raise CratehouseError(f"{path} ends its lines with CR alone, which PostgreSQL does not. Fetch the dump again.")
    header = next(csv.reader([line]), [])
    renamed = {column.successor: name for name, column in columns.items() if name not in header}
    header = [renamed.get(name, name) for name in header]
    if missing := [f"`{name}`" for name, column in columns.items() if column.needed and name not in header]:
        raise CratehouseError(
            f"{path} lacks the column{'s' if len(missing) > 1 else ''} {', '.join(missing)}, so nothing was published. "
            "The dump's layout may have changed: upgrade Cratehouse, or build without --dump."
        )
    for name in columns:
        if header.count(name) > 1:
            raise CratehouseError(f"{path} has the column `{name}` twice. Fetch the dump again.")
        if name not in header:
            log.warning(f"{path} lacks the column `{name}`, so what comes from it is NULL.")
    return header


def _convert(path: str, records_before: int, given: pl.Series, column: Column) -> pl.Series:
    values = _timestamps(given) if column.type == "timestamp" else given
    wrong = values.is_null() & (given.is_not_null() | (not column.nullable))
    if column.choices:
        wrong |= ~given.is_in(column.choices)
    if wrong.any():
        place = wrong.arg_true()[0]
        expected = " or ".join(map(str, column.choices)) or f"a {column.type}"
        problem = "empty" if given[place] is None else f"`{given[place]!s:.80}`, which is not {expected}"
        raise _failure(path, records_before + place + 1, f"`{given.name}` is {problem}")
    return values


def _timestamps(texts: pl.Series) -> pl.Series:
    """Parses PostgreSQL's timestamps into UTC. Dumps made before February 2025 give no offset, and mean UTC."""
    zoned = texts.str.extract(_TIMESTAMP, 0).str.replace(r"^([^ ]+ [^+-]+)$", "${1}+00")
    return zoned.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", strict=False).dt.replace_time_zone(None)


def _failure(path: str, record: int, cause: str) -> CratehouseError:
    return CratehouseError(f"{path}, record {record} after the header: {cause}. Fetch the dump again.")
