"""Which releases an export holds, and their lines, one partition at a time."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, progress
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.index import KEY, RECORDS

ORDER = ["source", "path", "line", *KEY]
# Cargo allows no other crate name, and such a name cannot leave its folder or outgrow a file name.
_FITS_A_PATH = r"""regexp_full_match(crate, '[\pL\pM\pN_-]+') AND regexp_full_match(version, '[^/\\\pC]*')
    AND strlen(crate || version) <= 240"""
# As in Cargo's own --publish-time, a release without a time stays.
_IN_TIME = "coalesce(published_at <= $as_of::TIMESTAMP, true)"
_NEEDED = f"""
    WITH RECURSIVE edges AS MATERIALIZED (
        SELECT DISTINCT crate, dependency FROM dependencies
        ANTI JOIN (SELECT crate, version FROM versions WHERE NOT {_IN_TIME}) USING (crate, version)
        WHERE kind <> 'dev' AND registry IS NULL
    ),
    needed (crate) AS (SELECT unnest($crates) UNION SELECT dependency FROM needed JOIN edges USING (crate))
    FROM needed
"""


class Selection:
    def __init__(self, db: Connection, snapshot: Path, crates: list[str], as_of: datetime | None) -> None:
        self.snapshot = snapshot
        if as_of:
            _check_times(db)
        for crate in crates:
            _check_crate(db, crate, as_of)
        db.execute(
            f"""CREATE OR REPLACE TEMP TABLE exported AS
            SELECT crate, version, index_path, crate_file, crate_url, {_FITS_A_PATH} AS fits FROM versions
            WHERE {_IN_TIME} {f"AND crate IN ({_NEEDED})" if crates else ""}""",
            {"as_of": as_of} | ({"crates": crates} if crates else {}),
        )
        [(self.release_count, unfit, example)] = db.execute(
            "SELECT count() FILTER (fits), count() FILTER (NOT fits), min(crate || ' ' || version) FILTER (NOT fits) "
            "FROM exported"
        ).fetchall()
        if unfit:
            log.warning(f"Releases whose name cannot stand in a path are left out: {unfit:,}, such as {example!r}.")
        if not self.release_count:
            raise CratehouseError("There is no release to export. Check --as-of and --crate.")
        self.db = db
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
