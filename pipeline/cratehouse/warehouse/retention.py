"""Deletes old snapshots. The three newest stay, as do those in use and the last of each day within `--keep`."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

from cratehouse.common.terminal import log
from cratehouse.warehouse import locks, snapshots
from cratehouse.warehouse.layout import DataFolder

KEPT = 3


def prune(data: DataFolder, published: str, now: datetime, keep: timedelta) -> None:
    """Deletes the snapshots that are no longer kept, and the temporary files of readers that were killed.

    The build has succeeded by now, so a failure here is only a warning. The next build tries again.
    """
    try:
        retained = snapshots.retained(data)
        kept = {published, *to_keep([snapshot.name for snapshot in retained], now, keep)}
        for snapshot in retained:
            if snapshot.name not in kept and not _is_in_use(snapshot):
                snapshots.discard(data, snapshot)
        # A reader that is killed during a large query leaves what it had spilled to disk.
        for spill in data.state.glob("spill.*"):
            if not _is_in_use(data.snapshots / spill.name.split(".")[1]):
                shutil.rmtree(spill, ignore_errors=True)
    except OSError as error:
        log.warning(f"An old snapshot could not be removed: {error}")


def to_keep(ids: list[str], now: datetime, keep: timedelta) -> set[str]:
    """Picks from the ids of snapshots, oldest first, the three newest and the last of each day within `keep`."""
    last_of_day = {_time_of(snapshot).date(): snapshot for snapshot in ids}
    return {*ids[-KEPT:], *(snapshot for snapshot in last_of_day.values() if keep and now - _time_of(snapshot) <= keep)}


def _time_of(snapshot_id: str) -> datetime:
    return datetime.fromisoformat(snapshot_id.partition("-")[2])


def _is_in_use(snapshot: Path) -> bool:
    """Tells whether a reader in any process still needs the snapshot's files."""
    return snapshot.exists() and (locks.is_kept(snapshot) or any(map(locks.is_open, snapshot.glob("catalog-*.duckdb"))))
