"""The writer lock of a data folder, and the locks by which readers keep their snapshots.

DuckDB locks a catalog with a POSIX lock. A process cannot see its own, and loses them when it closes any descriptor of
the file. So a catalog that this process already has open, as in a notebook that starts a build, is never opened a
second time. Our readers add a lock of `flock`, which lasts as long as its own descriptor.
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
        is_locked = not _try_lock(file.fileno(), fcntl.LOCK_EX)
    return is_locked or is_kept(catalog) or _is_open_without_a_lock(catalog)


def keep_while_open(catalog: Path) -> None:
    """Locks the descriptors by which DuckDB has the file open, so that the lock ends with the last connection."""
    with suppress(OSError):
        for descriptor in own_descriptors(catalog):
            # Only `is_kept` takes the exclusive lock, and for no more than a moment.
            fcntl.flock(descriptor, fcntl.LOCK_SH)


@cache
def keep_until_exit(snapshot: Path) -> None:
    """For a reader whose catalog lies outside the snapshot, where no build would look."""
    with suppress(OSError):
        fcntl.flock(os.open(snapshot, os.O_RDONLY), fcntl.LOCK_SH)


def is_kept(path: Path) -> bool:
    """Whether a reader of any process has asked to keep this catalog or snapshot."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


def _is_open_without_a_lock(catalog: Path) -> bool:
    """Finds a connection of plain DuckDB that has lost its lock. Linux gives no lease on a file that is open elsewhere.

    NFS refuses a lease in the same way for any file, so the refusal counts only if a new file gets one.
    """
    with suppress(OSError), catalog.open("rb") as file:
        if not _try_lease(file.fileno()):
            with TemporaryFile(dir=catalog.parent) as new:
                return _try_lease(new.fileno())
    return False


def _try_lease(descriptor: int) -> bool:
    """The lease ends when the descriptor is closed."""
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
