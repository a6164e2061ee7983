"""Finds the published snapshot, and repairs the data folder after a killed build, a move or a damaged catalog."""

import shutil
from contextlib import suppress
from pathlib import Path

import duckdb

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.warehouse import catalog, integrity, locks, publishing, snapshots
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Snapshot

HOW_TO_ACCEPT_LOSS = "Restore it from a backup, or build with --accept-history-loss to go on without it."


def recover(data: DataFolder, accept_loss: bool = False) -> Snapshot | None:
    """Repairs `warehouse.duckdb` and the link `parquet/current`, and removes what a killed build left.

    Returns the published snapshot. The caller must hold the lock that keeps other builds out of the data folder.
    """
    shutil.rmtree(data.scratch, ignore_errors=True)
    path = snapshots.linked(data) or find_published(data, accept_loss)
    snapshot = Snapshot.load(path) if path else None
    if snapshot:
        # A view cannot be made over a missing file. A build replaces a damaged snapshot together with its catalog.
        # An upgrade does the same with an outdated one.
        is_replaced = snapshot.manifest.is_outdated or integrity.find_damage(snapshot, "none")
        if not is_replaced and not _catalog_is_sound(data, snapshot.path):
            log.info(f"Linking the catalog to the files in {data.root}.")
            publishing.commit(data, snapshot, snapshot)
        snapshots.point_current(data, snapshot.path)
        (snapshot.path / snapshots.UNCOMMITTED).unlink(missing_ok=True)
    for folder in snapshots.retained(data):
        if (folder / snapshots.UNCOMMITTED).exists():
            snapshots.discard(data, folder)
    return snapshot


def find_published(data: DataFolder, accept_loss: bool = False) -> Path | None:
    """Returns the snapshot that `warehouse.duckdb` reads, or the newest ever published if that file is lost or damaged.

    A snapshot that is gone is an error, unless `accept_loss` allows going back to the newest that is left.
    """
    committed = [folder for folder in snapshots.retained(data) if not (folder / snapshots.UNCOMMITTED).exists()]
    names = [folder.name for folder in committed]
    if data.current.is_symlink():
        names.append(data.current.readlink().name)
    if data.catalog.exists():
        with locks.without_writers(data.catalog), suppress(duckdb.Error):
            names = [catalog.snapshot_named_by(data.catalog)]
    if not names:
        return None
    if (named := data.snapshots / max(names)).is_dir():
        return named
    if not accept_loss:
        raise CratehouseError(f"The published snapshot {named} is gone, with its history. {HOW_TO_ACCEPT_LOSS}")
    log.warning(f"The published snapshot {named} is gone, and the history that only it held is lost.")
    return committed[-1] if committed else None


def _catalog_is_sound(data: DataFolder, snapshot: Path) -> bool:
    """Tells whether `warehouse.duckdb` can be opened and names the files of this snapshot at their present place."""
    if snapshots.linked(data) != snapshot:
        return False
    if locks.own_descriptors(data.catalog):
        return True
    try:
        return catalog.snapshot_named_by(data.catalog) == snapshot.name
    except duckdb.Error as error:
        return locks.is_conflict(error)
