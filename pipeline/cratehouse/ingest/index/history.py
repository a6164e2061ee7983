"""Adds the events of this build to `events` and `removed_versions`."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse.ingest.index import timelines
from cratehouse.ingest.index.listing import Listed
from cratehouse.ingest.index.naming import Named
from cratehouse.ingest.index.normalizing import changed_crates
from cratehouse.sources.base import Step
from cratehouse.warehouse.layout import keep_table, parts
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema.index import EVENTS, KEY, REMOVED_VERSIONS, UNIT
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Written

# A history table's last part is rewritten until it holds this many rows, so that hourly runs do not pile up files.
_PART_ROWS = 100_000


def record_history(
    listed: Listed, named: Named, changes: list[Path], published: Snapshot | None, snapshot: Path, now: datetime
) -> tuple[Written, int]:
    """Also returns the number of new events."""
    events = _new_events(listed, named, changes, snapshot, now.replace(tzinfo=None)).sort(
        "step", *KEY, maintain_order=True
    )
    is_modified, is_deleted = pl.col("event") == "modified", pl.col("event") == "deleted"
    new_rows = (
        (EVENTS, events.with_columns(previous_record=pl.when(is_modified).then("before"))),
        (REMOVED_VERSIONS, events.filter(is_deleted).rename({"observed_at": "removed_at", "before": "record"})),
    )
    return {table.name: append(table, rows, published, snapshot) for table, rows in new_rows}, len(events)


def append(table: Table, rows: pl.DataFrame, published: Snapshot | None, snapshot: Path) -> frozenset[int]:
    """Carries a history table over with `rows` added at its end. Returns the part that was written, if any."""
    if published:
        keep_table(published.path, snapshot, table.name)
    kept = parts(snapshot, table.name)
    if kept and rows.is_empty():
        return frozenset()
    if kept and len(last := pl.read_parquet(kept[-1], glob=False)) < _PART_ROWS:
        rows = pl.concat([last, table.conform(rows)])
        kept.pop().unlink()
    table.write(rows, snapshot, len(kept))
    return frozenset([len(kept)])


def _new_events(listed: Listed, named: Named, changes: list[Path], snapshot: Path, now: datetime) -> pl.DataFrame:
    if not (previous := named.previous):
        return timelines.events_of([], now)
    changed = changed_crates(changes)
    stepped = pl.concat(
        timelines.from_steps(number, _steps(listed, number, previous), named.names, changed, previous.path, snapshot)
        for number in range(len(listed.sources))
    )
    # A cache or a crawl holds only part of its registry, so a unit that comes or goes there is no event.
    partial = [number for number, source in enumerate(listed.sources) if not source.complete]
    both_listings = pl.concat([listed.old_units, listed.units]).filter(pl.col("source").is_in(partial))
    passing = both_listings.select(UNIT).unique(keep="none")
    found = [timelines.events_of([stepped], now)]
    for file in changes:
        others = pl.read_parquet(file, glob=False).join(stepped, on=KEY, how="anti")
        if len(others):
            found.append(timelines.events_of([timelines.from_changes(others, passing)], now))
    return pl.concat(found)


def _steps(listed: Listed, number: int, previous: Snapshot) -> Iterator[Step]:
    listing = listed.old_units.filter(source=number).drop("source")
    return listed.sources[number].steps(previous.manifest.sources[number], lambda: dict(listing.iter_rows()))
