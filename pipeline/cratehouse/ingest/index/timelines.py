"""Finds the events between the previous snapshot and this one.

Each changed release gets a timeline: its line before, its line after every commit that touched its file, and its line
now. An event is a difference between neighbours, so the events of a release always lead to its present state.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse.common.columns import RELEASE, TEXT, TIME, Columns
from cratehouse.ingest.index.names import Names
from cratehouse.parsing.differences import modified, yanked
from cratehouse.parsing.document import Document
from cratehouse.parsing.scanner import Scanner
from cratehouse.sources.base import Step
from cratehouse.warehouse.schema.index import KEY, RECORDS, UNIT

_TIMELINE: Columns = RELEASE | {"step": pl.Int64, "observed_at": TIME, "record": TEXT}
_BEFORE, _NOW = -1, 2**62


def from_steps(
    source: int, steps: Iterator[Step], names: Names, changed: pl.Series, previous: Path, snapshot: Path
) -> pl.DataFrame:
    """The timeline of each release that a source's commits touched: its line before them, after each one, and now.

    `changed` has the crates that differ between the two snapshots.
    """
    visits: list[tuple[int, datetime, str]] = []

    def documents() -> Iterator[tuple[int, Document]]:
        for number, step in enumerate(steps):
            # A broken config.json fails a build, and one that has since been repaired must not.
            for document in (found for found in step.documents if not found.path.endswith("config.json")):
                visits.append((number, step.time, document.unit))
                yield number, document  # The scanner's source column carries the step.

    sightings, lines, damage = [], [], []
    for batch in Scanner(held_releases=lambda origin: True).batches(documents()):
        records, rejects, _ = batch.scan()
        records = records.rename({"source": "step"}).with_columns(digest=pl.col("record").hash())
        records = names.spelled(records, "crate", pl.lit(names.sources[source].registry))
        # A commit repeats every line of the file, so each distinct line is kept once.
        sightings.append(records.select(*KEY, "unit", "step", "line", "digest"))
        lines.append(pl.DataFrame(records.select("digest", "record").unique("digest").to_arrow()))
        damage.append(rejects.select("unit", step="source", damaged=True).unique())
    if not visits:
        return pl.DataFrame(schema=_TIMELINE)
    visited = pl.DataFrame(visits, {"step": pl.Int32, "observed_at": TIME, "unit": TEXT}, orient="row")
    seen = pl.concat(sightings).sort("line").unique([*KEY, "unit", "step"], keep="last")

    in_visited_file = (pl.col("source") == source) & pl.col("unit").is_in(visited["unit"].unique().implode())
    crates = pl.concat([seen["crate"], changed]).unique()
    homes = pl.concat(_records_of(folder, crates).select(*KEY, *UNIT) for folder in (previous, snapshot)).collect()
    own = seen.select(*KEY, pl.lit(source, pl.Int32).alias("source"), "unit")
    # A release that stands in several files cannot be followed through the commits of one. `from_changes` takes it.
    followed = pl.concat([own, homes]).unique().filter(pl.len().over(KEY) == 1, in_visited_file).select(*KEY, "unit")
    states = (
        followed.join(visited, on="unit")
        .join(seen, on=[*KEY, "unit", "step"], how="left")
        .join(pl.concat(damage), on=["unit", "step"], how="left")
        .with_columns(hidden=pl.col("digest").is_null() & pl.col("damaged").is_not_null())
        .sort(*KEY, "step")
    )
    observed = (
        states.filter(~pl.col("hidden"))
        .filter(pl.any_horizontal(pl.col(*KEY, "digest").ne_missing(pl.col(*KEY, "digest").shift())))
        .join(pl.concat(lines).unique("digest"), on="digest", how="left", maintain_order="left")
    )
    releases = observed.select(KEY).unique()
    before, now = (
        releases.join(_winners(folder, releases), on=KEY, how="left").with_columns(step=step, observed_at=None)
        for folder, step in ((previous, _BEFORE), (snapshot, _NOW))
    )
    # A release whose line is still unreadable keeps its last good row. Its events are recorded after the repair.
    undecided = (
        observed.unique(KEY, keep="last")
        .join(states.unique(KEY, keep="last").filter("hidden"), on=KEY, how="semi")
        .join(now, on=[*KEY, "record"], how="anti", nulls_equal=True)
    )
    return pl.concat(_as_timeline(rows) for rows in (observed.join(undecided, on=KEY, how="anti"), before, now))


def from_changes(changes: pl.DataFrame, passing: pl.DataFrame) -> pl.DataFrame:
    """The timeline of each release that differs between two snapshots: its line before, and its line now.

    The `passing` units are the files that came or went in a partial source, such as a cache. Those give no event.
    """
    came, went = pl.col("record_before").is_null(), pl.col("record").is_null()
    marked = changes.with_columns(pl.coalesce(name, f"{name}_before") for name in UNIT).join(
        passing.with_columns(passing=True), on=UNIT, how="left"
    )
    changes = marked.filter(pl.col("passing").is_null() | ~(came | went))
    return pl.concat(
        _as_timeline(changes.with_columns(step=step, observed_at=None, record=pl.col(column)))
        for step, column in ((_BEFORE, "record_before"), (_NOW, "record"))
    )


def events_of(timelines: list[pl.DataFrame], now: datetime) -> pl.DataFrame:
    """Turns timelines into one row per event, with the `step` that orders it and the release's line `before` it."""
    record, before = pl.col("record"), pl.col("before")
    moves = (
        pl.concat([pl.DataFrame(schema=_TIMELINE), *timelines])
        .unique([*KEY, "step"])
        .sort(*KEY, "step")
        .with_columns(pl.col("observed_at").fill_null(now), before=record.shift())
        .filter(pl.col("step") != _BEFORE, record.ne_missing(before))
    )
    both = moves.filter(record.is_not_null(), before.is_not_null())
    was, is_now = yanked(both["before"]), yanked(both["record"])
    kinds = {
        "published": moves.filter(before.is_null()),
        "modified": both.filter(modified(both["before"], both["record"])),
        "yanked": both.filter(is_now & ~was),
        "unyanked": both.filter(was & ~is_now),
        "deleted": moves.filter(record.is_null()),
    }
    events = pl.concat(rows.with_columns(event=pl.lit(event)) for event, rows in kinds.items())
    return events.select(
        *KEY,
        "step",
        "observed_at",
        "event",
        before=pl.when(pl.col("event").is_in(["modified", "deleted"])).then(before),
    )


def _winners(snapshot: Path, releases: pl.DataFrame) -> pl.DataFrame:
    winners = _records_of(snapshot, releases["crate"].unique()).filter("winner")
    return winners.select(*KEY, "record").collect(engine="streaming")


def _records_of(snapshot: Path, crates: pl.Series) -> pl.LazyFrame:
    """The records of some crates in a snapshot. Polars skips the groups of rows that hold none of them."""
    return RECORDS.scan(snapshot).filter(pl.col("crate").is_in(crates.implode()))


def _as_timeline(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.col(name).cast(dtype) for name, dtype in _TIMELINE.items())
