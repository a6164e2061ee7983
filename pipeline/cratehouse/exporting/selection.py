"""Chooses the releases that an export holds, and reads their original index lines."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse.common import shipped
from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, progress
from cratehouse.warehouse import stored_files
from cratehouse.warehouse.layout import part_path, recent_files
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.ranges import ranges_of
from cratehouse.warehouse.registries import Registries
from cratehouse.warehouse.schema.index import KEY, RECORDS

ORDER = ["source", "path", "line", *KEY]


@dataclass(frozen=True)
class Wanted:
    """The options of `export index` or `export sidecars` that choose releases."""

    # Pairs of a crate's name and its version, which is None unless one was named.
    crates: list[tuple[str, str | None]]
    as_of: datetime | None = None
    registry: str | None = None
    locked: bool = False
    lockfiles: list[Path] = field(default_factory=list)


class Selection:
    """The releases to export, all of one registry. They are held in the temporary table `exported`."""

    def __init__(self, db: Connection, snapshot: Path, wanted: Wanted) -> None:
        self.db, self.snapshot, self.locked = db, snapshot, wanted.locked
        registries = Registries(db)
        wanted = _within_registry(db, registries, wanted)
        crates, versions = _in_lockfiles(db, wanted) if wanted.locked else (_reachable(db, wanted), None)
        as_of = None if wanted.locked else wanted.as_of
        db.execute(shipped.query("export/exported"), {"as_of": as_of, "crates": crates, "versions": versions})
        _keep_one_registry(db, wanted)
        [(self.release_count, unfit, example)] = db.execute(shipped.query("export/counts")).fetchall()
        if unfit:
            log.warning(f"Releases whose name cannot stand in a path are left out: {unfit:,}, such as {example!r}.")
        if not self.release_count:
            raise CratehouseError("There is no release to export. Check the options that choose releases.")
        self.crates = db.sql("SELECT DISTINCT crate, index_path FROM exported WHERE fits").pl()

    def batches(self) -> Iterator[pl.DataFrame]:
        """Yields the releases with their index lines, in the order of their source. No crate spans two batches."""
        manifest = Manifest.load(self.snapshot)
        stored_files.fetch(self.db, manifest.parts_of([RECORDS.name]))
        ranges = ranges_of(manifest.boundaries, [])
        recent = recent_files(self.snapshot, RECORDS.name, len(ranges))
        with progress("partitions", len(ranges)) as advance:
            for own in ranges:
                if len(wanted := self.db.sql(f"FROM exported WHERE fits AND {own.condition('crate')}").pl()):
                    records = RECORDS.scan_files([part_path(self.snapshot, RECORDS.name, own.number), *recent])
                    yield records.filter("winner").join(wanted.lazy(), on=KEY).sort(ORDER).collect()
                advance(1)


def _within_registry(db: Connection, registries: Registries, wanted: Wanted) -> Wanted:
    """Returns `wanted` with `--registry` as the warehouse names it, and its crates as `REGISTRY/NAME` if need be."""
    if not wanted.registry:
        return wanted
    if not (registry := registries.find(wanted.registry)):
        raise CratehouseError(f"--registry names none of the warehouse's registries: {', '.join(registries.urls)}.")
    spelled = "SELECT coalesce(min(crate), $name) FROM crates WHERE crate = $registry || '/' || $name"
    crates = [(scalar(db, spelled, {"name": name, "registry": registry}), version) for name, version in wanted.crates]
    return replace(wanted, registry=registry, crates=crates)


def _keep_one_registry(db: Connection, wanted: Wanted) -> None:
    """Deletes all but one registry's releases from `exported`. It is an error if the choice is not clear."""
    crates = [name for name, _ in wanted.crates]
    holds_named = dict(db.execute(shipped.query("export/registries"), {"crates": crates}).fetchall())
    choices = (
        [wanted.registry]
        if wanted.registry
        else [registry for registry in holds_named if holds_named[registry]] or holds_named
    )
    if len(choices) > 1:
        raise CratehouseError(f"An export holds one registry. Choose it with --registry: {', '.join(choices)}.")
    if others := [registry for registry in holds_named if registry not in choices]:
        db.execute("DELETE FROM exported WHERE list_contains(?, held_in)", [others])
        if not wanted.registry:
            log.warning(f"Releases of {', '.join(others)} are needed too. Export them apart, with --registry.")


def _reachable(db: Connection, wanted: Wanted) -> list[str] | None:
    """Lists the crates that the user named for export, and all that they may depend on, directly or not.

    Returns None if no crate was named.
    """
    crates = [name for name, _ in wanted.crates]
    if wanted.as_of:
        _check_times(db)
    for crate in crates:
        _check_crate(db, crate, wanted.as_of)
    return (
        scalar(db, shipped.query("export/needed_crates"), {"as_of": wanted.as_of, "crates": crates}) if crates else None
    )


def _in_lockfiles(db: Connection, wanted: Wanted) -> tuple[list[str], list[str]]:
    """Returns the releases that `--locked` asks for, as a list of crates and a matching list of versions."""
    from cratehouse.exporting.locked import locked_releases
    from cratehouse.resolution import Resolver

    releases = locked_releases(Resolver(db), wanted.crates, wanted.lockfiles, wanted.as_of)
    return [crate for crate, _ in releases], [version for _, version in releases]


def _check_times(db: Connection) -> None:
    [(total, timed)] = db.execute("SELECT count(), count(published_at) FROM versions").fetchall()
    if not timed:
        raise CratehouseError(
            "--as-of needs publish times, and this index has none. Build from a newer one, or with --dump."
        )
    if timed < total:
        log.warning(f"Releases without a publish time are kept whatever --as-of says: {total - timed:,}.")


def _check_crate(db: Connection, crate: str, as_of: datetime | None) -> None:
    query = "SELECT bool_or(coalesce(published_at <= $as_of::TIMESTAMP, true)) FROM versions WHERE crate = $crate"
    in_time = scalar(db, query, {"crate": crate, "as_of": as_of})
    if in_time is None:
        raise CratehouseError(f"The warehouse has no crate `{crate}`. Spell it as the index does.")
    if not in_time:
        raise CratehouseError(f"`{crate}` had no release by {as_of}. Choose a later --as-of.")
