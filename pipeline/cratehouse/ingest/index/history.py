"""Adds the changes that this build found in the index, such as new releases, to `events` and `removed_versions`."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from cratehouse.ingest.index.listing import ListedUnits
from cratehouse.ingest.index.naming import Naming
from cratehouse.ingest.index.timelines import LINE_CHANGES, changes_in_commits, events_of
from cratehouse.sources.base import Source, Step
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.index import EVENTS, KEY, REMOVED_VERSIONS, UNIT
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging

# A history table's last part is rewritten until it holds this many rows, so that hourly runs do not pile up files.
_PART_ROWS = 100_000


def record_events(sources: list[Source], listed: ListedUnits, naming: Naming, staging: Staging, now: datetime) -> int:
    """Adds the changes of releases since the last build to the new snapshot's `events` and `removed_versions`.

    Returns the number of new events.
    """
    events = pl.concat(map(events_of, _line_changes(sources, listed, naming, staging)))
    events = events.sort("step", *KEY, nulls_last=True, maintain_order=True)
    events = events.with_columns(pl.col("observed_at").fill_null(now.replace(tzinfo=None)))
    append(EVENTS, events, staging)
    append(REMOVED_VERSIONS, events.filter(event="deleted").rename({"observed_at": "removed_at"}), staging)
    return len(events)


def append(table: Table, rows: pl.DataFrame, staging: Staging) -> None:
    """Writes a table into the new snapshot with all its published rows, followed by `rows`."""
    staging.keep(table.name)
    kept = parts(staging.snapshot, table.name)
    if kept and rows.is_empty():
        return
    if kept and len(last := pl.read_parquet(kept[-1], glob=False)) < _PART_ROWS:
        rows = pl.concat([last, table.conform(rows)])
        kept.pop()
    table.write(rows, staging.snapshot, len(kept))


def _line_changes(
    sources: list[Source], listed: ListedUnits, naming: Naming, staging: Staging
) -> Iterator[pl.DataFrame]:
    """Yields the changes of index lines since the last build, in batches.

    First come those found in git commits, and then those that only a comparison of the old and the new lines shows.
    """
    if not (previous := naming.previous):
        yield pl.DataFrame(schema=LINE_CHANGES)
        return

    def steps(number: int) -> Iterator[Step]:
        listing = listed.old_units.filter(source=number).drop("source")
        return sources[number].steps(previous.manifest.sources[number], lambda: dict(listing.iter_rows()))

    changed, followed = staging.changed_crates(), pl.DataFrame(schema=LINE_CHANGES)
    for number in range(len(sources)):
        found = changes_in_commits(number, steps(number), naming.names, changed, previous.path, staging.snapshot)
        # Two copies of an index both show a release that came and went.
        followed = pl.concat([followed, found.join(followed, on=KEY, how="anti")])
    yield followed

    # A cache or a crawl holds only part of its registry, so a unit that comes or goes there is no event.
    partial = [number for number, source in enumerate(sources) if not source.complete]
    both_listings = pl.concat([listed.old_units, listed.units]).filter(pl.col("source").is_in(partial))
    passing = both_listings.select(UNIT).unique(keep="none").with_columns(is_passing=True)
    stayed = pl.col("record").is_not_null() & pl.col("record_before").is_not_null()
    for file in staging.changed_releases():
        if len(rest := pl.read_parquet(file, glob=False).join(followed, on=KEY, how="anti")):
            rest = rest.with_columns(pl.coalesce(name, f"{name}_before") for name in UNIT)
            rest = rest.join(passing, on=UNIT, how="left").filter(stayed | pl.col("is_passing").is_null())
            yield rest.match_to_schema(LINE_CHANGES, missing_columns="insert", extra_columns="ignore")
