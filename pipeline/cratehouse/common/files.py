"""Writes files whole or not at all, and explains a write that the system refused."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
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
    """Returns the `errno` if the error is a write that the system refused, as on a full disk, or else None.

    DuckDB, Polars and Arrow each raise exceptions of their own for that, and all quote the system's text.
    """
    return next((number for number in _REMEDIES if os.strerror(number) in str(error)), None)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Turns a write that the system refuses within the block into a `WriteError` that names `path` and a remedy."""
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
    """Yields a temporary path to write to. That file replaces `path` only if the block ends without an error."""
    if path.exists() and not path.is_file():
        # A device or a pipe, such as /dev/stdout, cannot be replaced.
        yield path
        return
    with _drafting(path, "draft") as draft:
        yield draft
        _finish(draft, path)
        draft.replace(path.resolve())


def replace_together(contents: Mapping[Path, bytes], last_check: Callable[[], None]) -> None:
    """Replaces the contents of all of these files, or of none if a step fails.

    `last_check` runs just before the first file is replaced, and may raise to stop. The caller must hold back signals.
    """
    with ExitStack() as drafts, ExitStack() as undoing:

        def drafted(path: Path, content: bytes, mark: str) -> Path:
            (draft := drafts.enter_context(_drafting(path, mark))).write_bytes(content)
            _finish(draft, path)
            return draft

        new = {path: drafted(path, content, "draft") for path, content in contents.items()}
        # Even a rename can fail. The old contents are copied first, so that restoring them needs no more space.
        old = {path: drafted(path, path.read_bytes(), "before") for path in contents if path.exists()}
        last_check()
        for path, draft in new.items():
            with _explaining(path):
                draft.replace(path.resolve())
            undoing.callback(partial(old[path].replace, path.resolve()) if path in old else path.resolve().unlink)
        undoing.pop_all()


@contextmanager
def _drafting(path: Path, mark: str) -> Iterator[Path]:
    """Yields a temporary path beside `path`, with `mark` in its name, and deletes that file after the block."""
    target = path.resolve()
    draft = target.with_name(f".{target.stem}.{os.getpid()}.{mark}{target.suffix}")
    try:
        with _explaining(path):
            # A rename ignores the file's permissions, and so does root, so we check its mode ourselves.
            if target.exists() and not target.stat().st_mode & 0o222:
                raise CratehouseError(f"Cannot write {path}: it is read-only.")
            yield draft
    finally:
        if draft.exists():
            draft.unlink()


def _finish(draft: Path, path: Path) -> None:
    """Flushes the temporary file `draft`, and gives it the mode of `path` and, where permitted, its owner and group."""
    if path.exists():
        before = path.stat()
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(PermissionError):
                os.chown(draft, owner, group)
        draft.chmod(before.st_mode)
    flush(draft, path)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    """Turns any I/O error within the block into a message that `path` cannot be written."""
    try:
        with writing(path):
            yield
    except (OSError, duckdb.IOException) as error:
        raise CratehouseError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}") from error


def flush(path: Path, shown: Path | None = None) -> None:
    """Waits until a file or folder is on the disk. Some failed writes show only here; their message names `shown`."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with writing(shown or path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
