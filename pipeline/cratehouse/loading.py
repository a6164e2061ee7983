"""Brings the loaded tables of a staged snapshot up to date with the index sources."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse import history, schema
from cratehouse.dump.tables import VERSION_METADATA
from cratehouse.errors import CratehouseError
from cratehouse.index_layout import download_template
from cratehouse.layout import part_path, parts
from cratehouse.manifest import Manifest, SourceState
from cratehouse.normalize import planning
from cratehouse.normalize.dates import redated_crates
from cratehouse.normalize.partitions import FILE, UNIT, Inputs, normalize_partition
from cratehouse.normalize.ranges import Range
from cratehouse.normalize.runs import CONTENTS, run_path, write_run
from cratehouse.normalize.scanner import Batch, Scanner
from cratehouse.sources.base import Document, Source
from cratehouse.staging import RunAll, Staging, threaded
from cratehouse.terminal import progress


@dataclass(frozen=True)
class Earlier:
    """The previous snapshot, when it was made from the same list of sources."""

    snapshot: Path
    manifest: Manifest


class Loader:
    def __init__(self, sources: list[Source], staging: Staging, earlier: Earlier | None) -> None:
        self.sources = sources
        self.staging = staging
        self.earlier = earlier
        self.states: list[SourceState] = []
        self.ranges: list[Range] = []
        self.old_units = self.units = self.stale = schema.UNITS.empty()
        self.contents = pl.DataFrame(schema=CONTENTS)

    @property
    def boundaries(self) -> list[str]:
        return [each.first for each in self.ranges]

    def survey(self) -> int:
        """Fetches remote sources and finds the units that changed. Returns how many sources have news."""
        before: list[SourceState | None] = (
            [*self.earlier.manifest.sources] if self.earlier else [None] * len(self.sources)
        )
        self.states = [source.update(old) for source, old in zip(self.sources, before, strict=True)]
        self.old_units = self._previous(schema.UNITS)
        listings, moved = [], set()
        for number, (source, state, old) in enumerate(zip(self.sources, self.states, before, strict=True)):
            if self.staging.reusable and old and state.revision and state.revision == old.revision:
                listings.append(self.old_units.filter(source=number))
                continue
            listing = source.listing()
            columns = {"unit": list(listing), "fingerprint": list(listing.values())}
            listings.append(schema.UNITS.conform(pl.DataFrame(columns).with_columns(source=number)).sort("unit"))
            moved |= {number} if state.revision else set()
        self.units = pl.concat(listings)
        known = self.old_units if self.staging.reusable else schema.UNITS.empty()
        self.stale = pl.concat(
            [
                self.units.join(known, on=self.units.columns, how="anti"),
                self.old_units.join(self.units, on=UNIT, how="anti"),
            ]
        ).select(UNIT)
        # A commit may undo another and leave no unit changed, yet both are history.
        return len(moved | set(self.stale["source"].unique()))

    def read(self) -> int:
        """Scans the changed units into sorted runs. Returns the number of records."""
        scanner = Scanner()
        rejects = [self._unchanged(schema.UNREADABLE)]
        contents = [self.contents]
        with progress("records read") as advance:
            batches = enumerate(scanner.batches(self._documents()))
            for run, unreadable in threaded(self._spill, batches, self.staging.workers):
                contents.append(run)
                rejects.append(unreadable)
                advance(int(run["records"].sum()))
        self.contents = pl.concat(contents)
        configs = pl.concat(
            [self._unchanged(schema.CONFIGS), pl.DataFrame(scanner.configs, schema.CONFIGS.columns, orient="row")]
        )
        for number, state in enumerate(self.states):
            state.download = self._download(number, set(configs.filter(source=number)["download"]))
        snapshot = self.staging.snapshot
        schema.CONFIGS.write(configs, snapshot)
        schema.UNREADABLE.write(pl.concat(rejects).sort(*FILE, "line", maintain_order=True), snapshot)
        schema.UNITS.write(self.units, snapshot)
        names = [source.name for source in self.sources]
        schema.SOURCES.write(pl.DataFrame({"source_name": names}).with_row_index("source"), snapshot)
        if not self.staging.reusable or not self._staged(schema.UNREADABLE).equals(self._previous(schema.UNREADABLE)):
            self.staging.changed.add(schema.UNREADABLE.name)
        return int(self.contents["records"].sum())

    def normalize(self, run_all: RunAll) -> int:
        """Writes the partitions that changed and shares the rest. Returns how many were written."""
        staging, earlier = self.staging, self.earlier
        downloads = [state.download for state in self.states]
        if earlier and downloads != [state.download for state in earlier.manifest.sources]:
            staging.reusable = None
        inputs = Inputs(
            staging.snapshot, staging.work, earlier.snapshot if earlier else None, bool(staging.reusable), downloads
        )
        self.stale.write_parquet(inputs.stale_units)
        self._staged(schema.UNREADABLE).select(FILE).unique().write_parquet(inputs.damaged_files)
        partitions, touched = planning.plan(
            inputs, self.contents, earlier.manifest.boundaries if earlier else [], self._redated()
        )
        self.ranges = [partition.range for partition in partitions]
        staging.kept_parts = [each.previous_part for each in self.ranges]
        pending = [partition for partition in partitions if partition.range.number in touched]
        with progress("partitions", len(pending)) as advance:
            for partition, written in zip(pending, run_all(normalize_partition, pending), strict=True):
                if written:
                    staging.kept_parts[partition.range.number] = None
                advance(1)
        for run in self.contents["run"].unique():
            run_path(staging.work, run).unlink()
        for table in schema.PARTITIONED:
            staging.keep_parts(table.name)
        if staging.rebuilt_parts():
            staging.changed |= {table.name for table in schema.PARTITIONED}
        self._require_releases()
        return len(staging.rebuilt_parts())

    def record_history(self, previous: Path | None, now: datetime) -> int:
        """Returns the number of new events."""
        found = [history.events_of([], now)]
        if self.earlier:
            walked = pl.concat(self._walk(number, self.earlier) for number in range(len(self.sources)))
            found.append(history.events_of([walked], now))
            partial = [number for number, source in enumerate(self.sources) if not source.complete]
            unsettled = (
                pl.concat([self.old_units, self.units])
                .filter(pl.col("source").is_in(partial))
                .select(UNIT)
                .unique(keep="none")
            )
            for changes in self.changes():
                unwalked = pl.read_parquet(changes, glob=False).join(walked, on=["crate", "version"], how="anti")
                found.append(history.events_of([history.compare(unwalked, unsettled)], now))
        events = pl.concat(found)
        history.append(events, previous, self.staging.snapshot)
        if len(events):
            self.staging.changed |= {schema.EVENTS.name, schema.REMOVED_VERSIONS.name}
        return len(events)

    def changes(self) -> list[Path]:
        """Files that list each `crate` and `version` whose line is not what it was."""
        return sorted(self.staging.work.glob("changes-*.parquet"))

    def _redated(self) -> pl.Series:
        staging = self.staging
        if staging.reusable and VERSION_METADATA.name in staging.changed:
            return redated_crates(staging.reusable, staging.snapshot)
        return pl.Series(dtype=pl.String)

    def _walk(self, number: int, earlier: Earlier) -> pl.DataFrame:
        listing = self.old_units.filter(source=number)
        steps = self.sources[number].steps(
            earlier.manifest.sources[number], lambda: dict(listing.drop("source").iter_rows())
        )
        return history.walk(number, steps, earlier.snapshot, self.staging.snapshot)

    def _documents(self) -> Iterator[tuple[int, Document]]:
        wanted = self.units.join(self.stale, on=UNIT, how="semi", maintain_order="left")
        for number, source in enumerate(self.sources):
            if units := wanted.filter(source=number)["unit"].to_list():
                for document in source.read(units):
                    yield number, document

    def _spill(self, numbered: tuple[int, Batch]) -> tuple[pl.DataFrame, pl.DataFrame]:
        number, batch = numbered
        records, rejects = batch.scan()
        return write_run(records, self.staging.work, number), rejects

    def _download(self, number: int, found: set[str]) -> str | None:
        if len({download_template(dl) for dl in found}) > 1:
            raise CratehouseError(
                f"{self.sources[number].name} holds several registries ({', '.join(sorted(found))}). "
                "Name the folder of one."
            )
        return min(found, default=None)

    def _require_releases(self) -> None:
        records = pl.scan_parquet(parts(self.staging.snapshot, schema.RECORDS.name), glob=False)
        fruitful = set(records.select(pl.col("source").unique()).collect()["source"])
        for number, source in enumerate(self.sources):
            if number not in fruitful:
                rejects = self._staged(schema.UNREADABLE).filter(source=number).select("path", "line", "reason").head(1)
                first = "".join(
                    f" The first reject is {path} line {line}: {why}." for path, line, why in rejects.rows()
                )
                raise CratehouseError(
                    f"The source {source.name} holds no release.{first} Check that it is a registry index."
                )

    def _previous(self, table: schema.Table) -> pl.DataFrame:
        return (
            pl.read_parquet(part_path(self.earlier.snapshot, table.name), glob=False) if self.earlier else table.empty()
        )

    def _unchanged(self, table: schema.Table) -> pl.DataFrame:
        return self._previous(table).join(self.stale, on=UNIT, how="anti", maintain_order="left")

    def _staged(self, table: schema.Table) -> pl.DataFrame:
        return pl.read_parquet(part_path(self.staging.snapshot, table.name), glob=False)
