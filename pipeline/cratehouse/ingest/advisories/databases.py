"""Reads each advisory database by itself, and writes the tables that all of them fill together."""

import filecmp
from dataclasses import dataclass

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.advisories.files import find_files
from cratehouse.ingest.advisories.flaws import merged
from cratehouse.ingest.advisories.records import Records, read_records
from cratehouse.ingest.index.names import plain
from cratehouse.ingest.optional_input import Loaded
from cratehouse.warehouse.layout import DataFolder, keep_table, part_path
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema.advisories import ADVISORY_RECORDS, ADVISORY_TABLES, UNREADABLE_ADVISORIES
from cratehouse.warehouse.staging import Staging, whole_table

# Stands in the list of fingerprints for a database that has none.
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Database:
    location: str
    fingerprint: str = UNKNOWN
    # None where those of the published snapshot stay.
    records: Records | None = None
    # Why it could not be read.
    failure: CratehouseError | None = None


def read_database(location: str, data: DataFolder, reusable: Snapshot | None) -> Database:
    try:
        found = find_files(location, data)
        if reusable and found.fingerprint in reusable.manifest.inputs.get("advisories", "").split():
            return Database(location, found.fingerprint or UNKNOWN)
        return Database(location, found.fingerprint or UNKNOWN, read_records(location, found.files()))
    except OSError as error:
        raise CratehouseError(f"Cannot read {error.filename or location}: {error.strerror}.") from error


def published_records(location: str, published: Snapshot | None) -> Records:
    """Their crates are spelled as in the database again."""
    rows, rejects = (
        table.read(published.path) if published and part_path(published.path, table.name).exists() else table.empty()
        for table in (ADVISORY_RECORDS, UNREADABLE_ADVISORIES)
    )
    return Records(
        *(each.filter(source=location).with_columns(plain("crate", pl.lit(OFFICIAL))) for each in (rows, rejects))
    )


def write_tables(
    databases: list[Database], staging: Staging, published: Snapshot | None, reusable: Snapshot | None
) -> Loaded:
    fingerprint = " ".join(each.fingerprint for each in databases)
    is_same = all(each.records is None and not each.failure for each in databases)
    if reusable and is_same and fingerprint == reusable.manifest.inputs.get("advisories"):
        for table in ADVISORY_TABLES:
            keep_table(reusable.path, staging.snapshot, table.name)
    else:
        parts = [each.records or published_records(each.location, published) for each in databases]
        rows = pl.concat([ADVISORY_RECORDS.empty(), *(each.rows for each in parts)])
        rejects = pl.concat([UNREADABLE_ADVISORIES.empty(), *(each.rejects for each in parts)])
        for table, content in zip(ADVISORY_TABLES, (merged(rows), rows, rejects), strict=True):
            table.write(content.rechunk(), staging.snapshot)

    def differs(table: str) -> bool:
        return not (reusable and filecmp.cmp(part_path(reusable.path, table), part_path(staging.snapshot, table)))

    failures = "\n".join(str(each.failure) for each in databases if each.failure)
    failure = f"--advisories could not be read, so the last good rows of that database stay, if it has any. {failures}"
    written = {table.name: whole_table(differs(table.name)) for table in ADVISORY_TABLES}
    return Loaded(fingerprint, written, failure if failures else None)
