"""The snapshot that a build is writing. No reader sees it before it is published.

Three decisions are made here and nowhere else: whether earlier work may be used, which files have changed, and which
rows stay when their input or model fails.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from cratehouse.common import credentials
from cratehouse.common.database import Connection, interruptible, open_database
from cratehouse.common.errors import WriteError
from cratehouse.common.parallel import cores, threaded
from cratehouse.warehouse import integrity
from cratehouse.warehouse.layout import changes_folder, new_part, part_path, parts
from cratehouse.warehouse.manifest import BuildFailure, Entry, Part, Snapshot
from cratehouse.warehouse.ranges import Range
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.index import UNITS
from cratehouse.warehouse.schema.table import Table

# Makes the first path lead to the file at the second. A hard link cannot leave its file system, and a symbolic one can.
Share = Callable[[Path, Path], None]
# The default budget of a build. The whole registry does not fit a third of it.
_DEFAULT_MEMORY = 3 * 10**9
# A thread that normalizes a partition or resolves a batch needs about this much.
_MEMORY_PER_WORKER = 700 * 10**6


class _Identity(NamedTuple):
    """Tells a file from all others under any of its names, so that no file is hashed twice."""

    inode: int
    size: int
    modified_ns: int


class Staging:
    """A folder into which tasks write the parts of tables, together with the published snapshot that it follows."""

    def __init__(
        self,
        snapshot: Path,
        published: Snapshot | None,
        share: Share = Path.hardlink_to,
        memory: int = _DEFAULT_MEMORY,
        sources: Sequence[str] | None = None,
        code: str | None = None,
    ) -> None:
        """`sources` are the names of the index's sources, and `code` is the fingerprint of the code that runs."""
        self.snapshot, self.published, self.share, self.memory = snapshot, published, share, memory
        # For files that only this build needs.
        self.work = snapshot.with_name("work")
        self.work.mkdir(parents=True)
        before = published.manifest if published else None
        self.published_entries = {entry.name: entry for entry in before.entries} if before else {}
        # The time of the new snapshot. It is later than the last one's, also within a second or if the clock went back.
        self.stamp = datetime.now(UTC).replace(microsecond=0)
        if before:
            self.stamp = max(self.stamp, before.created_at + timedelta(seconds=1))
        self.last_read_at = before.created_at if before else None
        # The published snapshot, if it has the same list of sources. Only then is a difference from it an event.
        self.baseline = published if before and [source.name for source in before.sources] == sources else None
        # The baseline, if the same code made it. What it computed from an unchanged input then still holds.
        self.reusable = self.baseline if before and before.code == code else None
        # The checksum of each part of `internal.records` that damage has taken from the published snapshot.
        self.lost_records: dict[int, str] = {}
        self.ranges: list[Range] = []
        self.fingerprints: dict[str, str] = {}
        self.failures: list[BuildFailure] = []
        self._hashed = _listed_checksums(published) if published else {}

    @property
    def workers(self) -> int:
        """The number of threads to work with. It exceeds the cores, because a thread often waits for Python's lock."""
        return max(1, min(cores() + 1, self.memory // _MEMORY_PER_WORKER))

    def open_database(self) -> AbstractContextManager[Connection]:
        """Opens a DuckDB in memory. It gets half the budget, as it undercounts and Polars and Arrow need room too."""
        threads, spill = min(cores(), self.workers), str(self.work / "spill")
        db = open_database(memory_limit=f"{self.memory // 2}B", threads=threads, temp_directory=spill)
        return interruptible(db)

    def stop_reusing(self) -> None:
        """Has every later task compute all of its rows again."""
        self.reusable = None

    def has_same_input(self, name: str) -> bool:
        """Whether the input with this key in `fingerprints` is the one that the reusable snapshot was built from."""
        fingerprint = self.fingerprints.get(name)
        return bool(self.reusable and fingerprint and fingerprint == self.reusable.manifest.inputs.get(name))

    def has_changed(self, table: str) -> bool:
        """Whether the table's staged files differ from its published ones."""
        return _checksums(self.parts(table)) != _checksums(self._published_parts(table))

    def can_reuse(self, inputs: Iterable[str]) -> bool:
        """Whether what the published snapshot computed from these tables still holds."""
        return bool(self.reusable) and not any(map(self.has_changed, inputs))

    def changed_ranges(self, partitioned: Iterable[str]) -> list[int]:
        """The numbers of the ranges of crates in which any of these partitioned tables has changed."""
        if not self.reusable:
            return [crates.number for crates in self.ranges]
        tables = [(_checksums(self._published_parts(table)), _checksums(self.parts(table))) for table in partitioned]
        return [
            crates.number
            for crates in self.ranges
            if not crates.as_before or any(old[crates.previous_part or 0] != new[crates.number] for old, new in tables)
        ]

    def changed_files(self, table: str) -> tuple[list[Path], list[Path]]:
        """The table's files that only the published snapshot has, and those that only the staged one has."""
        assert self.published
        old, new = self._published_parts(table), self.parts(table)
        shared = {*_checksums(old)} & {*_checksums(new)}
        return (
            [self.published.path / part.file for part in old if part.sha256 not in shared],
            [self.snapshot / part.file for part in new if part.sha256 not in shared],
        )

    def changed_releases(self) -> list[Path]:
        """Parquet files that list each `crate` and `version` whose line differs from that in the baseline."""
        return sorted(changes_folder(self.work).glob("*.parquet"))

    def changed_crates(self) -> pl.Series:
        """The names of the crates in `changed_releases`."""
        return pl.concat(pl.read_parquet(file, columns=["crate"], glob=False) for file in self.changed_releases())[
            "crate"
        ].unique()

    def has_news(self) -> bool:
        """Whether anything that is staged so far calls for a new snapshot.

        A model that failed in the last build counts until it has failed again, so that every build tries it.
        """
        if not (self.reusable and self.has_same_input("models") and self.has_same_input("projects 0")):
            return True
        # A project's failure shows in the table `projects`, and its cause is in the projects' fingerprint.
        now, before = (
            {failure.label for failure in failures if failure.kind not in ("project", "projects")}
            for failures in (self.failures, self.reusable.manifest.failures)
        )
        # No query reads the fingerprints of the index's files. A user's table may differ each time that it is built.
        ours = (name for name, entry in self.published_entries.items() if not entry.is_users and name != UNITS.name)
        return now != before or any(self.has_changed(table) for table in ours if parts(self.snapshot, table))

    def parts(self, table: str) -> list[Part]:
        """Lists the table's staged files with their checksums. One that equals its published file becomes a link."""
        files = parts(self.snapshot, table)
        list(threaded(self._hash, [file for file in files if _identity(file) not in self._hashed], cores()))
        return [
            Part(str(file.relative_to(self.snapshot)), found.size, self._hashed[found], found.modified_ns)
            for file, found in zip(files, map(_identity, files), strict=True)
        ]

    def with_parts(self, entries: Iterable[Entry]) -> list[Entry]:
        """Adds the list of its files to the entry of each table."""
        return [replace(entry, parts=self.parts(entry.name) if entry.kind == "table" else []) for entry in entries]

    def place(self, files: Iterable[Path], table: str, first: int = 0) -> None:
        """Makes these files of `work` or of the published snapshot the table's parts, from the number `first` on."""
        for number, file in enumerate(files, first):
            part = new_part(self.snapshot, table, number)
            if file.is_relative_to(self.work):
                file.rename(part)
            else:
                self.share(part, file)

    def published_files(self, table: str) -> list[Path]:
        """The table's files in the published snapshot. There are none before the first build, or after damage."""
        return parts(self.published.path, table) if self.published else []

    def published_rows(self, table: Table) -> pl.DataFrame:
        """The table's rows in the published snapshot. There are none before the first build, or after damage."""
        files = self.published_files(table.name)
        return pl.read_parquet(files, glob=False) if files else table.empty()

    def keep(self, table: str, part: int | None = None) -> None:
        """Stages the table as it is published, or only one part of it."""
        files = self.published_files(table)
        self.place(files if part is None else [files[part]], table, part or 0)

    def keep_other_ranges(self, table: str) -> None:
        """Stages the published part of a partitioned table for each range of crates that has no staged part yet."""
        for crates in self.ranges:
            if not part_path(self.snapshot, table, crates.number).exists():
                assert self.published and crates.previous_part is not None
                self.place([part_path(self.published.path, table, crates.previous_part)], table, crates.number)

    def keep_last_good(
        self, failures: Sequence[BuildFailure], tables: Sequence[str], column: str | None = None, part: int = 0
    ) -> None:
        """Stages the published rows of the `tables` that these failures left without new ones, and records why.

        With a `column`, only the rows that have a failure's name there are kept, and they become the given `part`.
        """
        names = [failure.name for failure in failures]
        with_rows = set(names if tables and not column else ())
        for table in tables:
            if column:
                rows = self.published_rows(TABLES[table]).filter(pl.col(column).is_in(names))
                TABLES[table].write(rows, self.snapshot, part)
                with_rows.update(rows[column].unique())
            else:
                self.keep(table)
        earlier = {failure.label: failure for failure in self.published.manifest.failures} if self.published else {}
        for failure in failures:
            good_at = earlier.get(failure.label, failure).good_at or self.last_read_at
            error = credentials.redact(failure.error)
            self.failures.append(replace(failure, error=error, good_at=good_at if failure.name in with_rows else None))

    def _published_parts(self, table: str) -> list[Part]:
        return self.published_entries[table].parts if table in self.published_entries else []

    def _hash(self, file: Path) -> None:
        if not integrity.is_whole(file):
            raise WriteError(f"Cannot write {file}: only a part of it reached the disk. Check the free space.")
        checksum, name = integrity.checksum(file), file.relative_to(self.snapshot)
        earlier = self.published and self.published.path / name
        if earlier and earlier.exists() and self._hashed.get(_identity(earlier)) == checksum:
            file.unlink()
            self.share(file, earlier)
        self._hashed[_identity(file)] = checksum


def _listed_checksums(snapshot: Snapshot) -> dict[_Identity, str]:
    """The checksums in the manifest. Each holds only while its file has the listed size and time of modification."""
    known = {}
    for part in (part for entry in snapshot.manifest.entries for part in entry.parts):
        with suppress(FileNotFoundError):
            known[_Identity((snapshot.path / part.file).stat().st_ino, part.size, part.modified_ns)] = part.sha256
    return known


def _checksums(files: list[Part]) -> list[str]:
    return [part.sha256 for part in files]


def _identity(file: Path) -> _Identity:
    stat = file.stat()
    return _Identity(stat.st_ino, stat.st_size, stat.st_mtime_ns)
