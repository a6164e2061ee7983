"""Adds the changes that this build found in the index, such as new releases, to `events` and `removed_versions`."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse.common.files import writing
from cratehouse.ingest.index.listing import ListedUnits
from cratehouse.ingest.index.naming import Naming
from cratehouse.ingest.index.past import past_folder
from cratehouse.ingest.index.sightings import save_sightings
from cratehouse.ingest.index.timelines import LINE_CHANGES, changes_in_commits, events_of
from cratehouse.sources.base import Source, Step
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.index import EVENTS, KEY, REMOVED_VERSIONS, UNIT
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging

# A history table's last part is rewritten until it holds this many rows, so that hourly runs do not pile up files.
_PART_ROWS = 100_000
# The changes of this many commits are put in order at a time.
COMMITS_AT_A_TIME = 5_000


def record_events(sources: list[Source], listed: ListedUnits, naming: Naming, staging: Staging, now: datetime) -> int:
    """Adds the changes of releases since the last build to the new snapshot's `events` and `removed_versions`.

    A first build with `--since` adds those since that time. Returns the number of new events.
    """
    count = 0
    staging.keep(EVENTS.name)
    staging.keep(REMOVED_VERSIONS.name)
    for found in _events(sources, listed, naming, staging):
        events = found.sort("step", *KEY, maintain_order=True)
        events = events.with_columns(pl.col("observed_at").fill_null(now.replace(tzinfo=None)))
        _extend(EVENTS, events, staging)
        _extend(REMOVED_VERSIONS, events.filter(event="deleted").rename({"observed_at": "removed_at"}), staging)
        count += len(events)
    return count


def append(table: Table, rows: pl.DataFrame, staging: Staging) -> None:
    """Writes a table into the new snapshot with all its published rows, followed by `rows`."""
    staging.keep(table.name)
    _extend(table, rows, staging)


def _extend(table: Table, rows: pl.DataFrame, staging: Staging) -> None:
    """Adds rows to those that a table has in the new snapshot."""
    kept = parts(staging.snapshot, table.name)
    if kept and rows.is_empty():
        return
    if kept and len(last := pl.read_parquet(kept[-1], glob=False)) < _PART_ROWS:
        rows = pl.concat([last, table.conform(rows)])
        kept.pop()
    table.write(rows, staging.snapshot, len(kept))


def _events(sources: list[Source], listed: ListedUnits, naming: Naming, staging: Staging) -> Iterator[pl.DataFrame]:
    """Yields the new events in at least one batch, oldest batch first.

    First come those found in git commits, and then those that only a comparison of the old and the new lines shows.
    """
    if not (naming.previous or listed.starts):
        yield events_of(pl.DataFrame(schema=LINE_CHANGES))
        return
    followed, step = _scan(_save_changes_in_commits(sources, listed, naming, staging)), pl.col("step")
    last_step = followed.select(step.max().fill_null(-1)).collect(engine="streaming").item()
    for first in range(0, last_step + 1, COMMITS_AT_A_TIME):
        some = followed.filter(step.is_between(first, first + COMMITS_AT_A_TIME, closed="left"))
        yield events_of(some.collect(engine="streaming"))
    undated = [events_of(followed.filter(step.is_null()).collect(engine="streaming"))]

    # A cache or a crawl holds only part of its registry, so a unit that comes or goes there is no event.
    partial = [number for number, source in enumerate(sources) if not source.complete]
    both_listings = pl.concat([listed.old_units, listed.units]).filter(pl.col("source").is_in(partial))
    passing = both_listings.select(UNIT).unique(keep="none").with_columns(is_passing=True)
    stayed = pl.col("record").is_not_null() & pl.col("record_before").is_not_null()
    releases = _releases(followed)
    for file in staging.changed_releases():
        if len(rest := pl.read_parquet(file, glob=False).join(releases, on=KEY, how="anti")):
            rest = rest.with_columns(pl.coalesce(name, f"{name}_before") for name in UNIT)
            rest = rest.join(passing, on=UNIT, how="left").filter(stayed | pl.col("is_passing").is_null())
            undated.append(
                events_of(rest.match_to_schema(LINE_CHANGES, missing_columns="insert", extra_columns="ignore"))
            )
    yield pl.concat(undated)


def _save_changes_in_commits(
    sources: list[Source], listed: ListedUnits, naming: Naming, staging: Staging
) -> list[Path]:
    """Follows each release through the sources' commits, and returns the temporary files that hold its changes."""
    before, names = naming.previous, naming.names
    previous, states = (before.path, before.manifest.sources) if before else (past_folder(staging.work), listed.starts)

    def steps(number: int) -> Iterator[Step]:
        listing = listed.old_units.filter(source=number).drop("source")
        return sources[number].steps(states[number], lambda: dict(listing.iter_rows()))

    files: list[Path] = []
    for number, state in enumerate(names.sources):
        folder = staging.work / "commits" / str(number)
        if not (sightings := save_sightings(steps(number), names, state.registry, folder)):
            continue
        # Two copies of an index both show a release that came and went.
        known = _releases(_scan(files))
        for found in changes_in_commits(number, sightings, staging.changed_crates(), previous, staging.snapshot):
            with writing(folder / f"changes-{len(files)}.parquet") as path:
                # In this order, a reader of some commits skips the other groups of rows.
                found.join(known, on=KEY, how="anti").sort("step").write_parquet(path, row_group_size=2_048)
            files.append(path)
    return files


def _scan(changes: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(changes, glob=False) if changes else pl.LazyFrame(schema=LINE_CHANGES)


def _releases(changes: pl.LazyFrame) -> pl.DataFrame:
    return changes.select(KEY).unique().collect(engine="streaming")
