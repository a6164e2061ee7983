"""Finds the units of the sources that changed since the last build. A unit is a file, or a whole archive."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl
from msgspec.structs import replace

from cratehouse.ingest.index.past import find_starts
from cratehouse.ingest.index.registries import known_url
from cratehouse.ingest.index.unchanged_units import known_units
from cratehouse.sources.base import Changes, Source
from cratehouse.sources.crossing import ProjectNeeds, crawl_together
from cratehouse.sources.sparse.registry import SparseRegistry
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import SourceState
from cratehouse.warehouse.schema.index import UNIT, UNITS
from cratehouse.warehouse.staging import Staging


@dataclass(frozen=True)
class ListedUnits:
    """The files and whole archives ("units") in the index's sources now, and which changed since the last build."""

    states: list[SourceState]
    # The rows of `internal.units`, now and in the last build.
    units: pl.DataFrame
    old_units: pl.DataFrame
    # The units that have to be read again, and those that are gone.
    stale: pl.DataFrame
    # A new revision counts even if no unit differs, because a commit and its undoing are both history.
    has_changed: bool
    # The numbers of the sources that a crawl has shown not to be crates.io.
    private: frozenset[int] = frozenset()
    # In a first build with `--since`, the state of each source from which its events start.
    starts: list[SourceState] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{len(self.stale):,} changed of {len(self.units):,} files"


def list_changes(
    data: DataFolder,
    sources: list[Source],
    declared: dict[str, str],
    staging: Staging,
    needs: ProjectNeeds | None = None,
    allow_shrink: bool = False,
    since: datetime | None = None,
) -> ListedUnits:
    """Fetches the remote sources, lists every source's files and archives, and finds those that changed or are gone.

    If nothing from the last build can be reused, all of them count as changed. A sparse registry is also crawled from
    the projects' `needs`, and then keeps the crates of the last build unless `allow_shrink` is set. `since` is the time
    at which the events of a first build are to start.
    """
    baseline, reusable = staging.baseline, staging.reusable
    old_units = known_units(data, baseline) if baseline else UNITS.empty()
    before = baseline.manifest.sources if baseline else [None] * len(sources)
    # A project that is unreadable for an hour, or that drops a large dependency, must not stop a scheduled build.
    if needs and (needs.errors or not allow_shrink):
        for number, source in enumerate(sources):
            if isinstance(source, SparseRegistry):
                source.keep(dict(old_units.filter(source=number).select("unit", "fingerprint").rows()))
    states = [source.update(old) for source, old in zip(sources, before, strict=True)]
    states = [
        replace(new, events_since=old.events_since if old else None) for new, old in zip(states, before, strict=True)
    ]
    starts, states = find_starts(sources, states, since) if since else ([], states)
    urls = {source.name: known_url(source.name, declared) for source in sources}
    private = crawl_together(sources, urls, needs, declared, [state for state in before if state])
    listings = []
    for number, (source, state, old) in enumerate(zip(sources, states, before, strict=True)):
        changes: Changes | None = None
        if reusable and old and old.revision and state.revision:
            changes = {} if state.revision == old.revision else source.changes_since(old.revision)
        if reusable and changes is not None:
            # The snapshot's own listing is the one at its revision. A later one may have been remembered since.
            then, rows = UNITS.read(reusable.path).filter(source=number), _units(number, changes)
            kept = then.join(rows, on=UNIT, how="anti", maintain_order="left")
            listings.append(kept.merge_sorted(rows.drop_nulls(), "unit"))
            old_units = pl.concat([old_units.filter(pl.col("source") != number), then])
        else:
            listings.append(_units(number, source.listing()))
    units = pl.concat(listings)
    changed = units.join(old_units, on=units.columns, how="anti") if reusable else units
    stale = pl.concat([changed, old_units.join(units, on=UNIT, how="anti")]).select(UNIT)
    has_new_revision = [state and state.revision for state in before] != [state.revision for state in states]
    numbers = frozenset(map(sources.index, private))
    return ListedUnits(states, units, old_units, stale, has_new_revision or not stale.is_empty(), numbers, starts)


def _units(source: int, fingerprints: Mapping[str, str | None]) -> pl.DataFrame:
    rows = {"source": source, "unit": list(fingerprints), "fingerprint": list(fingerprints.values())}
    return pl.DataFrame(rows, UNITS.columns).sort("unit")
