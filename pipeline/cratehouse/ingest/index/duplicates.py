"""Chooses one record where a release was read more than once."""

import polars as pl

from cratehouse.parsing.record import differ_beyond_yanked
from cratehouse.warehouse.schema.index import DUPLICATES, KEY


def mark_winners(records: pl.DataFrame) -> pl.DataFrame:
    """Sorts by release. An index line beats a sidecar, and otherwise the later record wins."""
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


def modified(lines: pl.Series, others: pl.Series) -> pl.Series:
    """Whether each pair of lines says something different in any field but `yanked`. False where one is null."""
    # Only lines whose text differs need parsing. The mark is the top-level key only where it stands once.
    pairs = pl.DataFrame({"line": lines, "other": others})
    once = pl.all().str.count_matches('"yanked":', literal=True) == 1
    unyanked = pairs.select(
        pl.when(once).then(pl.all().str.replace('"yanked":true', '"yanked":false', literal=True)).otherwise(pl.all())
    )
    suspects = (unyanked["line"] != unyanked["other"]).arg_true()
    differing = pl.repeat(False, len(pairs), eager=True)
    return differing.scatter(
        suspects, pl.Series([differ_beyond_yanked(*pair) for pair in pairs[suspects].iter_rows()], dtype=pl.Boolean)
    )
