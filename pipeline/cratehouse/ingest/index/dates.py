"""The publication times that the dump supplies where the index has none."""

from pathlib import Path

import polars as pl

from cratehouse.warehouse.schema.dump import VERSION_METADATA
from cratehouse.warehouse.schema.index import KEY, VERSIONS
from cratehouse.warehouse.schema.table import Table


def dump_dates(snapshot: Path) -> pl.LazyFrame:
    return _dates(snapshot, VERSION_METADATA).rename({"published_at": "dumped_at"})


def redated_crates(previous: Path, snapshot: Path) -> pl.Series:
    """The crates of `previous` with a release whose `published_at` the new dump may change."""
    before, after = pl.col("dumped_at"), pl.col("dumped_at_now")
    # A time that differs from the old dump's came from the index, and stays.
    from_dump = pl.col("published_at").eq_missing(before)
    return (
        _dates(previous, VERSIONS)
        .join(dump_dates(previous), on=KEY, how="left")
        .filter(from_dump)
        .join(dump_dates(snapshot), on=KEY, how="left", suffix="_now")
        .filter(before.ne_missing(after))
        .select(pl.col("crate").unique())
        .collect(engine="streaming")["crate"]
    )


def _dates(snapshot: Path, table: Table) -> pl.LazyFrame:
    return table.scan(snapshot).select(*KEY, "published_at")
