"""What a snapshot records about itself, in its `manifest.json`."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from cratehouse.common import shipped
from cratehouse.common.clock import is_in_the_future
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.terminal import time_and_age

# It rises when an earlier release would lose something by building on the folder, such as a table of history.
FORMAT_VERSION = 3
# Nothing can stand in for a lost manifest, so it is written twice.
_COPIES = ("manifest.json", "manifest.copy.json")

Kind = Literal["table", "view", "macro", "table macro"]


# The options that a build remembers, each a text or a list of texts. A relative path starts at the data folder.
Settings = dict[str, Any]


@cache
def shipped_fingerprint() -> str:
    """Changes with the declaration of any table, view or macro of ours."""
    files = [*sorted(shipped.GLOSSARY.parent.glob("*.py")), shipped.GLOSSARY, *shipped.model_files()]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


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
    # Empty where neither it nor the size is known.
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
    is_users: bool = False
    # For a user's entry, the path below the models folder of the file that made it.
    file: str | None = None
    # For the model itself, a digest of that file and of the files that it reads.
    fingerprint: str | None = None
    # For the history of a user's model, the key that the model last had.
    history_key: tuple[str, ...] | None = None


class Failure(msgspec.Struct):
    """A user's model or test that failed in the snapshot's build."""

    name: str
    kind: Literal["model", "test"]
    file: str
    error: str
    # When the build began whose rows the model still has. None if it has none.
    good_at: datetime | None

    def __str__(self) -> str:
        kept = f" and keeps its rows of {time_and_age(self.good_at)}" if self.good_at else ""
        return f"The {self.kind} `{self.name}` failed{kept}. {self.file}: {self.error}"


class InputChange(msgspec.Struct):
    """A build that was given other sources, or other advisories, than the one before it."""

    at: datetime
    option: Literal["sources", "advisories"]
    before: list[str]
    after: list[str]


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
    failures: list[Failure] = []
    # Those of all builds so far, oldest first.
    input_changes: list[InputChange] = []
    row_counts: dict[str, int] = {}
    shipped: str = msgspec.field(default_factory=shipped_fingerprint)
    # When the sources were read, by the clock. `created_at` is always later than that of the snapshot before.
    read_at: datetime | None = None

    @property
    def clock_trouble(self) -> str | None:
        if not is_in_the_future(self.created_at):
            return None
        return (
            f"Snapshot {self.id} is from the future, so this clock is behind or an earlier build's was ahead. Until "
            f"{self.created_at:%Y-%m-%d %H:%M} UTC, snapshots and the `_history` tables get that date. "
            "Correct the clock, or restore the data folder from before that build."
        )

    @property
    def is_outdated(self) -> bool:
        """Whether another release wrote it, with other tables, views or macros than today's."""
        return self.format_version < FORMAT_VERSION or self.shipped != shipped_fingerprint()

    def save(self, snapshot: Path) -> None:
        for name in _COPIES:
            with writing(snapshot / name) as path:
                path.write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    @classmethod
    def decode(cls, content: bytes | str, origin: object) -> "Manifest":
        found = msgspec.json.decode(content, type=_Versioned)
        if found.format_version > FORMAT_VERSION:
            raise CratehouseError(
                f"{origin} has format version {found.format_version}, and this Cratehouse reads up to "
                f"{FORMAT_VERSION}. Upgrade Cratehouse."
            )
        return msgspec.structs.replace(msgspec.json.decode(content, type=cls), shipped=found.shipped)

    @classmethod
    def load(cls, snapshot: Path) -> "Manifest":
        errors = []
        for name in _COPIES:
            try:
                return cls.decode((snapshot / name).read_bytes(), snapshot)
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
    shipped: str = ""
