"""Opens a published warehouse for reading."""

import os
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import duckdb

from cratehouse.common.database import Connection, open_database
from cratehouse.common.errors import CratehouseError, WriteError
from cratehouse.common.files import replacing
from cratehouse.common.terminal import log
from cratehouse.resolution import macros
from cratehouse.warehouse import catalog, exported, integrity, locks, recovery, snapshots
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Snapshot

_THIS_RUN = uuid4().hex[:12]


def connect(data: str | os.PathLike[str] | None = None, *, snapshot: str | None = None) -> Connection:
    """A read-only DuckDB connection to the warehouse in `data`: by default `CRATEHOUSE_DATA`, or `./data`.

    `data` is a data folder, or a file that `cratehouse export warehouse` wrote. The connection sees one snapshot for
    as long as it is open. `snapshot` names an earlier one, as listed by `cratehouse status`.
    """
    folder = DataFolder.at(data)
    if exported.is_exported_file(data):
        return _open_exported(folder.root, snapshot)
    published = published_snapshot(folder)
    if not published:
        raise CratehouseError(f"There is no warehouse in {folder.root}. Run `cratehouse build`, or pass --data.")
    chosen = Snapshot.load(_find(folder, snapshot) if snapshot else published)
    # DuckDB hands a process the database it already has open under a path, so each snapshot is opened by its own.
    path = snapshots.catalog_link(chosen.path)
    is_linked = snapshots.linked(folder) == published and path.exists()
    _report_damage(chosen, is_fatal=not is_linked or chosen.manifest.format_version == 1)
    if chosen.path != published and not path.exists():
        with suppress(CratehouseError), replacing(path) as draft:
            catalog.write(draft, chosen, [])
    if not path.exists():
        return _open_private_catalog(folder, chosen, is_published=chosen.path == published)
    has_unsaved_writes = chosen.path == published and catalog.log_of(folder.catalog).exists()
    try:
        return _open(folder, folder.catalog if has_unsaved_writes else path, chosen)
    except duckdb.Error as error:
        if locks.is_conflict(error):
            raise locks.open_for_writing(folder.catalog) from error
        raise CratehouseError(f"Cannot open {folder.catalog}: {error}\n`cratehouse build` makes it again.") from error


def published_snapshot(data: DataFolder) -> Path | None:
    """Repairs the folder first, if it was moved or a build was killed while publishing."""
    while True:
        snapshot = snapshots.linked(data)
        if snapshot and snapshots.is_current(data, snapshot):
            return snapshot
        if not (snapshots.retained(data) or data.catalog.exists()):
            return None
        try:
            with locks.writer_lock(data, wait=0 if snapshot else 0.1):
                recovered = recovery.recover(data)
                return recovered.path if recovered else None
        except locks.Busy:
            # The running build is about to set the link. With a linked catalog there is no need to wait for that.
            if snapshot:
                return snapshot
        except (OSError, WriteError):
            return snapshot or recovery.find_published(data)


def _find(data: DataFolder, name: str) -> Path:
    available = snapshots.retained(data)
    for snapshot in available:
        if _names(name, snapshot.name):
            return snapshot
    raise CratehouseError(f"No snapshot {name} is retained. There are: {', '.join(each.name for each in available)}.")


def _names(typed: str, snapshot_id: str) -> bool:
    return typed == snapshot_id or (typed.isdecimal() and int(typed) == int(snapshot_id.partition("-")[0]))


def _report_damage(snapshot: Snapshot, is_fatal: bool) -> None:
    """A catalog that names its files fails only the queries that need a damaged one. A pattern would skip it."""
    if damage := integrity.find_damage(snapshot, "none"):
        message = f"The warehouse is damaged: {damage[0]}. Run `cratehouse build` to repair it."
        if is_fatal:
            raise CratehouseError(message)
        log.warning(message)


def _open_exported(path: Path, snapshot: str | None) -> Connection:
    spill = f"cratehouse-spill.{zlib.crc32(os.fsencode(path)):x}.{_THIS_RUN}-{os.getpid()}"
    db = exported.open_exported(path, Path(tempfile.gettempdir()) / spill)
    if snapshot and not _names(snapshot, held := exported.manifest_in(db).id):
        db.close()
        raise CratehouseError(f"{path} holds only the snapshot {held}. Leave out --snapshot.")
    return _with_solver(db, None)


def _open_private_catalog(data: DataFolder, snapshot: Snapshot, is_published: bool) -> Connection:
    """For a read-only copy of a data folder, whose own catalog names the files at their old place."""
    # The open connection keeps the file after its folder is removed.
    with tempfile.TemporaryDirectory(prefix="cratehouse-") as folder:
        path = Path(folder) / "warehouse.duckdb"
        if is_published and data.catalog.exists():
            with locks.without_writers(data.catalog) as original:
                catalog.copy(original, path)
        try:
            catalog.write(path, snapshot, snapshot.manifest.entries)
        except duckdb.Error as error:
            raise CratehouseError(f"Cannot open {data.catalog}: {error}") from error
        return _with_solver(open_database(path, read_only=True, temp_directory=f"{folder}.spill"), snapshot)


def _open(data: DataFolder, path: Path, snapshot: Snapshot) -> Connection:
    """By default DuckDB would spill a large query beside the catalog, which is inside the snapshot."""
    parent = data.state if os.access(data.state, os.W_OK) else Path(tempfile.gettempdir())
    # All connections of one process to one file must have the same settings.
    spill = parent / f"spill.{snapshot.path.name}.{path.stem}.{_THIS_RUN}-{os.getpid()}"
    return _with_solver(open_database(path, read_only=True, temp_directory=str(spill)), snapshot)


def _with_solver(db: Connection, snapshot: Snapshot | None) -> Connection:
    macros.install(db, snapshot)
    return db
