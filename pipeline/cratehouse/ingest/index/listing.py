"""Finds the units of the sources that changed since the previous snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from cratehouse.ingest.index.registries import known_url
from cratehouse.ingest.index.unchanged_units import known_units
from cratehouse.sources.base import Changes, Source
from cratehouse.sources.crossing import crawl_together
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Snapshot, SourceState
from cratehouse.warehouse.schema.index import UNIT, UNITS


@dataclass(frozen=True)
class Listed:
    sources: list[Source]
    states: list[SourceState]
    # The snapshot that the sources were compared with, and whether what it made of unchanged units still holds.
    previous: Snapshot | None
    reuse: bool
    # The rows of `internal.units`, now and in the previous snapshot.
    units: pl.DataFrame
    old_units: pl.DataFrame
    # The units that have to be read again, and those that are gone.
    stale: pl.DataFrame

    @property
    def has_changed(self) -> bool:
        """A new revision counts even if no unit differs, because a commit and its undoing are both history."""
        before = [state.revision for state in self.previous.manifest.sources] if self.previous else []
        return not self.stale.is_empty() or before != [state.revision for state in self.states]


def list_changes(
    data: DataFolder, sources: list[Source], declared: dict[str, str], previous: Snapshot | None, reuse: bool
) -> Listed:
    """Fetches the remote sources first. Without `reuse`, every unit is stale."""
    old_units = known_units(data, previous) if previous else UNITS.empty()
    before = previous.manifest.sources if previous else [None] * len(sources)
    states = [source.update(old) for source, old in zip(sources, before, strict=True)]
    crawl_together(sources, {source.name: known_url(source.name, declared) for source in sources})
    listings = []
    for number, (source, state, old) in enumerate(zip(sources, states, before, strict=True)):
        changes: Changes | None = None
        if reuse and old and old.revision and state.revision:
            changes = {} if state.revision == old.revision else source.changes_since(old.revision)
        if previous and changes is not None:
            # The snapshot's own listing is the one at its revision. A later one may have been remembered since.
            then, rows = UNITS.read(previous.path).filter(source=number), _units(number, changes)
            kept = then.join(rows, on=UNIT, how="anti", maintain_order="left")
            listings.append(kept.merge_sorted(rows.drop_nulls(), "unit"))
            old_units = pl.concat([old_units.filter(pl.col("source") != number), then])
        else:
            listings.append(_units(number, source.listing()))
    units = pl.concat(listings)
    changed = units.join(old_units, on=units.columns, how="anti") if reuse else units
    stale = pl.concat([changed, old_units.join(units, on=UNIT, how="anti")]).select(UNIT)
    return Listed(sources, states, previous, reuse, units, old_units, stale)


def _units(source: int, fingerprints: Mapping[str, str | None]) -> pl.DataFrame:
    rows = {"source": source, "unit": list(fingerprints), "fingerprint": list(fingerprints.values())}
    return pl.DataFrame(rows, UNITS.columns).sort("unit")
