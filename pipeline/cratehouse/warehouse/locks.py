"""The writer lock of a data folder, and the locks that DuckDB's connections hold on a catalog file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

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


@contextmanager
def without_writers(catalog: Path) -> Iterator[IO[bytes]]:
    """Opens the catalog under a reader's lock. A writer would lose its later writes when the file is replaced."""
    if any(fcntl.fcntl(each, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY for each in own_descriptors(catalog)):
        raise open_for_writing(catalog)
    with catalog.open("rb") as file:
        if not _try_lock(file, fcntl.LOCK_SH):
            raise open_for_writing(catalog)
        yield file


def is_open(catalog: Path) -> bool:
    """Whether a DuckDB connection of any process has the file open."""
    if own_descriptors(catalog):
        return True
    with catalog.open("r+b") as file:
        return not _try_lock(file, fcntl.LOCK_EX)


def own_descriptors(catalog: Path) -> list[int]:
    """A process cannot see its own locks, as when a notebook that holds the catalog starts a build."""
    wanted, found = catalog.stat(), []
    for entry in Path("/dev/fd").glob("[0-9]*"):
        with suppress(OSError):
            found += [int(entry.name)] if os.path.samestat(os.fstat(int(entry.name)), wanted) else []
    return found


def open_for_writing(catalog: Path) -> CratehouseError:
    return CratehouseError(
        f"A connection has {catalog} open for writing. Close it and try again. "
        "Opened with `duckdb -readonly`, it never gets in the way."
    )


def _try_lock(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.lockf(file, mode | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
