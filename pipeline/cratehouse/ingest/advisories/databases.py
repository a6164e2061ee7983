"""Reads each advisory database by itself, and writes the records and rejects of them all."""

import filecmp
from dataclasses import dataclass

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.advisories.files import find_files
from cratehouse.ingest.advisories.records import Records, read_records
from cratehouse.ingest.optional_input import Loaded
from cratehouse.warehouse.layout import DataFolder, keep_table, part_path
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema.advisories import ADVISORY_RECORDS, UNREADABLE_ADVISORIES
from cratehouse.warehouse.staging import Staging, whole_table

# Stands in the list of fingerprints for a database that has none.
UNKNOWN = "unknown"
_TABLES = (ADVISORY_RECORDS, UNREADABLE_ADVISORIES)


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


def published_records(published: Snapshot | None, location: str | None = None) -> Records:
    """The records of one database, or of all."""
    tables = (
        table.read(published.path) if published and part_path(published.path, table.name).exists() else table.empty()
        for table in _TABLES
    )
    return Records(*(each.filter(source=location) if location else each for each in tables))


def write_tables(
    databases: list[Database], staging: Staging, published: Snapshot | None, reusable: Snapshot | None
) -> Loaded:
    fingerprint = " ".join(each.fingerprint for each in databases)
    is_same = all(each.records is None and not each.failure for each in databases)
    if reusable and is_same and fingerprint == reusable.manifest.inputs.get("advisories"):
        for table in _TABLES:
            keep_table(reusable.path, staging.snapshot, table.name)
    else:
        parts = [_records_of(each, databases, published) for each in databases]
        rows = pl.concat([ADVISORY_RECORDS.empty(), *(each.rows for each in parts)])
        rejects = pl.concat([UNREADABLE_ADVISORIES.empty(), *(each.rejects for each in parts)])
        for table, content in zip(_TABLES, (rows, rejects), strict=True):
            table.write(content.rechunk(), staging.snapshot)

    def differs(table: str) -> bool:
        return not (reusable and filecmp.cmp(part_path(reusable.path, table), part_path(staging.snapshot, table)))

    failures = "\n".join(str(each.failure) for each in databases if each.failure)
    failure = f"--advisories could not be read, so the last good rows of that database stay, if it has any. {failures}"
    written = {table.name: whole_table(differs(table.name)) for table in _TABLES}
    return Loaded(fingerprint, written, failure if failures else None)


def _records_of(database: Database, databases: list[Database], published: Snapshot | None) -> Records:
    if not database.records:
        return published_records(published, database.location)
    # A database that is no longer named may have moved to this one's place.
    others = [each.location for each in databases if each is not database]
    earlier = published_records(published).rows.filter(~pl.col("source").is_in(others))
    return database.records.with_last_good(earlier.with_columns(source=pl.lit(database.location)))
