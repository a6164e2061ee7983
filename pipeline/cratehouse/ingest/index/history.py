"""Adds the events of this build to `events` and `removed_versions`."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from cratehouse.ingest.index import timelines
from cratehouse.ingest.index.listing import ListedUnits
from cratehouse.ingest.index.naming import Naming
from cratehouse.sources.base import Source, Step
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.index import EVENTS, KEY, REMOVED_VERSIONS, UNIT
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging

# A history table's last part is rewritten until it holds this many rows, so that hourly runs do not pile up files.
_PART_ROWS = 100_000


def record_events(sources: list[Source], listed: ListedUnits, naming: Naming, staging: Staging, now: datetime) -> int:
    """Stages `events` and `removed_versions` with this build's rows added, and returns the number of new events."""
    events = _new_events(sources, listed, naming, staging, now.replace(tzinfo=None))
    events = events.sort("step", *KEY, maintain_order=True)
    is_modified, is_deleted = pl.col("event") == "modified", pl.col("event") == "deleted"
    append(EVENTS, events.with_columns(previous_record=pl.when(is_modified).then("before")), staging)
    append(
        REMOVED_VERSIONS, events.filter(is_deleted).rename({"observed_at": "removed_at", "before": "record"}), staging
    )
    return len(events)


def append(table: Table, rows: pl.DataFrame, staging: Staging) -> None:
    """Stages a table whose rows accumulate, with `rows` added at its end."""
    staging.keep(table.name)
    kept = parts(staging.snapshot, table.name)
    if kept and rows.is_empty():
        return
    if kept and len(last := pl.read_parquet(kept[-1], glob=False)) < _PART_ROWS:
        rows = pl.concat([last, table.conform(rows)])
        kept.pop()
    table.write(rows, staging.snapshot, len(kept))


def _new_events(
    sources: list[Source], listed: ListedUnits, naming: Naming, staging: Staging, now: datetime
) -> pl.DataFrame:
    if not (previous := naming.previous):
        return timelines.events_of([], now)

    def steps(number: int) -> Iterator[Step]:
        listing = listed.old_units.filter(source=number).drop("source")
        return sources[number].steps(previous.manifest.sources[number], lambda: dict(listing.iter_rows()))

    changed = staging.changed_crates()
    stepped = pl.concat(
        timelines.from_steps(number, steps(number), naming.names, changed, previous.path, staging.snapshot)
        for number in range(len(sources))
    )
    # A cache or a crawl holds only part of its registry, so a unit that comes or goes there is no event.
    partial = [number for number, source in enumerate(sources) if not source.complete]
    both_listings = pl.concat([listed.old_units, listed.units]).filter(pl.col("source").is_in(partial))
    passing = both_listings.select(UNIT).unique(keep="none")
    found = [timelines.events_of([stepped], now)]
    for file in staging.changed_releases():
        others = pl.read_parquet(file, glob=False).join(stepped, on=KEY, how="anti")
        if len(others):
            found.append(timelines.events_of([timelines.from_changes(others, passing)], now))
    return pl.concat(found)
