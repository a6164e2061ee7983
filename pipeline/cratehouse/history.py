"""`events` and `removed_versions`: what changed between the previous snapshot and this one.

Each changed release gets a timeline: its line before, its line after every commit that touched its file, and its line
now. An event is a difference between neighbours, so the events of a release always lead to its present state.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse import schema
from cratehouse.layout import keep_table, parts
from cratehouse.normalize.duplicates import KEY, modified
from cratehouse.normalize.partitions import UNIT
from cratehouse.normalize.record import meaning
from cratehouse.normalize.scanner import Scanner
from cratehouse.sources.base import Document, Step

_TIMELINE: schema.Columns = schema.RELEASE | {"step": pl.Int64, "observed_at": schema.TIME, "record": schema.TEXT}
_BEFORE, _NOW = -1, 2**62
# A history table's last part is rewritten until it holds this many rows, so that hourly runs do not pile up files.
_PART_ROWS = 100_000


def walk(source: int, steps: Iterator[Step], previous: Path, snapshot: Path) -> pl.DataFrame:
    """The timeline rows of one source's steps, after a row for what each release was before them."""
    visits: list[tuple[int, datetime, str]] = []

    def documents() -> Iterator[tuple[int, Document]]:
        for number, step in enumerate(steps):
            # A broken config.json fails a build, and one that has since been repaired must not.
            for document in (each for each in step.documents if not each.path.endswith("config.json")):
                visits.append((number, step.time, document.unit))
                yield number, document  # The scanner's source column carries the step.

    sightings, lines, damage = [], [], []
    for batch in Scanner().batches(documents()):
        records, rejects = batch.scan()
        records = records.rename({"source": "step"}).with_columns(digest=pl.col("record").hash())
        # A commit repeats every line of the file, so each distinct line is kept once.
        sightings.append(records.select(*KEY, "unit", "step", "line", "digest"))
        lines.append(pl.DataFrame(records.select("digest", "record").unique("digest").to_arrow()))
        damage.append(rejects.select("unit", step="source", damaged=True).unique())
    if not visits:
        return pl.DataFrame(schema=_TIMELINE)
    visited = pl.DataFrame(visits, {"step": pl.Int32, "observed_at": schema.TIME, "unit": schema.TEXT}, orient="row")
    seen = pl.concat(sightings).sort("line").unique([*KEY, "unit", "step"], keep="last")

    def stored(folder: Path) -> pl.LazyFrame:
        return pl.scan_parquet(parts(folder, schema.RECORDS.name), glob=False)

    in_visited_file = (pl.col("source") == source) & pl.col("unit").is_in(visited["unit"].unique().implode())
    homes = pl.concat([stored(folder).select(*KEY, *UNIT) for folder in (previous, snapshot)])
    own = pl.concat(
        [homes.filter(in_visited_file).collect(), seen.select(*KEY, pl.lit(source, pl.Int32).alias("source"), "unit")]
    )
    everywhere = homes.filter(pl.col("crate").is_in(own["crate"].unique().implode())).collect()
    # What one file says of a release that also stands elsewhere is not the whole truth. Snapshots decide those.
    followed = (
        pl.concat([own, everywhere]).unique().filter(pl.len().over(KEY) == 1, in_visited_file).select(*KEY, "unit")
    )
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
    # A release that damage still hides keeps its last good row. What happened to it is told once the file is repaired.
    undecided = (
        observed.unique(KEY, keep="last")
        .join(states.unique(KEY, keep="last").filter("hidden"), on=KEY, how="semi")
        .join(now, on=[*KEY, "record"], how="anti", nulls_equal=True)
    )
    return pl.concat(_as_timeline(rows) for rows in (observed.join(undecided, on=KEY, how="anti"), before, now))


def compare(changes: pl.DataFrame, unsettled: pl.DataFrame) -> pl.DataFrame:
    """The timeline rows of a partition's changes, but for releases that came or went with an `unsettled` unit."""
    came, went = pl.col("record_before").is_null(), pl.col("record").is_null()
    marked = changes.with_columns(pl.coalesce(name, f"{name}_before") for name in UNIT).join(
        unsettled.with_columns(unsettled=True), on=UNIT, how="left"
    )
    changes = marked.filter(pl.col("unsettled").is_null() | ~(came | went))
    return pl.concat(
        _as_timeline(changes.with_columns(step=step, observed_at=None, record=pl.col(column)))
        for step, column in ((_BEFORE, "record_before"), (_NOW, "record"))
    )


def events_of(timelines: list[pl.DataFrame], now: datetime) -> pl.DataFrame:
    """One row per event, with the `step` that orders it and the line `before` it."""
    record, before = pl.col("record"), pl.col("before")
    moves = (
        pl.concat([pl.DataFrame(schema=_TIMELINE), *timelines])
        .unique([*KEY, "step"])
        .sort(*KEY, "step")
        .with_columns(pl.col("observed_at").fill_null(now), before=record.shift())
        .filter(pl.col("step") != _BEFORE, record.ne_missing(before))
    )
    both = moves.filter(record.is_not_null(), before.is_not_null())
    was, is_now = _yanked(both["before"]), _yanked(both["record"])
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


def append(events: pl.DataFrame, previous: Path | None, snapshot: Path) -> None:
    events = events.sort("step", *KEY, maintain_order=True)
    is_modified, is_deleted = pl.col("event") == "modified", pl.col("event") == "deleted"
    for table, rows in (
        (schema.EVENTS, events.with_columns(previous_record=pl.when(is_modified).then("before"))),
        (schema.REMOVED_VERSIONS, events.filter(is_deleted).rename({"observed_at": "removed_at", "before": "record"})),
    ):
        if previous:
            keep_table(previous, snapshot, table.name)
        kept = parts(snapshot, table.name)
        if kept and rows.is_empty():
            continue
        if kept and len(last := pl.read_parquet(kept[-1], glob=False)) < _PART_ROWS:
            rows = pl.concat([last, table.conform(rows)])
            kept.pop().unlink()
        table.write(rows, snapshot, len(kept))


def _winners(snapshot: Path, releases: pl.DataFrame) -> pl.DataFrame:
    wanted = pl.col("crate").is_in(releases["crate"].unique().implode())
    records = pl.scan_parquet(parts(snapshot, schema.RECORDS.name), glob=False)
    return records.filter(wanted, "winner").select(*KEY, "record").collect(engine="streaming")


def _yanked(lines: pl.Series) -> pl.Series:
    return pl.Series([meaning(line)["yanked"] for line in lines], dtype=pl.Boolean)


def _as_timeline(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(pl.col(name).cast(dtype) for name, dtype in _TIMELINE.items())
