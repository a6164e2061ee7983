"""Chooses one record where a release was read more than once."""

import polars as pl

from cratehouse.parsing.differences import modified
from cratehouse.warehouse.schema.index import DUPLICATES, KEY


def mark_winners(records: pl.DataFrame) -> pl.DataFrame:
    """Sorts records by release, and sets `winner` on the one record of each release that is to be loaded.

    An index line is preferred to a sidecar, which is a JSON file that describes a single release. Otherwise the last
    record counts, in the order of source, path and line.
    """
    ordered = records.sort(*KEY, ~pl.col("sidecar"), "source", "path", "line", maintain_order=True)
    return ordered.with_columns(winner=pl.any_horizontal(pl.col(KEY).ne_missing(pl.col(KEY).shift(-1))))


def conflicting_losers(records: pl.DataFrame) -> pl.DataFrame:
    if records["winner"].all():
        return DUPLICATES.empty()
    pairs = records.filter(~pl.col("winner")).join(
        records.filter("winner"), on=KEY, suffix="_won", maintain_order="left"
    )
    return pairs.filter(modified(pairs["record"], pairs["record_won"])).with_columns(
        reason=pl.format("{} {} is also at {} line {}, which differs and was loaded", *KEY, "path_won", "line_won"),
        raw="record",
    )
