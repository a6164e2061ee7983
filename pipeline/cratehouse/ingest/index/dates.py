"""The publication times that the dump supplies where the index has none."""

from pathlib import Path

import polars as pl

from cratehouse.warehouse.schema.dump import VERSION_METADATA
from cratehouse.warehouse.schema.index import KEY, VERSIONS


def dump_dates(snapshot: Path) -> pl.LazyFrame:
    return VERSION_METADATA.scan(snapshot).select(*KEY, dumped_at="published_at")


def redated_crates(previous: Path, snapshot: Path) -> pl.DataFrame:
    """Finds each `crate` of the `previous` snapshot with a release whose `published_at` the new dump may change.

    The crates.io database dump supplies that time where the index has none. The result's column `had_time` is false if
    none of those releases had a time before, so that their times only need to be filled in.
    """
    before, after = pl.col("dumped_at"), pl.col("dumped_at_now")
    # A time that differs from the old dump's came from the index, and stays.
    from_dump = pl.col("published_at").eq_missing(before)
    return (
        VERSIONS.scan(previous)
        .join(dump_dates(previous), on=KEY, how="left")
        .filter(from_dump)
        .join(dump_dates(snapshot), on=KEY, how="left", suffix="_now")
        .filter(before.ne_missing(after))
        .group_by("crate")
        .agg(had_time=before.is_not_null().any())
        .collect(engine="streaming")
    )


def with_dump_dates(versions: pl.DataFrame, dates: pl.DataFrame) -> pl.DataFrame:
    dated = versions.join(dates, on=KEY, how="left", maintain_order="left")
    return dated.with_columns(pl.col("published_at").fill_null(pl.col("dumped_at"))).drop("dumped_at")
