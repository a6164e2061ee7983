"""Which snapshot is published, and the one commit point that changes it.

Each snapshot keeps a hard link to its catalog, named after the data folder's place. So the published snapshot is the
one whose link is `warehouse.duckdb`, and a folder that was moved or copied has no such link until it is relinked.
"""

import hashlib
import os
import shutil
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from cratehouse.common.database import open_database
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import flush
from cratehouse.common.terminal import log
from cratehouse.warehouse import catalog, locks
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest, Snapshot


def new_id(data: DataFolder, time: datetime) -> str:
    """Ids sort by age even if the clock is set back."""
    last = max((int(snapshot.name.partition("-")[0]) for snapshot in retained(data)), default=0)
    return f"{last + 1:06}-{time:%Y%m%dT%H%M%SZ}"


def retained(data: DataFolder) -> list[Path]:
    """Oldest first."""
    return sorted(data.snapshots.glob("[0-9]*-*Z"))


def catalog_link(snapshot: Path) -> Path:
    return snapshot / f"catalog-{hashlib.sha256(os.fsencode(snapshot)).hexdigest()[:12]}.duckdb"


def linked(data: DataFolder) -> Path | None:
    """The published snapshot, if the catalog names this folder's own files."""
    with suppress(FileNotFoundError):
        published = data.catalog.stat()
        for snapshot in reversed(retained(data)):
            with suppress(FileNotFoundError):
                if os.path.samestat(catalog_link(snapshot).stat(), published):
                    return snapshot
    return None


def is_current(data: DataFolder, snapshot: Path) -> bool:
    return data.current.is_symlink() and data.current.resolve() == snapshot


def recover(data: DataFolder) -> Path | None:
    """Finishes what a killed build or a move left undone, and returns the published snapshot. Needs the writer lock."""
    shutil.rmtree(data.scratch, ignore_errors=True)
    snapshot = linked(data)
    if not snapshot and (snapshot := _find_published(data)):
        log.info(f"Linking the catalog to the files in {data.root}.")
        _commit(data, snapshot, snapshot)
    if snapshot:
        _point_current(data, snapshot)
    for unpublished in retained(data):
        if (unpublished / _UNCOMMITTED).exists():
            if unpublished == snapshot:
                (unpublished / _UNCOMMITTED).unlink()
            else:
                discard(data, unpublished)
    return snapshot


def publish(data: DataFolder, staged: Path, manifest: Manifest, previous: Snapshot | None) -> Path:
    manifest.save(staged)
    (staged / _UNCOMMITTED).touch()
    for path in (*staged.rglob("*"), staged):
        if path.is_dir() or path.stat().st_nlink == 1:
            flush(path)
    data.snapshots.mkdir(exist_ok=True)
    snapshot = staged.rename(data.snapshots / manifest.id)
    flush(data.snapshots)
    try:
        _commit(data, snapshot, previous.path if previous else None)
    finally:
        if linked(data) != snapshot:
            discard(data, snapshot)
    # The build has succeeded. If the disk fills up here, the next command repairs the link.
    with suppress(OSError):
        _point_current(data, snapshot)
        (snapshot / _UNCOMMITTED).unlink()
    return snapshot


def discard(data: DataFolder, snapshot: Path) -> None:
    """Renames first, so that no half-deleted snapshot passes for a whole one."""
    data.scratch.mkdir(exist_ok=True)
    shutil.rmtree(snapshot.rename(data.scratch / f"discarded-{snapshot.name}"), ignore_errors=True)


def _commit(data: DataFolder, snapshot: Path, previous: Path | None) -> None:
    entries = Manifest.load(snapshot).entries
    data.scratch.mkdir(exist_ok=True)
    draft = data.scratch / "catalog.duckdb"
    _replay_log(data)
    with ExitStack() as held:
        if data.catalog.exists():
            # Starting from a copy carries over all that the user made in it.
            with draft.open("wb") as copy:
                shutil.copyfileobj(held.enter_context(locks.without_writers(data.catalog)), copy)
            if _log_of(data.catalog).exists():
                raise locks.open_for_writing(data.catalog)
        old_entries = Manifest.load(previous).entries if previous else []
        try:
            if displaced := catalog.write(draft, entries, snapshot, old_entries):
                _keep_aside(data, f"your {', '.join(displaced)} had to give way to Cratehouse's own")
        except duckdb.Error as error:
            if not data.catalog.exists() or "No space left" in str(error):
                raise
            for broken in (draft, _log_of(draft)):
                broken.unlink(missing_ok=True)
            catalog.write(draft, entries, snapshot, [])
            _keep_aside(data, f"what it holds could not be carried over ({error})")
        flush(draft)
        catalog_link(snapshot).unlink(missing_ok=True)
        catalog_link(snapshot).hardlink_to(draft)
        flush(snapshot)
        draft.replace(data.catalog)
    flush(data.root)


def _replay_log(data: DataFolder) -> None:
    """A write-ahead log holds a user's writes, and would make the next catalog unopenable."""
    if not _log_of(data.catalog).exists():
        return
    if data.catalog.exists():
        with locks.without_writers(data.catalog):
            pass
        if locks.is_open(data.catalog):
            raise CratehouseError(
                f"{_log_of(data.catalog)} holds writes that cannot be saved while the catalog is open. "
                "Close its readers for one build."
            )
        with suppress(duckdb.Error), open_database(data.catalog) as db:
            db.execute("CHECKPOINT")
    if _log_of(data.catalog).exists():
        _log_of(data.catalog).rename(_log_of(_keep_aside(data, "its write-ahead log could not be replayed")))


def _keep_aside(data: DataFolder, why: str) -> Path:
    aside = data.root / f"warehouse.kept-{datetime.now(UTC):%Y%m%dT%H%M%S%f}.duckdb"
    if data.catalog.exists():
        aside.hardlink_to(data.catalog)
    log.warning(f"The old catalog is kept as {aside}, because {why}.")
    return aside


def _find_published(data: DataFolder) -> Path | None:
    """Asks the catalog. If that was deleted or damaged, the newest snapshot that was ever published stands in."""
    if data.catalog.exists():
        with locks.without_writers(data.catalog), suppress(duckdb.Error):
            named = data.snapshots / catalog.snapshot_named_by(data.catalog)
            if named.is_dir():
                return named
            if not retained(data):
                log.warning(f"{data.catalog} names {named}, which is gone, and its history with it.")
    return next((snapshot for snapshot in reversed(retained(data)) if not (snapshot / _UNCOMMITTED).exists()), None)


def _point_current(data: DataFolder, snapshot: Path) -> None:
    if is_current(data, snapshot):
        return
    if data.current.is_dir() and not data.current.is_symlink():
        # A copy that follows links makes a folder of it.
        if not (data.current / "manifest.json").exists():
            raise CratehouseError(f"{data.current} must be a link that Cratehouse keeps. Move this folder away.")
        discard(data, data.current)
    link = data.current.with_name(".current")
    link.unlink(missing_ok=True)
    link.symlink_to(snapshot.relative_to(link.parent))
    link.replace(data.current)


def _log_of(database: Path) -> Path:
    return database.with_name(database.name + ".wal")


# Marks a snapshot from its arrival until its catalog is in place. No table's folder has a dot in its name.
_UNCOMMITTED = ".uncommitted"
