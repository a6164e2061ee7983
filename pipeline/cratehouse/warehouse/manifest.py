"""What a snapshot records about itself, in its `manifest.json`."""

import hashlib
from collections.abc import Container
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

# It rises when an earlier release could not read the folder, or would lose something by building on it.
FORMAT_VERSION = 4
# Nothing can stand in for a lost manifest, so it is written twice.
MANIFEST = "manifest.json"
_COPIES = (MANIFEST, "manifest.copy.json")

Kind = Literal["table", "view", "macro", "table macro"]


# The options that a build remembers, each a text or a list of texts. A relative path starts at the data folder.
Settings = dict[str, Any]


@cache
def shipped_fingerprint() -> str:
    """A hash of the declarations of all tables, views and macros that Cratehouse ships."""
    return shipped.digest(shipped.GLOSSARY.parent.glob("*.py"), shipped.model_files())


class SourceState(msgspec.Struct):
    """One place that the registry index was read from, such as a folder or a git URL, with the revision read."""

    name: str
    kind: str
    revision: str | None = None
    revision_time: int | None = None
    download: str | None = None
    # The registry that the source was taken for, and that registry's address where it is known.
    registry: str = OFFICIAL
    url: str | None = None
    # The time from which `--since` has taken the source's events from its commits.
    events_since: datetime | None = None


class Part(msgspec.Struct):
    """One Parquet file of a table."""

    file: str
    size: int
    # Empty where neither it nor the size is known.
    sha256: str
    # While this and the size stay the same, a build does not compute the checksum again.
    modified_ns: int


class Entry(msgspec.Struct):
    """One table, view or macro of a snapshot.

    A table appears in DuckDB as a view of its Parquet files. Its `sql` is the statement that computed them, if any.
    """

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
    # Whether it holds the rows of a user's incremental model. Once that is removed, it has no `file` or `fingerprint`.
    is_incremental: bool = False

    @property
    def accumulates(self) -> bool:
        """Whether it is a user's table whose rows add up from build to build, so that it cannot be rebuilt."""
        return self.is_incremental or self.history_key is not None


class BuildFailure(msgspec.Struct):
    """A part of a build that failed while the rest went on: a user's model or test, an input, or one project."""

    # The name of the model, test or project, or else the input's location.
    name: str
    kind: Literal["model", "test", "project", "advisories", "dump", "projects"]
    # The SQL file of a model or test.
    file: str
    error: str
    # When the rows that stay in its tables were last up to date. None if it has no rows.
    good_at: datetime | None = None

    @property
    def label(self) -> str:
        """A short name for what failed, such as `model owners` or `--dump db-dump.tar.gz`."""
        return f"{self.kind} {self.name}" if self.kind in ("model", "test", "project") else f"--{self.kind} {self.name}"

    @property
    def effect(self) -> str:
        """A sentence that tells a reader what the failure means for the tables, without its cause."""
        when = self.good_at and time_and_age(self.good_at)
        if self.kind in ("model", "test"):
            return f"The {self.kind} `{self.name}` failed" + (f" and keeps its rows of {when}." if when else ".")
        if self.kind in ("project", "projects"):
            return f"{'The ' if self.kind == 'project' else ''}{self.label} could not be read, so it was not checked."
        if when:
            return f"--{self.kind} could not be refreshed. Its tables are from {when} for {self.name}."
        return f"{self.label} has never been read, so nothing is checked against it."

    def __str__(self) -> str:
        return f"{self.effect} {self.file}: {self.error}" if self.file else f"{self.effect} {self.error}".rstrip()


class InputChange(msgspec.Struct):
    """A build that was given other sources, or other advisories, than the one before it."""

    at: datetime
    option: Literal["sources", "advisories"]
    before: list[str]
    after: list[str]


class Manifest(msgspec.Struct):
    """What a snapshot was built from, and the tables, views and macros that it holds."""

    id: str
    created_at: datetime
    settings: Settings
    format_version: int = FORMAT_VERSION
    code: str = ""
    sources: list[SourceState] = []
    # The fingerprint of the user's `models`, and of each other input by its option and place, as in `advisories 0`.
    inputs: dict[str, str] = {}
    # The least crate name of each partition.
    boundaries: list[str] = []
    entries: list[Entry] = []
    failures: list[BuildFailure] = []
    # The changes of sources and advisories in all builds so far, oldest first.
    input_changes: list[InputChange] = []
    row_counts: dict[str, int] = {}
    shipped: str = msgspec.field(default_factory=shipped_fingerprint)
    # When the sources were read, by the clock. `created_at` is always later than that of the snapshot before.
    read_at: datetime | None = None
    # Eight random characters for each build that has led to this snapshot, oldest first. An upgrade adds none.
    builds: str = ""

    @property
    def ancestry(self) -> str:
        """A text that starts with the ancestry of each earlier state of this warehouse, and with that of no other."""
        # Formats 1 to 3 have no list of builds.
        made = repr([self.created_at.isoformat(), *(source.name for source in self.sources)])
        return self.builds or hashlib.sha256(made.encode()).hexdigest()[:8]

    @property
    def parts(self) -> list[Part]:
        """The Parquet files of all tables."""
        return [part for entry in self.entries for part in entry.parts]

    def parts_of(self, tables: Container[str]) -> list[Part]:
        return [part for entry in self.entries if entry.name in tables for part in entry.parts]

    @property
    def clock_trouble(self) -> str | None:
        """A warning, if the snapshot is dated in the future."""
        if not is_in_the_future(self.created_at):
            return None
        return (
            f"Snapshot {self.id} is from the future, so this clock is behind or an earlier build's was ahead. Until "
            f"{self.created_at:%Y-%m-%d %H:%M} UTC, snapshots and the `_history` tables get that date. "
            "Correct the clock, or restore the data folder from before that build."
        )

    def effects_of_failed(self, *kinds: str) -> list[str]:
        """A sentence for each input of these kinds that could not be read, which says how old its tables are."""
        return [failure.effect for failure in self.failures if failure.kind in kinds]

    @property
    def notes_on_unread_projects(self) -> list[str]:
        """One sentence that counts the projects which could not be read, if there are any."""
        count = len(self.effects_of_failed("project"))
        return [f"Projects that could not be read, and were not checked: {count:,}."] if count else []

    @property
    def is_outdated(self) -> bool:
        """Whether the Cratehouse that wrote the snapshot had another format, schema or SQL than the one running."""
        return self.format_version < FORMAT_VERSION or self.shipped != shipped_fingerprint()

    def save(self, snapshot: Path) -> None:
        self.save_encoded(msgspec.json.format(msgspec.json.encode(self)), snapshot)

    @staticmethod
    def save_encoded(content: bytes, snapshot: Path) -> None:
        for name in _COPIES:
            with writing(snapshot / name) as path:
                path.write_bytes(content)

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
