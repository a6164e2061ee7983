"""The lock that allows one build at a time in a data folder, and the locks by which readers keep their snapshots.

DuckDB locks a catalog file with a POSIX lock. A process cannot see its own POSIX locks, and loses them when it closes
any descriptor of the file. So we never open a catalog again that this process has open, as in a notebook that starts a
build. Our readers also take an `flock` lock, which lasts until its own descriptor is closed.
"""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock, Timeout

from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.layout import DataFolder


class Busy(CratehouseError):
    """Another process holds the lock that allows only one build at a time in a data folder."""


@contextmanager
def writer_lock(data: DataFolder, wait: float = 0) -> Iterator[None]:
    """Holds the lock that allows only one build at a time in a data folder, or raises `Busy` after `wait` seconds.

    The system releases the lock when its process dies, however it dies.
    """
    data.make_state()
    try:
        lock = FileLock(data.state / "writer.lock", timeout=wait, thread_local=False).acquire()
    except Timeout:
        raise Busy(f"Another build is running in {data.location}. Wait for it to finish.") from None
    with lock:
        yield


def is_building(data: DataFolder) -> bool:
    """Tells whether a build holds the data folder's lock. Asking needs no write permission, so a monitor can do it."""
    try:
        with (data.state / "writer.lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def without_writers(catalog: Path) -> Iterator[int]:
    """Yields a descriptor of the DuckDB file `catalog` and keeps writers out, or fails if it is open for writing.

    A connection that went on writing after we replaced the file would lose those writes.
    """
    if own := own_descriptors(catalog):
        if any(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY for descriptor in own):
            raise open_for_writing(catalog)
        yield own[0]
        return
    with catalog.open("rb") as file:
        if not _try_lock(file.fileno(), fcntl.LOCK_SH):
            raise open_for_writing(catalog)
        yield file.fileno()


def is_open(catalog: Path) -> bool:
    """Tells whether a DuckDB connection of any process has the catalog file open."""
    if own_descriptors(catalog):
        return True
    with catalog.open("r+b") as file:
        is_locked = not _try_lock(file.fileno(), fcntl.LOCK_EX)
    return is_locked or is_kept(catalog) or _is_open_without_a_lock(catalog)


def keep_while_open(catalog: Path) -> None:
    """Keeps builds from deleting the snapshot that the DuckDB file `catalog` reads, while this process has that open.

    The lock is put on DuckDB's own file descriptors, so it ends when DuckDB closes them.
    """
    with suppress(OSError):
        for descriptor in own_descriptors(catalog):
            # Only `is_kept` takes the exclusive lock, and for no more than a moment.
            fcntl.flock(descriptor, fcntl.LOCK_SH)


@cache
def keep_until_exit(snapshot: Path) -> None:
    """Keeps builds from deleting the snapshot until this process ends.

    Builds normally see that a snapshot is in use by the lock on its DuckDB file. This is for a reader that reads the
    snapshot's Parquet files through a temporary database instead.
    """
    with suppress(OSError):
        fcntl.flock(os.open(snapshot, os.O_RDONLY), fcntl.LOCK_SH)


def is_kept(path: Path) -> bool:
    """Tells whether a reader in any process has locked this catalog or snapshot to keep it from being deleted."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def _is_open_without_a_lock(catalog: Path) -> bool:
    """Tells whether another process has this DuckDB file open, even a plain DuckDB connection that lost its lock.

    It asks for a lease (`F_SETLEASE`), which Linux refuses on a file that is open elsewhere. NFS refuses a lease on any
    file, so the refusal counts only if a new file does get one.
    """
    with suppress(OSError), catalog.open("rb") as file:
        if not _try_lease(file.fileno()):
            with TemporaryFile(dir=catalog.parent) as new:
                return _try_lease(new.fileno())
    return False


def _try_lease(descriptor: int) -> bool:
    """Asks Linux for a write lease on a file, and tells whether it was granted. Closing the descriptor ends it."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    # Whoever opens the file meanwhile sends us a signal. The usual SIGIO would end the process, and SIGURG is ignored.
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except BlockingIOError:
        return False
    return True


def own_descriptors(catalog: Path) -> list[int]:
    """Lists the file descriptors by which this process has the catalog open."""
    wanted, found = catalog.stat(), []
    for entry in Path("/dev/fd").glob("[0-9]*"):
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(entry.name)), wanted):
                found.append(int(entry.name))
    return found


def is_conflict(error: Exception) -> bool:
    """Tells whether DuckDB failed to open a file because another process has it open for writing."""
    return "Could not set lock" in str(error)


def open_for_writing(catalog: Path) -> CratehouseError:
    """Returns the error that asks the user to close a connection which has the catalog open for writing."""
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
