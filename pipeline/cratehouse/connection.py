"""Opens a published warehouse for reading.

`upgrading` and `storage` are imported only where they are needed, because their libraries are slow to load.
"""

import os
import shutil
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import duckdb

from cratehouse.common.database import Connection, open_database
from cratehouse.common.errors import CratehouseError, WriteError
from cratehouse.common.files import replacing
from cratehouse.common.terminal import log
from cratehouse.resolution import install_macros
from cratehouse.warehouse import catalog, exported, integrity, locks, recovery, snapshots
from cratehouse.warehouse.layout import DataFolder, NamedData
from cratehouse.warehouse.manifest import Entry, Manifest, Snapshot

_THIS_RUN = uuid4().hex[:12]
_WRITING_A_CATALOG = threading.Lock()


class CatalogFile(NamedTuple):
    """A DuckDB file that a reader can open, with the manifest of the snapshot that it shows."""

    path: Path
    manifest: Manifest
    # The folder for DuckDB's temporary files. By default they would lie beside the catalog, inside the snapshot.
    spill: Path
    # Gives a connection the Python function that the catalog of a store needs, by which it fetches files.
    prepare: Callable[[Connection], None] = lambda db: None


def connect(data: NamedData = None, *, snapshot: str | None = None) -> Connection:
    """Opens a read-only DuckDB connection to the warehouse in `data`: by default `CRATEHOUSE_DATA`, or `./data`.

    `data` is a data folder, the URL of a store, or a file that `cratehouse export warehouse` wrote. The connection sees
    one snapshot for as long as it is open. `snapshot` names an earlier one, as listed by `cratehouse status`.
    """
    with catalog_file(data, snapshot) as file:
        try:
            db = open_database(file.path, read_only=True, temp_directory=str(file.spill))
        except duckdb.Error as error:
            published = DataFolder.at(data).catalog
            if locks.is_conflict(error):
                raise locks.open_for_writing(published) from error
            raise CratehouseError(f"Cannot open {published}: {error}\n`cratehouse build` makes it again.") from error
    file.prepare(db)
    install_macros(db, descriptions={entry.name: entry.description for entry in file.manifest.entries}, held=file)
    return db


@contextmanager
def catalog_file(data: NamedData, snapshot: str | None = None) -> Iterator[CatalogFile]:
    """Yields the DuckDB file to open for a data folder, a store or an exported file.

    The file may be a temporary one that is deleted after the block. A connection that opened it in the block goes on
    working.
    """
    folder = DataFolder.at(data)
    # The folder is made only if it is needed, so that a full or read-only disk stops no reader.
    private = Path(tempfile.gettempdir()) / f"cratehouse-{uuid4().hex}"
    try:
        if folder.url:
            yield _of_store(folder.url, snapshot)
        elif exported.is_exported_file(data):
            yield _of_exported(folder.root, snapshot)
        else:
            yield (file := _of_folder(folder, snapshot, private))
            locks.keep_while_open(file.path)
    finally:
        shutil.rmtree(private, ignore_errors=True)


def _of_folder(folder: DataFolder, snapshot: str | None, private: Path) -> CatalogFile:
    """Returns the DuckDB file to open for a snapshot in a data folder, by default the published one.

    If the data folder was moved or copied, the snapshot's DuckDB file still refers to Parquet files at the old place. A
    temporary one with the right paths is then written into the folder `private`.
    """
    published = published_snapshot(folder)
    if not published:
        raise CratehouseError(f"There is no warehouse in {folder.root}. Run `cratehouse build`, or pass --data.")
    retained = [path.name for path in snapshots.retained(folder)]
    chosen = load_snapshot(folder.snapshots / snapshots.named(snapshot, retained) if snapshot else published)
    # DuckDB hands a process the database it already has open under a path, so each snapshot is opened by its own.
    path = snapshots.catalog_link(chosen.path)
    users_catalog = folder.catalog if chosen.path == published else path
    is_linked = path.exists()
    if chosen.manifest.is_outdated or not is_linked:
        locks.keep_until_exit(chosen.path)
    if chosen.manifest.is_outdated:
        from cratehouse.upgrading.readers import temporary_upgrade

        _report_damage(chosen, "modified", is_fatal=True)
        return _of_upgraded(temporary_upgrade(chosen.path), users_catalog, chosen.manifest.entries)
    _report_damage(chosen, "none", is_fatal=snapshots.linked(folder) != published or not is_linked)
    if not is_linked:
        # The folder was moved or copied, and this snapshot's catalog still names the files at their old place.
        private.mkdir(mode=0o700)
        _write_catalog(path := private / "warehouse.duckdb", chosen, users_catalog, chosen.manifest.entries)
        return CatalogFile(path, chosen.manifest, Path(f"{private}.spill"))
    if chosen.path == published and catalog.log_of(folder.catalog).exists():
        # DuckDB finds the write-ahead log, which holds the user's latest writes, only under this name of the file.
        path = folder.catalog
    parent = folder.state if folder.is_own and os.access(folder.state, os.W_OK) else tempfile.gettempdir()
    # All connections of one process to one file must have the same settings.
    spill = Path(parent, f"spill.{chosen.path.name}.{path.stem}.{_THIS_RUN}-{os.getpid()}")
    return CatalogFile(path, chosen.manifest, spill)


