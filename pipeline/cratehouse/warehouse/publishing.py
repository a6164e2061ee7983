"""Publishes a snapshot. Readers see it from the moment a new catalog file replaces `warehouse.duckdb`."""

from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from cratehouse.common.database import open_database
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import flush, writing
from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import log
from cratehouse.warehouse import catalog, locks, snapshots
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest, Snapshot

# A file system serves all flushes that are waiting with one commit of its journal.
_FLUSHES_AT_ONCE = 8


def publish(data: DataFolder, staged: Path, manifest: Manifest, previous: Snapshot | None) -> None:
    """Flushes the `staged` folder to the disk, moves it among the snapshots, and makes it the published one."""
    manifest.save(staged)
    (staged / snapshots.UNCOMMITTED).touch()
    new = [path for path in (*staged.rglob("*"), staged) if path.is_dir() or path.stat().st_nlink == 1]
    list(threaded(flush, new, _FLUSHES_AT_ONCE))
    data.snapshots.mkdir(exist_ok=True)
    snapshot = staged.rename(data.snapshots / manifest.id)
    try:
        flush(data.snapshots)
        commit(data, Snapshot(snapshot, manifest), previous)
    finally:
        if snapshots.linked(data) != snapshot:
            snapshots.discard(data, snapshot)
    # The build has succeeded. If the disk fills up here, the next command repairs the link.
    with suppress(OSError):
        snapshots.point_current(data, snapshot)
        (snapshot / snapshots.UNCOMMITTED).unlink()


def commit(data: DataFolder, snapshot: Snapshot, previous: Snapshot | None) -> None:
    """Replaces `warehouse.duckdb` in one rename by one whose views read `snapshot`. A user's own objects stay."""
    data.scratch.mkdir(exist_ok=True)
    draft = data.scratch / "catalog.duckdb"
    _replay_log(data)
    with ExitStack() as held:
        if data.catalog.exists():
            # Starting from a copy carries over all that the user made in it.
            catalog.copy(held.enter_context(locks.without_writers(data.catalog)), draft)
            if catalog.log_of(data.catalog).exists():
                raise locks.open_for_writing(data.catalog)
        try:
            if displaced := catalog.write(draft, snapshot, previous.manifest.entries if previous else []):
                _keep_aside(data, f"your {', '.join(displaced)} had to give way to Cratehouse's own")
        except duckdb.Error as error:
            if not data.catalog.exists():
                raise
            for broken in (draft, catalog.log_of(draft)):
                broken.unlink(missing_ok=True)
            catalog.write(draft, snapshot, [])
            _keep_aside(data, f"what it holds could not be carried over ({error})")
        flush(draft)
        link = snapshots.catalog_link(snapshot.path)
        link.unlink(missing_ok=True)
        link.hardlink_to(draft)
        flush(snapshot.path)
        draft.replace(data.catalog)
    flush(data.root)


def _replay_log(data: DataFolder) -> None:
    """Saves the user's writes that are still in the write-ahead log of `warehouse.duckdb` into that file.

    A log that stayed behind would not match the next `warehouse.duckdb`, which DuckDB would then refuse to open.
    """
    leftover = catalog.log_of(data.catalog)
    if not leftover.exists():
        return
    if data.catalog.exists():
        with locks.without_writers(data.catalog):
            pass
        if locks.is_open(data.catalog):
            raise CratehouseError(
                f"{leftover} holds writes that cannot be saved while the catalog is open. "
                "Close its readers for one build."
            )
        with suppress(duckdb.Error), writing(data.catalog), open_database(data.catalog) as db:
            db.execute("CHECKPOINT")
    if leftover.exists():
        leftover.rename(catalog.log_of(_keep_aside(data, "its write-ahead log could not be replayed")))


def _keep_aside(data: DataFolder, why: str) -> Path:
    """Keeps the old `warehouse.duckdb` under a second name, warns the user why, and returns that name."""
    aside = data.root / f"warehouse.kept-{datetime.now(UTC):%Y%m%dT%H%M%S%f}.duckdb"
    if data.catalog.exists():
        aside.hardlink_to(data.catalog)
    log.warning(f"The old catalog is kept as {aside}, because {why}.")
    return aside
