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
from cratehouse.warehouse.layout import changes_folder, new_part, part_path, parts, recent_files, table_folder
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
    """Identifies a file across its hard links, by inode, size and modification time, so that it is hashed once."""

    inode: int
    size: int
    modified_ns: int


class Staging:
    """The unpublished snapshot into which a build writes its tables as Parquet files.

    It also knows the published snapshot, and decides what has changed since and which of its files can be reused.
    """

    def __init__(
        self,
        snapshot: Path,
        published: Snapshot | None,
        share: Share = Path.hardlink_to,
        memory: int = _DEFAULT_MEMORY,
        sources: Sequence[str] | None = None,
        code: str | None = None,
    ) -> None:
        """Starts a new snapshot in the folder `snapshot`. `share` links a published file into it.

        `sources` names the places that the index is read from, and `code` is a hash of the running code. Results of the
        `published` snapshot are reused only if it was built from the same sources by the same code.
        """
        self.snapshot, self.published, self.share, self.memory = snapshot, published, share, memory
        # For files that only this build needs.
        self.work = snapshot.with_name("work")
        self.work.mkdir(parents=True)
        before = published.manifest if published else None
        self.published_entries = {entry.name: entry for entry in before.entries} if before else {}
        # The time of the new snapshot. It is always later than the last, even if the clock went back.
        self.stamp = datetime.now(UTC).replace(microsecond=0)
        if before:
            self.stamp = max(self.stamp, before.created_at + timedelta(seconds=1))
        self.last_read_at = before.created_at if before else None
        # The published snapshot, if it has the same list of sources. Only then is a difference from it an event.
        self.baseline = published if before and [source.name for source in before.sources] == sources else None
        # The baseline, if the same code made it. What it computed from an unchanged input is then up to date.
        self.reusable = self.baseline if before and before.code == code else None
        # The checksum of each part of `internal.records` that damage has taken from the published snapshot.
        self.lost_records: dict[int, str] = {}
        # The user's published tables whose rows `--reset` drops.
        self.reset_tables: set[str] = set()
        self.ranges: list[Range] = []
        self.fingerprints: dict[str, str] = {}
        self.failures: list[BuildFailure] = []
        self._hashed = _listed_checksums(published) if published else {}

    @property
    def boundaries(self) -> list[str]:
        """The first crate name of each alphabetical range into which the new snapshot's large tables are split."""
        return [crates.first for crates in self.ranges]

    @property
    def workers(self) -> int:
        """The number of threads to work with. It exceeds the cores, because a thread often waits for Python's lock."""
        return max(1, min(cores() + 1, self.memory // _MEMORY_PER_WORKER))

    def open_database(self) -> AbstractContextManager[Connection]:
        """Opens an in-memory DuckDB for the build, limited to half of `--memory`.

        DuckDB undercounts what it uses, and Polars and Arrow need room too.
        """
        threads, spill = min(cores(), self.workers), str(self.work / "spill")
        db = open_database(memory_limit=f"{self.memory // 2}B", threads=threads, temp_directory=spill)
        return interruptible(db)

    def stop_reusing(self) -> None:
        """Makes the rest of the build compute all rows again, and reuse no results of the published snapshot."""
        self.reusable = None

    def has_same_input(self, name: str) -> bool:
        """Whether an input, such as `models` or `dump 0`, is unchanged since the published snapshot was built.

        It is always False if that snapshot's results cannot be reused, as after a change of the code.
        """
        fingerprint = self.fingerprints.get(name)
        return bool(self.reusable and fingerprint and fingerprint == self.reusable.manifest.inputs.get(name))

    def has_changed(self, table: str) -> bool:
        """Whether the table's files in the new snapshot differ from those in the published one."""
        return _checksums(self.parts(table)) != _checksums(self._published_parts(table))

    def can_reuse(self, inputs: Iterable[str]) -> bool:
        """Whether what the published snapshot computed from these tables is still up to date."""
        return bool(self.reusable) and not any(map(self.has_changed, inputs))

    def changed_ranges(self, partitioned: Iterable[str]) -> list[int]:
        """Returns the numbers of the alphabetical ranges of crate names in which any of these tables has changed.

        The tables must have one Parquet file per range, and only those files are compared. If no earlier results can
        be reused, all ranges count.
        """
        if not self.reusable:
            return [crates.number for crates in self.ranges]
        tables = [(_checksums(self._published_parts(table)), _checksums(self.parts(table))) for table in partitioned]
        return [
            crates.number
            for crates in self.ranges
            if not crates.as_before or any(old[crates.previous_part or 0] != new[crates.number] for old, new in tables)
        ]

    def crates_with_changed_recent_rows(self, partitioned: Iterable[str]) -> pl.Series:
        """Returns the crates whose rows differ in the file of recent rows of any of these partitioned tables."""
        if not self.reusable:
            return pl.Series("crate", dtype=pl.String)
        rows = [pl.LazyFrame(schema={"crate": pl.String})]
        for table in partitioned:
            old = recent_files(self.reusable.path, table, len(self.reusable.manifest.boundaries))
            new = recent_files(self.snapshot, table, len(self.ranges))
            if list(map(_identity, old)) != list(map(_identity, new)):
                signed = pl.concat(
                    pl.scan_parquet(file, glob=False).select(
                        crate=pl.first(), row=pl.struct(pl.all()).hash(), sign=sign
                    )
                    for sign, files in ((-1, old), (1, new))
                    for file in files
                )
                rows.append(signed.group_by("crate", "row").sum().filter(pl.col("sign") != 0).select("crate"))
        return pl.concat(rows).unique().collect()["crate"]

    def changed_files(self, table: str) -> tuple[list[Path], list[Path]]:
        """The table's files that only the published snapshot has, and those that only the new one has, by checksum."""
        assert self.published
        old, new = self._published_parts(table), self.parts(table)
        shared = {*_checksums(old)} & {*_checksums(new)}
        return (
            [self.published.path / part.file for part in old if part.sha256 not in shared],
            [self.snapshot / part.file for part in new if part.sha256 not in shared],
        )

    def changed_releases(self) -> list[Path]:
        """Parquet files that list each `crate` and `version` whose index line has changed since the last build."""
        return sorted(changes_folder(self.work).glob("*.parquet"))

    def changed_crates(self) -> pl.Series:
        """The names of the crates that have a release whose index line has changed since the published snapshot."""
        return pl.concat(pl.read_parquet(file, columns=["crate"], glob=False) for file in self.changed_releases())[
            "crate"
        ].unique()

    def has_news(self) -> bool:
        """Whether the inputs, the failures or the tables written so far differ from those of the published snapshot.

        A model that failed in the last build counts as a difference until it has failed again, so every build tries it.
        """
        if self.reset_tables:
            return True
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
        """Lists the table's Parquet files in the new snapshot, with their checksums.

        A file that equals its counterpart in the published snapshot is replaced by a link to that, to save space.
        """
        files, folder = parts(self.snapshot, table), table_folder(Path(), table)
        identities = list(map(_identity, files))
        if new := [file for file, found in zip(files, identities, strict=True) if found not in self._hashed]:
            list(threaded(self._hash, new, cores()))
            identities = list(map(_identity, files))
        return [
            Part(f"{folder}/{file.name}", found.size, self._hashed[found], found.modified_ns)
            for file, found in zip(files, identities, strict=True)
        ]

    def with_parts(self, entries: Iterable[Entry]) -> list[Entry]:
        """Returns these manifest entries, with the list of its Parquet files added to each one that is a table."""
        return [replace(entry, parts=self.parts(entry.name) if entry.kind == "table" else []) for entry in entries]

    def place(self, files: Iterable[Path], table: str, first: int = 0) -> None:
        """Puts these files into the new snapshot as the table's Parquet files, numbered from `first`.

        A temporary file of this build is moved, and a file of the published snapshot is linked.
        """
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
        return table.scan_files(self.published_files(table.name)).collect()

    def keep(self, table: str, part: int | None = None) -> None:
        """Links the table's published Parquet files into the new snapshot, or only the file with the number `part`."""
        files = self.published_files(table)
        self.place(files if part is None else [files[part]], table, part or 0)

    def keep_other_ranges(self, table: str) -> None:
        """Completes a table that has one Parquet file per range of crate names, by linking published files.

        Each range for which this build has written no file gets its file from the published snapshot.
        """
        for crates in self.ranges:
            if not part_path(self.snapshot, table, crates.number).exists():
                assert self.published and crates.previous_part is not None
                self.place([part_path(self.published.path, table, crates.previous_part)], table, crates.number)

    def keep_last_good(
        self, failures: Sequence[BuildFailure], tables: Sequence[str], column: str | None = None, part: int = 0
    ) -> None:
        """Records these failures of models or inputs, and keeps their `tables` as they were last published.

        With a `column`, only the rows that have a failure's name in it are kept, as the Parquet file number `part`.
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
    """Returns the checksums that a snapshot's manifest lists, keyed by each file's inode and its listed size and time.

    A file that was modified since no longer matches its key, and so is hashed again.
    """
    known = {}
    for part in snapshot.manifest.parts:
        with suppress(FileNotFoundError):
            known[_Identity((snapshot.path / part.file).stat().st_ino, part.size, part.modified_ns)] = part.sha256
    return known


def _checksums(files: list[Part]) -> list[str]:
    return [part.sha256 for part in files]


def _identity(file: Path) -> _Identity:
    stat = file.stat()
    return _Identity(stat.st_ino, stat.st_size, stat.st_mtime_ns)
