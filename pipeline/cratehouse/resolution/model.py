"""The values that a `Resolver` takes and returns.

It also uses `Package` and `Lockfile`, which `parsing/lockfile.py` defines.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration
from cratehouse.parsing.rust_version import RustVersion
from cratehouse.warehouse import stored_files
from cratehouse.warehouse.layout import part_path, recent_files
from cratehouse.warehouse.manifest import Manifest, Part
from cratehouse.warehouse.table_files import read_table

Features = frozenset[str]
# A workspace member is locked with all of its features.
EVERY_FEATURE = frozenset(["*"])


@dataclass(frozen=True)
class Request:
    """Asks for the lockfile of a new package that depends on one release alone."""

    crate: str
    # None means the default version.
    version: str | None = None
    features: Sequence[str] = ()
    default_features: bool = True
    # Later releases are hidden. The time is in UTC.
    as_of: datetime | None = None
    # Releases that need a newer Rust are tried last.
    rust_version: str | None = None


class Update(NamedTuple):
    """A package to update, as in `cargo update -p crate@version`, with or without `--precise`."""

    package: Package
    precise: str | None = None


@dataclass(frozen=True)
class Failure:
    """The answer that there is no lockfile, for Cargo as for us. `code` is a value of `resolutions.reason_code`."""

    code: str
    reason: str
    # In a conflict: the two requirements that collide, or the one that collides with a member.
    requirements: tuple[Declaration, ...] = ()

    def __str__(self) -> str:
        return self.reason


class SearchLimit(CratehouseError):
    """Raised when our search gives up after too many steps. Cargo may still find a lockfile."""


class Release(NamedTuple):
    """A release of a crate that the solver has loaded."""

    # The solver's number for the release. Within a crate the numbers ascend with the version.
    number: int
    # Spelled as in the warehouse.
    crate: str
    version: str
    # `semver_key(version)`.
    key: str
    # The number of the lowest release in the same compatible range.
    compatible_range: int
    is_prerelease: bool
    rust_version: RustVersion | None


class Published(NamedTuple):
    """What the index says of a release: whether it is yanked, and its checksum."""

    yanked: bool
    checksum: str | None


@dataclass(frozen=True)
class Partitions:
    """The Parquet files of a snapshot, each of which holds one alphabetical range of crates.

    Reading only the files that hold some crates is quicker than reading the view over all of them.
    """

    snapshot: Path
    # The first crate of each partition.
    boundaries: Sequence[str]
    # Returns the dependencies and features of some releases if the running build has just parsed them, or else None.
    # A build passes this function in, because it needs Polars, which a query should not wait for.
    handed_over: Callable[[list[int], Any], Sequence[tuple[Any, ...]] | None] = lambda parts, releases: None
    # For a warehouse in a store, the files of each table. Only those that hold the wanted crates are fetched.
    stored: Mapping[str, Sequence[Part]] | None = None

    @classmethod
    def of(cls, db: Connection) -> "Partitions | None":
        """Finds the Parquet files of the snapshot that `db` has open. An exported file has none, and gives None."""
        with suppress(duckdb.CatalogException, CratehouseError):
            snapshot = Path(scalar(db, "SELECT internal.snapshot_folder()"))
            manifest = Manifest.load(snapshot)
            stored = (
                {entry.name: entry.parts for entry in manifest.entries} if stored_files.is_from_a_store(db) else None
            )
            return cls(snapshot, manifest.boundaries, stored=stored)
        return None

    def holding(self, crates: Sequence[str]) -> list[int]:
        """Returns the numbers of the Parquet files that hold these crates. Each file has one range of crate names."""
        return sorted({max(0, bisect_right(self.boundaries, crate) - 1) for crate in crates})

    def files(self, db: Connection, table: str, crates: Sequence[str]) -> str:
        """Returns SQL that reads those files of `table` which may hold these crates."""
        numbers, count = self.holding(crates), len(self.boundaries)
        if self.stored:
            stored_files.fetch(db, [*(self.stored[table][number] for number in numbers), *self.stored[table][count:]])
        files = [part_path(self.snapshot, table, number) for number in numbers]
        return read_table(db, files + recent_files(self.snapshot, table, count))
