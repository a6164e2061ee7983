"""Which releases an export holds, and their lines, one partition at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, progress
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.registries import Registries
from cratehouse.warehouse.schema.index import KEY, RECORDS

ORDER = ["source", "path", "line", *KEY]
# Cargo allows no other crate name, and such a name cannot leave its folder or outgrow a file name.
_FITS_A_PATH = r"""regexp_full_match(plain_name, '[\pL\pM\pN_-]+') AND regexp_full_match(version, '[^/\\\pC]*')
    AND strlen(plain_name || version) <= 240"""
# As in Cargo's own --publish-time, a release without a time stays.
_IN_TIME = "coalesce(published_at <= $as_of::TIMESTAMP, true)"


@dataclass(frozen=True)
class Wanted:
    # Each with its version, if one was named.
    crates: list[tuple[str, str | None]]
    as_of: datetime | None = None
    registry: str | None = None
    locked: bool = False
    lockfiles: list[Path] = field(default_factory=list)


class Selection:
    """The releases of one registry, in the temporary table `exported`."""

    def __init__(self, db: Connection, snapshot: Path, wanted: Wanted) -> None:
        self.db, self.snapshot, self.locked = db, snapshot, wanted.locked
        registries = Registries(db)
        wanted = _within_registry(db, registries, wanted)
        condition, parameters = _in_lockfiles(db, wanted) if wanted.locked else _reachable(db, wanted)
        db.execute(
            f"""CREATE OR REPLACE TEMP TABLE exported AS
            SELECT
                crate, version, index_path, crate_file, crate_url, checksum, registry AS held_in,
                if(starts_with(crate, held_in || '/'), crate[length(held_in) + 2:], crate) AS plain_name,
                {_FITS_A_PATH} AS fits
            FROM versions
            WHERE {condition}""",
            parameters,
        )
        _keep_one_registry(db, wanted)
        [(self.release_count, unfit, example)] = db.execute(
            "SELECT count() FILTER (fits), count() FILTER (NOT fits), min(crate || ' ' || version) FILTER (NOT fits) "
            "FROM exported"
        ).fetchall()
        if unfit:
            log.warning(f"Releases whose name cannot stand in a path are left out: {unfit:,}, such as {example!r}.")
        if not self.release_count:
            raise CratehouseError("There is no release to export. Check the options that choose releases.")
        self.crates = pl.DataFrame(
            db.sql("SELECT DISTINCT crate, index_path FROM exported WHERE fits").to_arrow_table()
        )

    def batches(self) -> Iterator[pl.DataFrame]:
        """All of a crate's releases are in one batch, in the order in which they were read."""
        files = parts(self.snapshot, RECORDS.name)
        with progress("partitions", len(files)) as advance:
            for file in files:
                records = pl.scan_parquet(file, glob=False)
                span = records.select(first=pl.min("crate"), last=pl.max("crate")).collect().row(0)
                query = "FROM exported WHERE fits AND crate BETWEEN ? AND ?"
                wanted = pl.DataFrame(self.db.sql(query, params=span).to_arrow_table())
                if len(wanted):
                    yield records.filter("winner").join(wanted.lazy(), on=KEY).sort(ORDER).collect()
                advance(1)


def _within_registry(db: Connection, registries: Registries, wanted: Wanted) -> Wanted:
    """Gives the chosen registry its name. A crate that has a namesake then means that registry's."""
    if not wanted.registry:
        return wanted
    if not (registry := registries.find(wanted.registry)):
        raise CratehouseError(f"--registry names none of the warehouse's registries: {', '.join(registries.urls)}.")
    spelled = "SELECT coalesce(min(crate), $name) FROM crates WHERE crate = $registry || '/' || $name"
    crates = [(scalar(db, spelled, {"name": name, "registry": registry}), version) for name, version in wanted.crates]
    return replace(wanted, registry=registry, crates=crates)


def _keep_one_registry(db: Connection, wanted: Wanted) -> None:
    query = (
        "SELECT held_in, bool_or(list_contains(?::VARCHAR[], crate)) FROM exported GROUP BY held_in ORDER BY held_in"
    )
    holds_named = dict(db.execute(query, [[name for name, _ in wanted.crates]]).fetchall())
    choices = (
        [wanted.registry] if wanted.registry else [each for each in holds_named if holds_named[each]] or holds_named
    )
    if len(choices) > 1:
        raise CratehouseError(f"An export holds one registry. Choose it with --registry: {', '.join(choices)}.")
    if others := [each for each in holds_named if each not in choices]:
        db.execute("DELETE FROM exported WHERE list_contains(?, held_in)", [others])
        if not wanted.registry:
            log.warning(f"Releases of {', '.join(others)} are needed too. Export them apart, with --registry.")


def _reachable(db: Connection, wanted: Wanted) -> tuple[str, dict[str, object]]:
    """A condition on `versions`, and its parameters."""
    crates = [name for name, _ in wanted.crates]
    if wanted.as_of:
        _check_times(db)
    for crate in crates:
        _check_crate(db, crate, wanted.as_of)
    if not crates:
        return _IN_TIME, {"as_of": wanted.as_of}
    needed = f"""
        WITH RECURSIVE edges AS MATERIALIZED (
            SELECT DISTINCT crate, dependency FROM dependencies
            ANTI JOIN (SELECT crate, version FROM versions WHERE NOT {_IN_TIME}) USING (crate, version)
            WHERE kind <> 'dev' AND dependency_registry IS NOT NULL
        ),
        needed (crate) AS (SELECT unnest($crates) UNION SELECT dependency FROM needed JOIN edges USING (crate))
        FROM needed
    """
    return f"{_IN_TIME} AND crate IN ({needed})", {"as_of": wanted.as_of, "crates": crates}


def _in_lockfiles(db: Connection, wanted: Wanted) -> tuple[str, dict[str, object]]:
    from cratehouse.exporting.locked import locked_releases
    from cratehouse.resolution import Resolver

    releases = locked_releases(Resolver(db), wanted.crates, wanted.lockfiles, wanted.as_of)
    return "(crate, version) IN (SELECT unnest($crates::VARCHAR[]), unnest($versions::VARCHAR[]))", {
        "crates": [crate for crate, _ in releases],
        "versions": [version for _, version in releases],
    }


def _check_times(db: Connection) -> None:
    [(total, timed)] = db.execute("SELECT count(), count(published_at) FROM versions").fetchall()
    if not timed:
        raise CratehouseError(
            "--as-of needs publish times, and this index has none. Build from a newer one, or with --dump."
        )
    if timed < total:
        log.warning(f"Releases without a publish time are kept whatever --as-of says: {total - timed:,}.")


def _check_crate(db: Connection, crate: str, as_of: datetime | None) -> None:
    query = f"SELECT bool_or({_IN_TIME}) FROM versions WHERE crate = $crate"
    in_time = scalar(db, query, {"crate": crate, "as_of": as_of})
    if in_time is None:
        raise CratehouseError(f"The warehouse has no crate `{crate}`. Spell it as the index does.")
    if not in_time:
        raise CratehouseError(f"`{crate}` had no release by {as_of}. Choose a later --as-of.")
