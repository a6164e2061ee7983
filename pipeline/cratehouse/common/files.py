"""Writes a file whole or not at all, and explains a write that the system refused."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from cratehouse.common.errors import CratehouseError, WriteError

_REMEDIES = {
    errno.ENOSPC: "The disk is full. Free some space and try again.",
    errno.EDQUOT: "Free some space and try again.",
    errno.EFBIG: "Raise the limit on the size of files, which `ulimit -f` shows.",
    errno.EROFS: "Choose a place that can be written to.",
}


def refused_write(error: BaseException) -> int | None:
    """The system's reason for refusing a write, if that is what `error` is about.

    DuckDB, Polars and Arrow each raise exceptions of their own for it, and all quote the system's text.
    """
    return next((number for number in _REMEDIES if os.strerror(number) in str(error)), None)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Turns a refused write into a message that names `path`, which not every library does."""
    try:
        yield path
    except WriteError:
        raise
    except BaseException as error:
        if number := refused_write(error):
            raise WriteError(f"Cannot write {path}: {os.strerror(number)}. {_REMEDIES[number]}") from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to. That file takes the place of `path` only if the block ends without an error."""
    if path.exists() and not path.is_file():
        # A device or a pipe, such as /dev/stdout, cannot be replaced.
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{target.stem}.{os.getpid()}.draft{target.suffix}")
    try:
        with writing(path):
            yield draft
            flush(draft)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except (OSError, duckdb.IOException) as error:
        raise CratehouseError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}") from error
    finally:
        if draft.exists():
            draft.unlink()


def flush(path: Path) -> None:
    """Waits until the file or folder is on the disk. Some failed writes are reported only here."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with writing(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
