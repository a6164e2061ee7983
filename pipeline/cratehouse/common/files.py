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
    with _drafting(path, "draft") as draft:
        yield draft
        _finish(draft, path)
        draft.replace(path.resolve())


def replace_together(contents: Mapping[Path, bytes], last_check: Callable[[], None]) -> None:
    """Writes all of the files or none, if the caller holds signals back. `last_check` may raise to write none."""
    with ExitStack() as drafts, ExitStack() as undoing:

        def drafted(path: Path, content: bytes, mark: str) -> Path:
            (draft := drafts.enter_context(_drafting(path, mark))).write_bytes(content)
            _finish(draft, path)
            return draft

        new = {path: drafted(path, content, "draft") for path, content in contents.items()}
        # Even a rename can fail, and the way back must then need no more space.
        old = {path: drafted(path, path.read_bytes(), "before") for path in contents if path.exists()}
        last_check()
        for path, draft in new.items():
            with _explaining(path):
                draft.replace(path.resolve())
            undoing.callback(partial(old[path].replace, path.resolve()) if path in old else path.resolve().unlink)
        undoing.pop_all()


@contextmanager
def _drafting(path: Path, mark: str) -> Iterator[Path]:
    target = path.resolve()
    draft = target.with_name(f".{target.stem}.{os.getpid()}.{mark}{target.suffix}")
    try:
        with _explaining(path):
            # Replacing a file needs no right to it, and root has every right, so the mode itself is asked.
            if target.exists() and not target.stat().st_mode & 0o222:
                raise CratehouseError(f"Cannot write {path}: it is read-only.")
            yield draft
    finally:
        if draft.exists():
            draft.unlink()


def _finish(draft: Path, path: Path) -> None:
    """Gives the draft the mode of the file that it is to replace, and its owner and group as far as we may."""
    if path.exists():
        before = path.stat()
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(PermissionError):
                os.chown(draft, owner, group)
        draft.chmod(before.st_mode)
    flush(draft, path)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        with writing(path):
            yield
    except (OSError, duckdb.IOException) as error:
        raise CratehouseError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}") from error


def flush(path: Path, shown: Path | None = None) -> None:
    """Waits until the file or folder is on the disk. Some failed writes are reported only here."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with writing(shown or path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
