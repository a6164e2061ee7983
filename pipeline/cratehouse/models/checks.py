"""Key and reference checks. A snapshot that fails one is not published."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from cratehouse.common.database import Connection, qualified, quoted, read_files
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import threaded
from cratehouse.models.runner import Modelled
from cratehouse.warehouse.layout import part_path, parts
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.staging import Staging

_REFERENCE = re.compile(r"\((?P<columns>.+)\) *-> *(?P<table>[\w.]+) *\((?P<targets>.+)\)")


def check_tables(db: Connection, staging: Staging, modelled: Modelled) -> int:
    """Checks the parts that this build wrote, and returns the number of checks."""
    cut_by = {entry.name: next(iter(entry.columns)) for entry in modelled.entries if entry.name in modelled.partitioned}

    def stays_in_its_part(table: str, reference: re.Match[str]) -> bool:
        """Such a reference is checked part against part, which keeps memory bounded."""
        first_columns = [reference[side].split(",")[0] for side in ("columns", "targets")]
        return first_columns == [cut_by.get(table), cut_by.get(reference["table"])]

    count = 0
    for entry in modelled.entries:
        if entry.kind != "table":
            continue
        references, new_parts = list(_references(entry)), modelled.written[entry.name]
        local = [each for each in references if stays_in_its_part(entry.name, each)]
        if entry.key or local:
            list(threaded(partial(_check_part, db, staging.snapshot, entry, local), new_parts, staging.workers))
        for reference in references:
            if reference not in local and (new_parts or modelled.written.get(reference["table"])):
                _check_reference(db, staging.snapshot, entry, reference)
        count += bool(entry.key) + len(references)
    return count


def _references(entry: Entry) -> Iterator[re.Match[str]]:
    for text in entry.references:
        if not (reference := _REFERENCE.fullmatch(text)):
            raise CratehouseError(f"`{entry.name}` has the reference `{text}`. Write it as `(a, b) -> table (c, d)`.")
        yield reference


def _check_part(db: Connection, snapshot: Path, entry: Entry, references: list[re.Match[str]], part: int) -> None:
    def read(table: str, columns: Sequence[str]) -> pl.DataFrame:
        return pl.read_parquet(part_path(snapshot, table, part), columns=list(columns), glob=False, parallel="none")

    # Polars cannot order every type of a user's model as DuckDB sorted it. The slower check by grouping decides then.
    proven = not entry.key
    with suppress(pl.exceptions.PolarsError):
        proven = proven or _ascends(read(entry.name, entry.key))
    if not proven:
        _check_key(db, snapshot, entry, part)
    for reference in references:
        columns, targets = (re.split(r", *", reference[side]) for side in ("columns", "targets"))
        differs_from_last_row = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
        used = read(entry.name, columns).filter(differs_from_last_row).drop_nulls()
        missing = used.join(read(reference["table"], targets), left_on=columns, right_on=targets, how="anti")
        if len(missing):
            raise _failed(entry, f"the reference {reference[0]} is broken", missing.row(0))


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
