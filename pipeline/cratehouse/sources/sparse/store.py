"""The files last fetched from a sparse registry, with what is needed to ask whether they changed."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

# The digest of a file that the registry says it does not have.
GONE = "gone"


class Fetched(msgspec.Struct, frozen=True):
    """A file from a sparse registry, with the headers by which to ask whether it has changed."""

    content: bytes = b""
    etag: bytes | None = None
    last_modified: bytes | None = None
    # Whether the registry said that there is no such file, which an empty reply does not.
    is_gone: bool = False

    @property
    def digest(self) -> str:
        return GONE if self.is_gone else hashlib.sha256(self.content).hexdigest()


class Store:
    """Keeps the files fetched from one sparse registry in a folder.

    Each is stored with its digest, because a damaged copy that the server confirmed with 304 would read as deleted
    releases.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def held(self, unit: str) -> Fetched | None:
        """Returns the stored copy of a file, or None if there is none or it is damaged."""
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            digest, file = msgspec.msgpack.decode(self._path(unit).read_bytes(), type=tuple[str, Fetched])
            return file if file.digest == digest else None
        return None

    def keep(self, unit: str, file: Fetched) -> str:
        """Stores a fetched file under its path in the index, `unit`, and returns the digest of its content."""
        if file != self.held(unit):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._path(unit).write_bytes(msgspec.msgpack.encode((file.digest, file)))
        return file.digest

    def keep_only(self, units: Iterable[str]) -> None:
        for path in set(self.folder.iterdir()) - set(map(self._path, units)):
            path.unlink()

    def _path(self, unit: str) -> Path:
        return self.folder / unit.rpartition("/")[2]
