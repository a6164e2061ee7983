"""Divides the crates into ranges of about equal size, and finds the ranges that a refresh touches."""

import polars as pl

from cratehouse.ingest.index.partitions import Inputs, Partition
from cratehouse.ingest.index.runs import slices_by_part
from cratehouse.warehouse.ranges import range_numbers, ranges_of
from cratehouse.warehouse.staging import Staging

# Bytes of index lines. This gives about 100,000 dependencies.
PARTITION_SIZE = 16 << 20


def plan(
    inputs: Inputs, contents: pl.DataFrame, before: pl.DataFrame, dated: pl.DataFrame, staging: Staging
) -> list[Partition]:
    """Makes a `Partition` for each range of crates, which says what has to be done there.

    `contents` lists the runs just read. `before` is `Naming.before`, and `dated` comes from `dates.redated_crates`.
    """
    old = before.select("crate", pl.col("size") * ~pl.col("is_stale"), touched="is_stale")
    crates = pl.concat([contents.select("crate", "size", touched=True), old])
    crates = crates.group_by("crate").agg(pl.sum("size"), pl.col("touched").any()).sort("crate")
    previous = staging.baseline.manifest.boundaries if staging.baseline else []
    boundaries = _boundaries(crates, previous)

    slices = slices_by_part(contents.with_columns(part=range_numbers(boundaries, contents["crate"])))
    touched, redated, newly_dated = (
        set(range_numbers(boundaries, rows["crate"]).unique())
        for rows in (crates.filter("touched"), dated.filter("had_time"), dated.filter(had_time=False))
    )
    return [
        Partition(
            inputs,
            own,
            slices.get(own.number, []),
            needs_all_rows=not (staging.reusable and own.as_before) or own.number in redated,
            is_touched=own.number in touched,
            is_newly_dated=own.number in newly_dated,
            lost_checksum=staging.lost_records.get(own.previous_part or 0),
        )
        for own in ranges_of(boundaries, previous)
    ]


def _boundaries(crates: pl.DataFrame, previous: list[str]) -> list[str]:
    """The first name of each range. The `previous` ones stay, so that parts can be reused, and large ranges are cut."""
    size = pl.col("size")
    limit = 2 * PARTITION_SIZE if previous else 0
    kept = previous or [""]
    cuts = (
        crates.with_columns(range=range_numbers(kept, crates["crate"]))
        .filter(size.sum().over("range") > limit)
        .with_columns(piece=(size.cum_sum() - size).over("range") // PARTITION_SIZE)
        .filter(pl.col("piece") > 0)
        .group_by("range", "piece")
        .agg(pl.min("crate"))
    )
    return sorted({*kept, *cuts["crate"]})
