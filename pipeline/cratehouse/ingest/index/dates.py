"""The publication times that the dump supplies where the index has none."""

from pathlib import Path

import polars as pl

from cratehouse.warehouse.schema.dump import VERSION_METADATA
from cratehouse.warehouse.schema.index import KEY, VERSIONS


def dump_dates(snapshot: Path) -> pl.LazyFrame:
    return VERSION_METADATA.scan(snapshot).select(*KEY, dumped_at="published_at")


def redated_crates(previous: Path, snapshot: Path) -> pl.Series:
    """The crates of `previous` with a release whose `published_at` the new dump may change."""
    before, after = pl.col("dumped_at"), pl.col("dumped_at_now")
    # A time that differs from the old dump's came from the index, and stays.
    from_dump = pl.col("published_at").eq_missing(before)
    return (
        VERSIONS.scan(previous)
        .join(dump_dates(previous), on=KEY, how="left")
        .filter(from_dump)
        .join(dump_dates(snapshot), on=KEY, how="left", suffix="_now")
        .filter(before.ne_missing(after))
        .select(pl.col("crate").unique())
        .collect(engine="streaming")["crate"]
    )
