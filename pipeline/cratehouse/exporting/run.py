"""Runs an export of releases into a folder, which ends up with all of them or none."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cratehouse.common.database import interruptible
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.connection import connect
from cratehouse.exporting.selection import Selection, Wanted
from cratehouse.querying.provenance import snapshot_folder
from cratehouse.querying.running import plain_errors
from cratehouse.warehouse.exported import is_exported_file
from cratehouse.warehouse.layout import NamedData


def run_export(write: Callable[[Selection, Path], None], folder: Path, data: NamedData, wanted: Wanted) -> str:
    """Selects the `wanted` releases, has `write` put them into `folder`, and returns a summary for the user."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CratehouseError(f"{folder} is not an empty folder. Name an absent or empty one.")
    if is_exported_file(data):
        raise CratehouseError("An exported file lacks the index's original lines. Give --data the data folder.")
    # The open connection keeps its snapshot from being pruned.
    with plain_errors(), interruptible(connect(data)) as db:
        selection = Selection(db, snapshot_folder(db), wanted)
        with writing(folder), _cleared_on_failure(folder):
            write(selection, folder)
    return f"Wrote {selection.release_count:,} releases of {len(selection.crates):,} crates to {folder}."


@contextmanager
def _cleared_on_failure(folder: Path) -> Iterator[None]:
    """Creates the folder, and empties it if the block fails. Cargo would take half an index for a whole one."""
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
