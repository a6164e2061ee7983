"""One export: a selection from one snapshot, written to a folder that holds all of it or nothing."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from cratehouse.common.database import scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.connection import connect
from cratehouse.exporting.selection import Selection
from cratehouse.warehouse.layout import DataFolder


def run_export(
    write: Callable[[Selection, Path], None], folder: Path, data: Path | None, crates: list[str], as_of: datetime | None
) -> str:
    """Returns the summary."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CratehouseError(f"{folder} is not an empty folder. Name an absent or empty one.")
    # The open connection keeps its snapshot from being pruned.
    with connect(data) as db:
        snapshot = DataFolder.at(data).snapshots / scalar(db, "SELECT internal.snapshot_id()")
        selection = Selection(db, snapshot, crates, as_of)
        with _cleared_on_failure(folder):
            write(selection, folder)
    return f"Wrote {selection.release_count:,} releases of {len(selection.crates):,} crates to {folder}."


@contextmanager
def _cleared_on_failure(folder: Path) -> Iterator[None]:
    """Cargo would take half an index for a whole one."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for entry in folder.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        raise
