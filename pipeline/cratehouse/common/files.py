"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from cratehouse.common.errors import CratehouseError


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
        yield draft
        flush(draft)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except (OSError, duckdb.IOException) as error:
        raise CratehouseError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}") from error
    finally:
        draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Waits until the file or folder is on the disk. Some failed writes are reported only here."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
