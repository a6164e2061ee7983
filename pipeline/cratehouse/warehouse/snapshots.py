"""The snapshots of a data folder, and which of them is published.

Each snapshot keeps a hard link to its catalog, under a name that is derived from the snapshot's path. The published
snapshot is the one whose link is the same file as `warehouse.duckdb`. After the data folder is moved or copied, no link
has the right name, which is how we know that the catalog still names the old place.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.layout import DataFolder

# Marks a snapshot from its arrival until its catalog is in place. No table's folder has a dot in its name.
UNCOMMITTED = ".uncommitted"


def new_id(data: DataFolder, time: datetime) -> str:
    """Returns the id of the next snapshot: a serial number and the time.

    The number comes first, so that ids sort by age even if the clock is set back.
    """
    last = max((serial(snapshot.name) for snapshot in retained(data)), default=0)
    return f"{last + 1:06}-{time:%Y%m%dT%H%M%SZ}"


def serial(snapshot_id: str) -> int:
    return int(snapshot_id.partition("-")[0])


def is_named(snapshot_id: str, typed: str) -> bool:
    """Tells whether `typed`, the value of `--snapshot`, is this snapshot's id or its serial number."""
    return typed == snapshot_id or (typed.isdecimal() and int(typed) == serial(snapshot_id))


def named(typed: str, ids: list[str]) -> str:
    """Returns the id among `ids` that the value of `--snapshot` names, or fails with a list of them."""
    for snapshot_id in ids:
        if is_named(snapshot_id, typed):
            return snapshot_id
    raise CratehouseError(f"No snapshot {typed} is retained. There are: {', '.join(ids)}.")


def retained(data: DataFolder) -> list[Path]:
    """Lists the folders of the snapshots that are on the disk, oldest first."""
    return sorted(data.snapshots.glob("[0-9]*-*Z"))


def catalog_link(snapshot: Path) -> Path:
    """Returns the path at which a snapshot keeps a hard link to the `warehouse.duckdb` that was written for it.

    The name holds a hash of the snapshot's path, so that a link from before the data folder was moved is not found.
    """
    return snapshot / f"catalog-{hashlib.sha256(os.fsencode(snapshot)).hexdigest()[:12]}.duckdb"


def linked(data: DataFolder) -> Path | None:
    """Returns the snapshot that `warehouse.duckdb` reads, or None if it is missing or the data folder has moved."""
    with suppress(FileNotFoundError):
        published = data.catalog.stat()
        for snapshot in reversed(retained(data)):
            with suppress(FileNotFoundError):
                if os.path.samestat(catalog_link(snapshot).stat(), published):
                    return snapshot
    return None


def is_current(data: DataFolder, snapshot: Path) -> bool:
    """Tells whether the link `parquet/current` points at this snapshot."""
    return data.current.is_symlink() and data.current.resolve() == snapshot


def discard(data: DataFolder, snapshot: Path) -> None:
    """Deletes a snapshot. It is renamed first, so that a half-deleted one is never taken for a whole one."""
    data.scratch.mkdir(exist_ok=True)
    shutil.rmtree(snapshot.rename(data.scratch / f"discarded-{snapshot.name}"), ignore_errors=True)


def point_current(data: DataFolder, snapshot: Path) -> None:
    """Points the link `parquet/current` at this snapshot, in one atomic step."""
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
