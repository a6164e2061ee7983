"""Writes the files at the top of a store, by which people and other programs find the published snapshot.

They follow the last record, and never lead it. If a build is killed before it has written them, the next one does.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from cratehouse.storage.catalogs import copy_for_address
from cratehouse.storage.client import Store, StoreError
from cratehouse.storage.outline import SnapshotOutline, outline_of
from cratehouse.storage.records import LATEST, Record, listed_records, read_record
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.stored_files import stored_name

CATALOG, TABLES, PAGE = "warehouse.duckdb", "tables.json", "index.html"

# Returns the HTML that describes the snapshot which a record publishes.
PageMaker = Callable[[Store, Record, SnapshotOutline], str]


def write_top(store: Store, record: Record, page_of: PageMaker, nearby: Path | None) -> None:
    """Makes the top of the store show `record`, unless a later record exists. That one's writer then does it.

    `nearby` is a folder on this machine that may hold the snapshot, which saves fetching some of its files.
    """
    shown = None
    with suppress(StoreError):
        shown = read_record(store, LATEST)
    contents = {}
    is_shown = shown and _publication(shown) == _publication(record) and all(map(store.exists, (CATALOG, TABLES)))
    if record.published and not is_shown:
        with outline_of(store, record.published, nearby) as outline:
            contents = {
                CATALOG: _catalog(outline.catalog, record.address),
                TABLES: _tables(outline.manifest),
                PAGE: page_of(store, record, outline).encode(),
            }
    # This one goes last, because it says that the others are there.
    if shown != record:
        contents[LATEST] = msgspec.json.encode(record)
    for name, content in contents.items():
        if not store.replace(name, content, lambda: not listed_records(store, after=record.number)):
            return


def _publication(record: Record) -> tuple[object, ...]:
    """Returns what the files at the top depend on. A number alone comes again if records are deleted by hand."""
    return record.published_in, record.published, record.address


def _catalog(stored: Path, address: str) -> bytes:
    copy_for_address(stored, top := stored.with_name(CATALOG), address)
    return top.read_bytes()


def _tables(manifest: Manifest) -> bytes:
    """Lists the files of each public table, for programs that read Parquet without the catalog."""
    # Only empty files are alike, and Iceberg refuses to add a file twice.
    tables = {
        entry.name: [*dict.fromkeys(stored_name(part.sha256) for part in entry.parts)]
        for entry in manifest.entries
        if entry.name in manifest.row_counts
    }
    document = {"snapshot": manifest.id, "built_at": manifest.created_at, "tables": tables}
    # Polars reads JSON from a store only if it is one line.
    return msgspec.json.encode(document) + b"\n"