def load_snapshot(path: Path) -> Snapshot:
    """Loads a snapshot. If an older Cratehouse wrote its manifest without a list of files, that list is filled in."""
    snapshot = Snapshot.load(path)
    if not snapshot.manifest.is_outdated:
        return snapshot
    from cratehouse.upgrading.tables import described

    return described(snapshot)


def published_snapshot(data: DataFolder) -> Path | None:
    """Returns the folder of the published snapshot, or None if there is no warehouse.

    A snapshot that another release wrote is upgraded first, if this user owns the data folder and can write to it.
    """
    snapshot = _recovered(data)
    if snapshot and data.is_own and Manifest.load(snapshot).is_outdated:
        from cratehouse.upgrading.readers import publish_upgraded

        with suppress(OSError, CratehouseError), locks.writer_lock(data):
            if found := recovery.recover(data):
                return publish_upgraded(data, found) if found.manifest.is_outdated else found.path
    return snapshot


def _recovered(data: DataFolder) -> Path | None:
    """Returns the published snapshot, after repairing a data folder that was moved or whose build was killed."""
    while True:
        snapshot = snapshots.linked(data)
        if snapshot and snapshots.is_current(data, snapshot):
            return snapshot
        if not (snapshots.retained(data) or data.catalog.exists()):
            return None
        if not data.is_own:
            return snapshot or recovery.find_published(data)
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


def _report_damage(snapshot: Snapshot, depth: integrity.Depth, is_fatal: bool) -> None:
    """Warns of a missing or damaged Parquet file, or fails if `is_fatal`.

    A warning is enough where the catalog exists already, since only the queries that read the damaged file will fail.
    """
    if damage := integrity.find_damage(snapshot, depth):
        message = f"The warehouse is damaged: {damage[0]}. Run `cratehouse build` to repair it."
        if is_fatal:
            raise CratehouseError(message)
        log.warning(message)


def _of_store(url: str, snapshot: str | None) -> CatalogFile:
    from cratehouse.storage.reading import FetchedSnapshot

    fetched = FetchedSnapshot(url, snapshot)
    return CatalogFile(fetched.catalog, fetched.manifest, fetched.spill, fetched.install)


def _of_exported(path: Path, snapshot: str | None) -> CatalogFile:
    """Returns an exported file itself as the catalog, or a temporary upgraded copy if another release wrote it."""
    spill = Path(tempfile.gettempdir(), f"cratehouse-spill.{zlib.crc32(bytes(path)):x}.{_THIS_RUN}-{os.getpid()}")
    manifest = exported.read_manifest(path, spill)
    if snapshot and not snapshots.is_named(manifest.id, snapshot):
        raise CratehouseError(f"{path} holds only the snapshot {manifest.id}. Leave out --snapshot.")
    if not manifest.is_outdated:
        return CatalogFile(path, manifest, spill)
    from cratehouse.upgrading.readers import upgrade_exported

    return _of_upgraded(upgrade_exported(path, path.stat().st_mtime_ns), None, [])


def _of_upgraded(snapshot: Snapshot, original: Path | None, ours: list[Entry]) -> CatalogFile:
    """Returns the DuckDB file of a snapshot's temporary copy in the current format, and writes it on first use."""
    path = snapshots.catalog_link(snapshot.path)
    with _WRITING_A_CATALOG:
        if not path.exists():
            with replacing(path) as draft:
                _write_catalog(draft, snapshot, original, ours)
    return CatalogFile(path, snapshot.manifest, Path(f"{path}.tmp"))


def _write_catalog(path: Path, snapshot: Snapshot, original: Path | None, ours: list[Entry]) -> None:
    """Writes a temporary catalog for `snapshot`, with the objects that the user made in the catalog `original`.

    `ours` lists the objects that Cratehouse put into `original`. They are replaced.
    """
    if original and original.exists():
        with locks.without_writers(original) as descriptor:
            catalog.copy(descriptor, path)
            if catalog.log_of(original).exists():
                shutil.copyfile(catalog.log_of(original), catalog.log_of(path))
    try:
        if displaced := catalog.write(path, snapshot, ours):
            log.warning(f"Cratehouse's own {', '.join(displaced)} hides yours, which stays in {original}.")
    except duckdb.Error as error:
        raise CratehouseError(f"Cannot open {original or snapshot.path}: {error}") from error
