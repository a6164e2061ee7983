"""Key and reference checks. A snapshot that fails one is not published."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cratehouse.engine import Connection, qualified, quoted, read_files
from cratehouse.errors import CratehouseError
from cratehouse.layout import part_path, parts
from cratehouse.manifest import Entry
from cratehouse.staging import Staging

_REFERENCE = re.compile(r"\((?P<columns>.+)\) *-> *(?P<table>[\w.]+) *\((?P<targets>.+)\)")


def check_tables(db: Connection, staging: Staging, entries: list[Entry], partitioned: set[str]) -> int:
    """Checks what this build wrote, and returns the number of checks."""
    count = 0
    for entry in entries:
        if entry.kind != "table":
            continue
        references = list(_references(entry))
        # Tables that share their partitions are checked part against part, which keeps memory bounded.
        local = [each for each in references if {entry.name, each["table"]} <= partitioned]
        staging.in_threads(partial(_check_part, db, staging.snapshot, entry, local), staging.new_parts(entry.name))
        for reference in references:
            if reference not in local and not staging.changed.isdisjoint({entry.name, reference["table"]}):
                _check_reference(db, staging.snapshot, entry, reference)
        count += bool(entry.key) + len(references)
    return count


def _references(entry: Entry) -> Iterator[re.Match[str]]:
    for text in entry.references:
        if not (reference := _REFERENCE.fullmatch(text)):
            raise CratehouseError(f"`{entry.name}` has the reference `{text}`. Write it as `(a, b) -> table (c, d)`.")
        yield reference


def _check_part(db: Connection, snapshot: Path, entry: Entry, references: list[re.Match[str]], part: int) -> None:
    @cache
    def read(table: str, column: str) -> pa.Array:
        with pq.ParquetFile(part_path(snapshot, table, part), read_dictionary=[column]) as file:
            return file.read([column], use_threads=False)[column].combine_chunks()

    @cache
    def ranks(column: str) -> pl.Series:
        """Numbers that order as the column's texts do, and are quicker to compare."""
        values = read(entry.name, column)
        if pa.types.is_dictionary(values.type):
            values = pc.rank(values.dictionary, tiebreaker="dense").take(values.indices)
        return pl.Series(column, values)

    # Not every type of a user's model can be ordered here as DuckDB sorted it. Grouping decides then.
    proven = not entry.key
    with suppress(pl.exceptions.PolarsError, pa.ArrowException, KeyError):
        proven = proven or _ascends(pl.DataFrame([ranks(column) for column in entry.key]))
    if not proven:
        _check_key(db, snapshot, entry, part)
    for reference in references:
        columns, targets = (re.split(r", *", reference[side]) for side in ("columns", "targets"))
        changes = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
        firsts = pl.DataFrame(map(ranks, columns)).select(changes.arg_true()).to_series().to_arrow()
        used = _plain({column: read(entry.name, column).take(firsts) for column in columns}).drop_nulls()
        known = _plain({column: read(reference["table"], column) for column in targets})
        missing = used.join(known, left_on=columns, right_on=targets, how="anti")
        if len(missing):
            raise _failed(entry, f"the reference {reference[0]} is broken", missing.row(0))


def _plain(columns: dict[str, pa.Array]) -> pl.DataFrame:
    return pl.DataFrame(
        pl.Series(name, values.dictionary_decode() if pa.types.is_dictionary(values.type) else values)
        for name, values in columns.items()
    )


def _check_key(db: Connection, snapshot: Path, entry: Entry, part: int) -> None:
    columns = list(map(quoted, entry.key))
    with db.cursor() as cursor:
        broken = cursor.execute(
            f"""SELECT {", ".join(columns)} FROM {read_files([part_path(snapshot, entry.name, part)])}
            GROUP BY ALL HAVING count(*) > 1 OR {" OR ".join(f"{column} IS NULL" for column in columns)} LIMIT 1"""
        ).fetchall()
    if broken:
        raise _failed(entry, f"its key ({', '.join(entry.key)}) is repeated or NULL", broken[0])


def _ascends(keys: pl.DataFrame) -> bool:
    """Parts are sorted by key, so each row being greater than the one before it is a cheap proof of uniqueness."""
    greater = pl.lit(False)
    for column in map(pl.col, reversed(keys.columns)):
        greater = (column > column.shift()) | ((column == column.shift()) & greater)
    return keys.filter(~greater.fill_null(True) | pl.any_horizontal(pl.all().is_null())).is_empty()


def _check_reference(db: Connection, snapshot: Path, entry: Entry, reference: re.Match[str]) -> None:
    columns = reference["columns"]
    try:
        missing = db.execute(
            f"""FROM (SELECT DISTINCT {columns} FROM {read_files(parts(snapshot, entry.name))}) AS used
            ANTI JOIN (SELECT {reference["targets"]} FROM {qualified(reference["table"])}) AS known({columns})
                USING ({columns})
            WHERE COLUMNS(*) IS NOT NULL LIMIT 1"""
        ).fetchall()
    except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
        raise CratehouseError(f"The reference {reference[0]} of `{entry.name}` cannot be checked: {error}") from error
    if missing:
        raise _failed(entry, f"the reference {reference[0]} is broken", missing[0])


def _failed(entry: Entry, problem: str, example: tuple[Any, ...]) -> CratehouseError:
    return CratehouseError(f"`{entry.name}` failed a check: {problem}, at {example}. Nothing was published.")
