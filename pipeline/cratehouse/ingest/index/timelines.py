"""Finds the events between the previous snapshot and this one.

Each changed release has a timeline: its line before, its line after every commit that touched its file, and its line
now. An event is a difference between neighbours, so the events of a release always lead to its present state.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cratehouse.common.columns import RELEASE, TEXT, Columns
from cratehouse.common.frames import query_frames
from cratehouse.ingest.index.sightings import COMMIT, Sightings
from cratehouse.parsing.differences import modified, yanked
from cratehouse.warehouse.schema.index import KEY, RECORDS, UNIT

# One change of a release's index line. The line is NULL where the release did not exist.
LINE_CHANGES: Columns = RELEASE | COMMIT | {"record": TEXT, "record_before": TEXT}
# The releases are worked on in groups whose sightings take about this many bytes.
GROUP_SIZE = 32 << 20


def changes_in_commits(
    source: int, sightings: Sightings, changed: pl.Series, previous: Path, snapshot: Path
) -> Iterator[pl.DataFrame]:
    """Yields each change of a release's index line in a source's commits, for one group of releases at a time.

    A row has the release, the commit's number and time, and the line before and after. `changed` has the crates that
    differ between the snapshots `previous` and `snapshot`.
    """
    crates = pl.concat([_distinct(sightings.lines, "crate"), changed]).unique()
    units = _distinct(sightings.whole_visits, "unit")
    # Polars skips the groups of rows that hold none of these crates.
    held = pl.concat(
        RECORDS.scan(folder).filter(pl.col("crate").is_in(crates.implode())).with_columns(is_new=folder == snapshot)
        for folder in (previous, snapshot)
    )
    groups = sightings.size // GROUP_SIZE + 1
    for group in range(groups):
        is_in_group = (pl.col("crate").hash() ^ pl.col("version").hash(1)) % groups == group
        yield _changes(
            source, sightings.lines.filter(is_in_group), sightings.whole_visits, held.filter(is_in_group), units
        )


def _distinct(rows: pl.LazyFrame, column: str) -> pl.Series:
    return rows.select(column).unique().collect(engine="streaming")[column]


def _changes(
    source: int, lines: pl.LazyFrame, whole_visits: pl.LazyFrame, held: pl.LazyFrame, units: pl.Series
) -> pl.DataFrame:
    """Lists the changes of some releases, from their `lines` in the commits and the records that the snapshots hold.

    `units` are the files that the commits touched.
    """
    seen, homes = (rows.collect(engine="streaming") for rows in (lines.drop("record"), held.select(*KEY, *UNIT)))
    winners = held.filter("winner", pl.col("unit").is_in(units.implode())).with_columns(digest=pl.col("record").hash())
    own_units = pl.concat([seen["unit"], homes["unit"]]).unique()
    changes = query_frames(
        "index/line_changes",
        {"source": source},
        visits=whole_visits.filter(pl.col("unit").is_in(own_units.implode())).collect(engine="streaming"),
        sightings=seen,
        homes=homes,
        loaded=winners.select(*KEY, "is_new", "digest").collect(engine="streaming"),
    )
    is_needed = pl.col("digest").is_in(pl.concat([changes["digest"], changes["digest_before"]]).drop_nulls().implode())
    texts = pl.concat(rows.select("digest", "record").filter(is_needed) for rows in (lines, winners))
    found = texts.unique("digest").collect(engine="streaming")
    changes = changes.join(found, on="digest", how="left")
    return changes.join(found, left_on="digest_before", right_on="digest", how="left", suffix="_before").select(
        list(LINE_CHANGES)
    )


def events_of(changes: pl.DataFrame) -> pl.DataFrame:
    """Turns changes of index lines into one row per event: published, modified, yanked, unyanked or deleted.

    Each row has the columns that the tables `events` and `removed_versions` need.
    """
    record, before = pl.col("record"), pl.col("record_before")
    both = changes.filter(record.is_not_null(), before.is_not_null())
    was, is_now = yanked(both["record_before"]), yanked(both["record"])
    kinds = {
        "published": changes.filter(before.is_null()),
        "modified": both.filter(modified(both["record_before"], both["record"])),
        "yanked": both.filter(is_now & ~was),
        "unyanked": both.filter(was & ~is_now),
        "deleted": changes.filter(record.is_null()),
    }
    events = pl.concat(rows.with_columns(event=pl.lit(event)) for event, rows in kinds.items())
    previous_record, last_record = (pl.when(event=event).then(before) for event in ("modified", "deleted"))
    return events.select(*KEY, *COMMIT, "event", previous_record=previous_record, record=last_record)
