"""The writer lock of a data folder, and the locks that DuckDB's connections hold on a catalog file."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from cratehouse.errors import CratehouseError
from cratehouse.layout import DataFolder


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
    with catalog.open("rb") as file:
        if not _try_lock(file, fcntl.LOCK_SH):
            raise open_for_writing(catalog)
        yield file


def is_open(catalog: Path) -> bool:
    """Whether a DuckDB connection of another process has the file open."""
    with catalog.open("r+b") as file:
        return not _try_lock(file, fcntl.LOCK_EX)


def open_for_writing(catalog: Path) -> CratehouseError:
    return CratehouseError(
        f"Another program has {catalog} open for writing. Close it there and try again. "
        "Opened with `duckdb -readonly`, it never gets in the way."
    )


def _try_lock(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.lockf(file, mode | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
