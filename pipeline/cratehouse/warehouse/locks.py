"""The writer lock of a data folder, and the locks that DuckDB's connections hold on a catalog file.

DuckDB's are POSIX locks. A process cannot see its own, and loses them when it closes any descriptor of the file.
So a catalog that this process already has open, as in a notebook that starts a build, is never opened a second time.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.layout import DataFolder


class Busy(CratehouseError):
    """Another process holds the writer lock."""


@contextmanager
def writer_lock(data: DataFolder, wait: float = 0) -> Iterator[None]:
    """The system releases the lock when its process dies, however it dies."""
    data.state.mkdir(parents=True, exist_ok=True)
    lock = FileLock(data.state / "writer.lock", timeout=wait, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise Busy(f"Another build is running in {data.root}. Wait for it to finish.") from None
    try:
        yield
    finally:
        lock.release()


def is_building(data: DataFolder) -> bool:
    """Needs no right to write, so that a monitor can ask."""
    try:
        with (data.state / "writer.lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def without_writers(catalog: Path) -> Iterator[int]:
    """A descriptor of the catalog, under a reader's lock. A writer would lose its later writes when we replace it."""
    if own := own_descriptors(catalog):
        if any(fcntl.fcntl(each, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY for each in own):
            raise open_for_writing(catalog)
        yield own[0]
        return
    with catalog.open("rb") as file:
        if not _try_lock(file.fileno(), fcntl.LOCK_SH):
            raise open_for_writing(catalog)
        yield file.fileno()


def is_open(catalog: Path) -> bool:
    """Whether a DuckDB connection of any process has the file open."""
    if own_descriptors(catalog):
        return True
    with catalog.open("r+b") as file:
        return not _try_lock(file.fileno(), fcntl.LOCK_EX)


def own_descriptors(catalog: Path) -> list[int]:
    wanted, found = catalog.stat(), []
    for entry in Path("/dev/fd").glob("[0-9]*"):
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(entry.name)), wanted):
                found.append(int(entry.name))
    return found


def is_conflict(error: Exception) -> bool:
    """Whether DuckDB could not open a file because another process is writing to it."""
    return "Could not set lock" in str(error)


def open_for_writing(catalog: Path) -> CratehouseError:
    return CratehouseError(
        f"A connection has {catalog} open for writing. Close it and try again. "
        "Opened with `duckdb -readonly`, it never gets in the way."
    )


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.lockf(descriptor, mode | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
