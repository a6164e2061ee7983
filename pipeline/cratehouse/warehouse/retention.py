"""Keeps the three newest snapshots, and any older one for as long as a connection has its catalog open."""

import shutil
from pathlib import Path

from cratehouse.common.terminal import log
from cratehouse.warehouse import locks, snapshots
from cratehouse.warehouse.layout import DataFolder

KEPT = 3


def prune(data: DataFolder, published: str) -> None:
    """The build has succeeded by now, so a failure here is only a warning. The next build tries again."""
    try:
        for snapshot in snapshots.retained(data)[:-KEPT]:
            if snapshot.name != published and not _is_in_use(snapshot):
                snapshots.discard(data, snapshot)
        # A reader that is killed during a large query leaves what it had spilled to disk.
        for spill in data.state.glob("spill.*"):
            if not _is_in_use(data.snapshots / spill.name.split(".")[1]):
                shutil.rmtree(spill, ignore_errors=True)
    except OSError as error:
        log.warning(f"An old snapshot could not be removed: {error}")


def _is_in_use(snapshot: Path) -> bool:
    return any(map(locks.is_open, snapshot.glob("catalog-*.duckdb")))
