"""What a snapshot records about itself, in its `manifest.json`."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from cratehouse.common.errors import CratehouseError

FORMAT_VERSION = 1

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


class Entry(msgspec.Struct):
    """One object of the catalog. A table is a view of its Parquet files, and its `sql` is what wrote them, if any."""

    name: str
    kind: Kind
    description: str
    sql: str = ""
    columns: dict[str, str] = {}
    key: tuple[str, ...] = ()
    references: tuple[str, ...] = ()


class Manifest(msgspec.Struct):
    id: str
    created_at: datetime
    settings: Settings
    format_version: int = FORMAT_VERSION
    code: str = ""
    sources: list[SourceState] = []
    # Fingerprints of the advisories, the dump and the user's models, by option name.
    inputs: dict[str, str] = {}
    # The least crate name of each partition.
    boundaries: list[str] = []
    entries: list[Entry] = []
    row_counts: dict[str, int] = {}

    def save(self, snapshot: Path) -> None:
        (snapshot / "manifest.json").write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def load(cls, snapshot: Path) -> "Manifest":
        path = snapshot / "manifest.json"
        try:
            content = path.read_bytes()
            found = msgspec.json.decode(content, type=_Versioned).format_version
            if found > FORMAT_VERSION:
                raise CratehouseError(
                    f"{snapshot} has format version {found}, and this Cratehouse reads up to {FORMAT_VERSION}. "
                    "Upgrade Cratehouse."
                )
            return msgspec.json.decode(content, type=cls)
        except (OSError, msgspec.DecodeError) as error:
            raise CratehouseError(f"Cannot read {path}: {error}. Restore the data folder from a backup.") from error


@dataclass(frozen=True)
class Snapshot:
    path: Path
    manifest: Manifest

    @classmethod
    def load(cls, path: Path) -> "Snapshot":
        return cls(path, Manifest.load(path))


class _Versioned(msgspec.Struct):
    format_version: int
