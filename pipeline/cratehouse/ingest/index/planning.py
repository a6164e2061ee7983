"""Divides the crate names into alphabetical ranges of about equal size, and finds those that a build must rewrite."""

import polars as pl

from cratehouse.common.frames import query_frames
from cratehouse.ingest.index.partitions import Inputs, Partition
from cratehouse.warehouse.ranges import range_numbers, ranges_of
from cratehouse.warehouse.staging import Staging

# Bytes of index lines. This gives about 100,000 dependencies.
PARTITION_SIZE = 16 << 20


def plan(
    inputs: Inputs,
    contents: pl.DataFrame,
    before: pl.DataFrame,
    dated: pl.DataFrame,
    past: pl.DataFrame | None,
    staging: Staging,
) -> list[Partition]:
    """Divides the crate names into alphabetical ranges, and returns for each a `Partition` that says what to do there.

    `contents` says where each crate's newly read index lines lie on the disk. `before` has the crates of the last
    build, with their sizes and whether their files changed. `dated` has the crates whose publication times a new
    crates.io dump may change. `past` is like `contents`, for the earlier lines that `--since` had read.
    """
    previous = staging.baseline.manifest.boundaries if staging.baseline else []
    sizes = pl.concat(rows.select("crate", "size") for rows in (contents, before.filter(is_stale=False)))
    boundaries = _boundaries(sizes, previous)

    def slices_of(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select("run", "start", "records", part=range_numbers(boundaries, rows["crate"]))

    slices, past_slices = slices_of(contents), None if past is None else slices_of(past)
    stale, redated, newly_dated = (
        set(range_numbers(boundaries, rows["crate"]).unique())
        for rows in (before.filter("is_stale"), dated.filter("had_time"), dated.filter(had_time=False))
    )
    return [
        Partition(
            inputs,
            own,
            slices.filter(part=own.number),
            needs_all_rows=not (staging.reusable and own.as_before) or own.number in redated,
            is_touched=own.number in stale or own.number in slices["part"],
            is_newly_dated=own.number in newly_dated,
            lost_checksum=staging.lost_records.get(own.previous_part or 0),
            past_slices=None if past_slices is None else past_slices.filter(part=own.number),
        )
        for own in ranges_of(boundaries, previous)
    ]


def _boundaries(crates: pl.DataFrame, previous: list[str]) -> list[str]:
    """Divides the crate names into alphabetical ranges of about equal size, and returns the first name of each.

    The `previous` boundaries stay, so that unchanged Parquet files can be reused. Ranges that grew too large are cut.
    """
    kept, limits = previous or [""], {"size": PARTITION_SIZE, "largest": 2 * PARTITION_SIZE if previous else 0}
    cuts = query_frames(
        "index/range_cuts", limits, crates=crates.with_columns(part=range_numbers(kept, crates["crate"]))
    )
    return sorted({*kept, *cuts["crate"]})
