"""Keeps the files that readers have fetched from stores, up to a total size. Several processes may use it at once.

A reader has a folder of its own, with a hard link to each file that it uses. So a file can be deleted from the cache at
any moment, and stays whole for the readers that have it.
"""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock

from cratehouse.common.errors import CratehouseError
from cratehouse.common.sizes import parse_size
from cratehouse.warehouse import integrity, locks
from cratehouse.warehouse.layout import CACHE_VARIABLE, cache_folder
from cratehouse.warehouse.stored_files import FILES

_SIZE_VARIABLE, _DEFAULT_SIZE = "CRATEHOUSE_CACHE_SIZE", "2GB"


class Cache:
    """The cache as one reader uses it. A name is that of a file in a store, which holds the file's checksum."""

    def __init__(self) -> None:
        self.root = cache_folder()
        self._most_bytes = parse_size(os.environ.get(_SIZE_VARIABLE) or _DEFAULT_SIZE, _SIZE_VARIABLE)
        try:
            for name in (FILES, "readers"):
                # A warehouse may be private.
                (self.root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.root / "readers.lock"):
                self._remove_folders_of_killed_readers()
                self.own_folder = Path(mkdtemp(dir=self.root / "readers"))
                self._lock = os.open(self.own_folder, os.O_RDONLY)
                fcntl.flock(self._lock, fcntl.LOCK_SH)
        except OSError as error:
            raise CratehouseError(
                f"Cannot use the cache in {self.root}: {error.strerror}. Name another folder in {CACHE_VARIABLE}."
            ) from None

    def close(self) -> None:
        shutil.rmtree(self.own_folder, ignore_errors=True)
        os.close(self._lock)

    def link(self, name: str, target: Path) -> bool:
        """Links a cached file to `target`, and tells whether it did. One with a wrong checksum is deleted instead."""
        try:
            target.hardlink_to(self.root / name)
        except FileNotFoundError:
            return False
        if integrity.checksum(target) != Path(name).stem:
            target.unlink()
            (self.root / name).unlink(missing_ok=True)
            return False
        # The files that were used longest ago are deleted first.
        os.utime(target)
        return True

    def add(self, name: str, file: Path) -> None:
        with suppress(FileExistsError):
            (self.root / name).hardlink_to(file)

    def trim(self) -> None:
        """Deletes the files that were used longest ago, until the rest fit the cache's size."""
        files, total = [], 0
        for path in (self.root / FILES).iterdir():
            with suppress(FileNotFoundError):
                stat = path.stat()
                files.append((stat.st_mtime_ns, stat.st_size, path))
        for _, size, path in sorted(files, reverse=True):
            total += size
            if total > self._most_bytes:
                path.unlink(missing_ok=True)

    def _remove_folders_of_killed_readers(self) -> None:
        for folder in (self.root / "readers").iterdir():
            with suppress(FileNotFoundError):
                if not locks.is_kept(folder):
                    shutil.rmtree(folder, ignore_errors=True)
