"""What a snapshot records about itself, in its `manifest.json`."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.common.locations import OFFICIAL

FORMAT_VERSION = 2
# Nothing can stand in for a lost manifest, so it is written twice.
_COPIES = ("manifest.json", "manifest.copy.json")

Kind = Literal["table", "view", "macro", "table macro"]


# The options that a build remembers, each a text or a list of texts. A relative path starts at the data folder.
Settings = dict[str, Any]


class SourceState(msgspec.Struct):
    """A source as one build saw it."""

    name: str
    kind: str
    revision: str | None = None
    revision_time: int | None = None
    download: str | None = None
    # The registry that the source was taken for, and that registry's address where it is known.
    registry: str = OFFICIAL
    url: str | None = None


class Part(msgspec.Struct):
    """One Parquet file of a table."""

    file: str
    size: int
    sha256: str
    # While this and the size stay the same, a build does not compute the checksum again.
    modified_ns: int


class Entry(msgspec.Struct):
    """One object of the catalog. A table is a view of its Parquet files, and its `sql` is what wrote them, if any."""

    name: str
    kind: Kind
    description: str
    sql: str = ""
    columns: dict[str, str] = {}
    key: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    parts: list[Part] = []


class Manifest(msgspec.Struct):
    id: str
    created_at: datetime
    settings: Settings
    format_version: int = FORMAT_VERSION
    code: str = ""
    sources: list[SourceState] = []
    # Fingerprints of the advisories, the dump, the projects and the user's models, by option name.
    inputs: dict[str, str] = {}
    # The least crate name of each partition.
    boundaries: list[str] = []
    entries: list[Entry] = []
    row_counts: dict[str, int] = {}

    def save(self, snapshot: Path) -> None:
        for name in _COPIES:
            with writing(snapshot / name) as path:
                path.write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def load(cls, snapshot: Path) -> "Manifest":
        errors = []
        for name in _COPIES:
            try:
                content = (snapshot / name).read_bytes()
                if (found := msgspec.json.decode(content, type=_Versioned).format_version) > FORMAT_VERSION:
                    raise CratehouseError(
                        f"{snapshot} has format version {found}, and this Cratehouse reads up to {FORMAT_VERSION}. "
                        "Upgrade Cratehouse."
                    )
                return msgspec.json.decode(content, type=cls)
            except (OSError, ValueError, msgspec.DecodeError) as error:
                errors.append(error)
        raise CratehouseError(
            f"Cannot read {snapshot / _COPIES[0]}: {errors[0]}. Restore it from a backup, or delete {snapshot} and "
            "build with --accept-history-loss to go on from the snapshot before it."
        )

    @staticmethod
    def has_both_copies(snapshot: Path) -> bool:
        first, second = (snapshot / name for name in _COPIES)
        return first.exists() and second.exists() and first.read_bytes() == second.read_bytes()


@dataclass(frozen=True)
class Snapshot:
    path: Path
    manifest: Manifest

    @classmethod
    def load(cls, path: Path) -> "Snapshot":
        return cls(path, Manifest.load(path))


class _Versioned(msgspec.Struct):
    format_version: int
