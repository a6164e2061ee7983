"""Opens a published warehouse for reading."""

import os
from contextlib import suppress
from pathlib import Path

import duckdb

from cratehouse.common.database import Connection, open_database
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.warehouse import catalog, locks, snapshots
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest


def connect(data: str | os.PathLike[str] | None = None, *, snapshot: str | None = None) -> Connection:
    """A read-only DuckDB connection to the warehouse in `data`: by default `CRATEHOUSE_DATA`, or `./data`.

    The connection sees one snapshot for as long as it is open. `snapshot` names an earlier one, as listed by
    `cratehouse status`.
    """
    folder = DataFolder.at(data)
    chosen = published_snapshot(folder)
    if not chosen:
        raise CratehouseError(f"There is no warehouse in {folder.root}. Run `cratehouse build`, or pass --data.")
    # DuckDB hands a process the database it already has open under a path, so each snapshot is opened by its own.
    path = snapshots.catalog_link(chosen)
    if snapshot and snapshot != chosen.name:
        chosen = _find(folder, snapshot)
        path = snapshots.catalog_link(chosen)
    elif Path(f"{folder.catalog}.wal").exists():
        path = folder.catalog
    manifest = Manifest.load(chosen)
    if not path.exists():
        with replacing(path) as draft:
            catalog.write(draft, manifest.entries, chosen, [])
    try:
        return open_database(path, read_only=True)
    except duckdb.Error as error:
        if "lock" in str(error):
            raise locks.open_for_writing(folder.catalog) from error
        raise CratehouseError(f"Cannot open {folder.catalog}: {error}\nMove it away, and it is made again.") from error


def published_snapshot(data: DataFolder) -> Path | None:
    """Repairs the folder first, if it was moved or a build was killed while publishing."""
    snapshot = snapshots.linked(data)
    if snapshot and not snapshots.is_current(data, snapshot):
        # The catalog is right either way, and a running build is about to set the link.
        with suppress(locks.Busy, OSError), locks.writer_lock(data):
            return snapshots.recover(data)
    while not snapshot and snapshots.retained(data):
        with suppress(locks.Busy), locks.writer_lock(data, wait=0.1):
            return snapshots.recover(data)
        snapshot = snapshots.linked(data)
    return snapshot


def _find(data: DataFolder, name: str) -> Path:
    available = snapshots.retained(data)
    for snapshot in available:
        if name == snapshot.name or (name.isdecimal() and int(name) == int(snapshot.name.partition("-")[0])):
            return snapshot
    raise CratehouseError(f"No snapshot {name} is retained. There are: {', '.join(each.name for each in available)}.")
