"""Writes the files at the top of a store, by which other programs find the published snapshot.

They follow the last record, and never lead it. If a build is killed before it has written them, the next one does.
"""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from cratehouse.storage.catalogs import copy_for_address
from cratehouse.storage.client import DamagedFile, Store, StoreError
from cratehouse.storage.records import (
    HOW_TO_REPAIR,
    LATEST,
    Record,
    StoredSnapshot,
    listed_records,
    read_manifest,
    read_record,
)
from cratehouse.warehouse.stored_files import stored_name

CATALOG, TABLES = "warehouse.duckdb", "tables.json"


def write_top(store: Store, record: Record) -> None:
    """Makes the top of the store show `record`, unless a later record exists. That one's writer then does it."""
    shown = None
    with suppress(StoreError):
        shown = read_record(store, LATEST)
    contents = {}
    is_shown = shown and _publication(shown) == _publication(record) and all(map(store.exists, (CATALOG, TABLES)))
    if record.published and not is_shown:
        contents = {
            CATALOG: _catalog(store, record.published, record.address),
            TABLES: _tables(store, record.published),
        }
    # This one goes last, because it says that the others are there.
    if shown != record:
        contents[LATEST] = msgspec.json.encode(record)
    for name, content in contents.items():
        if not store.replace(name, content, lambda: not listed_records(store, after=record.number)):
            return


def _publication(record: Record) -> tuple[object, ...]:
    """Returns what the catalog at the top depends on. A number alone comes again if records are deleted by hand."""
    return record.published_in, record.published, record.address


def _catalog(store: Store, snapshot: StoredSnapshot, address: str) -> bytes:
    with TemporaryDirectory(prefix="cratehouse-") as folder:
        try:
            store.download(snapshot.catalog_name, stored := Path(folder, "stored.duckdb"))
        except DamagedFile as error:
            raise StoreError(f"{error}. {HOW_TO_REPAIR}") from None
        copy_for_address(stored, top := Path(folder, CATALOG), address)
        return top.read_bytes()


def _tables(store: Store, snapshot: StoredSnapshot) -> bytes:
    """Lists the files of each public table, for programs that read Parquet without the catalog."""
    manifest = read_manifest(store, snapshot)
    # Only empty files are alike, and Iceberg refuses to add a file twice.
    tables = {
        entry.name: [*dict.fromkeys(stored_name(part.sha256) for part in entry.parts)]
        for entry in manifest.entries
        if entry.name in manifest.row_counts
    }
    document = {"snapshot": manifest.id, "built_at": manifest.created_at, "tables": tables}
    # Polars reads JSON from a store only if it is one line.
    return msgspec.json.encode(document) + b"\n"
