"""Divides the crate names into alphabetical ranges of about equal size, and finds those that a build must rewrite."""

from collections.abc import Callable

import polars as pl

from cratehouse.common.frames import query_frames
from cratehouse.ingest.index.partitions import Inputs, Partition
from cratehouse.warehouse.ranges import Range, range_numbers, ranges_of
from cratehouse.warehouse.staging import Staging

# Bytes of index lines. This gives about 100,000 dependencies.
PARTITION_SIZE = 16 << 20
# A partition takes in its recent releases once their lines are this share of its own. In a full one that is about 60
# releases. A small one is cheap to write, and takes in each at once.
RECENT_SHARE = 1 / 128


def plan(
    inputs: Inputs,
    contents: pl.DataFrame,
    before: pl.DataFrame,
    recent: pl.DataFrame,
    dated: pl.DataFrame,
    past: pl.DataFrame | None,
    staging: Staging,
) -> list[Partition]:
    """Divides the crate names into alphabetical ranges, and returns for each a `Partition` that says what to do there.

    `contents` says where each crate's newly read index lines lie on the disk. `before` has the crates of the last
    build, with their sizes and whether their files changed, and `recent` the records of its recent releases. `dated`
    has the crates whose publication times a new crates.io dump may change. `past` is like `contents`, for the earlier
    lines that `--since` had read.
    """
    previous = staging.baseline.manifest.boundaries if staging.baseline else []
    sizes = pl.concat(rows.select("crate", "size") for rows in (contents, before.filter(is_stale=False)))
    boundaries = _boundaries(sizes, previous)

    def by_range(rows: pl.DataFrame) -> Callable[[Range], pl.DataFrame]:
        numbered = rows.with_columns(part=range_numbers(boundaries, rows["crate"]))
        groups, none = numbered.partition_by("part", as_dict=True, include_key=False), rows.clear()
        return lambda own: groups.get((own.number,), none)

    all_in, read_in, stale_in, recent_in = map(by_range, (sizes, contents, before.filter("is_stale"), recent))
    past_in = None if past is None else by_range(past)
    redated, newly_dated = (
        set(range_numbers(boundaries, dated.filter(had_time=had_time)["crate"]).unique()) for had_time in (True, False)
    )

    def partition(own: Range) -> Partition:
        read, stale, waiting = read_in(own), stale_in(own), recent_in(own)
        needs_all_rows = not (staging.reusable and own.as_before) or own.number in redated
        size, kept, added, dropped = (int(rows["size"].sum()) for rows in (all_in(own), waiting, read, stale))
        folds = needs_all_rows or kept + added - dropped > RECENT_SHARE * size
        touched = [read, stale, waiting] if folds else [read, stale]
        return Partition(
            inputs,
            own,
            read.select("run", "start", "records"),
            None if needs_all_rows else pl.concat(rows["crate"] for rows in touched),
            waiting,
            folds,
            is_newly_dated=own.number in newly_dated,
            lost_checksum=staging.lost_records.get(own.previous_part or 0),
            past_slices=past_in(own).select("run", "start", "records") if past_in else None,
        )

    return list(map(partition, ranges_of(boundaries, previous)))


def _boundaries(crates: pl.DataFrame, previous: list[str]) -> list[str]:
    """Divides the crate names into alphabetical ranges of about equal size, and returns the first name of each.

    The `previous` boundaries stay, so that unchanged Parquet files can be reused. Ranges that grew too large are cut.
    """
    kept, limits = previous or [""], {"size": PARTITION_SIZE, "largest": 2 * PARTITION_SIZE if previous else 0}
    cuts = query_frames(
        "index/range_cuts", limits, crates=crates.with_columns(part=range_numbers(kept, crates["crate"]))
    )
    return sorted({*kept, *cuts["crate"]})
