"""Finds each source's registry and each crate's name in the warehouse, and renames the crates in earlier rows."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.index import registries
from cratehouse.ingest.index.duplicates import mark_winners
from cratehouse.ingest.index.listing import ListedUnits
from cratehouse.ingest.index.names import Names, plain, registry_of_source
from cratehouse.ingest.index.reading import ReadRecords
from cratehouse.warehouse.layout import new_part, part_path, recent_files
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.ranges import ranges_of
from cratehouse.warehouse.schema.dump import DUMP_TABLES
from cratehouse.warehouse.schema.index import CRATE_FILES, DEPENDENCIES, RECORDS, REGISTRIES, SOURCES, UNIT
from cratehouse.warehouse.staging import Staging


@dataclass(frozen=True)
class Naming:
    """The registry of each source, and the name that each crate has in the warehouse."""

    names: Names
    # The last build's records under today's names, so that a new name is no event. None for a new baseline.
    previous: Snapshot | None
    # Each `crate` of the last build, with the `size` of its records in a unit and whether that unit `is_stale`.
    # It is empty where nothing is reused.
    before: pl.DataFrame
    # Each `crate` of the new snapshot, with its `registry`.
    crates: pl.DataFrame

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(source.registry for source in self.names.sources))


def name_crates(listed: ListedUnits, read: ReadRecords, declared: dict[str, str], staging: Staging) -> Naming:
    """Finds which registry each source is a copy of, and which crates need a `REGISTRY/` prefix to be told apart.

    It also writes the tables `registries` and `internal.sources` of the new snapshot.
    """
    before, previous = CRATE_FILES.empty(), staging.baseline
    if staging.reusable:
        registry = registry_of_source(staging.reusable.manifest.sources)
        before = staging.published_rows(CRATE_FILES).with_columns(plain("crate", registry))
    before = before.join(listed.stale.with_columns(is_stale=True), on=UNIT, how="left").fill_null(False)
    kept = before.filter(is_stale=False)
    states = registries.with_registries(
        read.states, declared, read.private | listed.private | {*kept.filter("names_crates_io")["source"]}
    )

    crates = pl.concat(rows.select("source", "crate") for rows in (read.contents, kept))
    crates = crates.sort("source").select(name="crate", owner=registry_of_source(states)).unique(maintain_order=True)
    names = Names(states)
    if len({state.registry for state in states}) > 1 or states[0].registry != OFFICIAL:
        names = Names(states, owners := staging.work / "owners.parquet")
        place = pl.col("owner").replace_strict({state.registry: n for n, state in reversed(list(enumerate(states)))})
        crates.sort(place).unique("name", keep="first").sort("owner").write_parquet(owners)

    sources = [(number, state.name, state.registry) for number, state in enumerate(states)]
    SOURCES.write(pl.DataFrame(sources, SOURCES.columns, orient="row"), staging.snapshot)
    REGISTRIES.write(registries.registry_rows(states, dict(crates["owner"].value_counts().rows())), staging.snapshot)
    if previous:
        # Each release's row holds its download address.
        if [state.download for state in states] != [state.download for state in previous.manifest.sources]:
            staging.stop_reusing()
        if _is_renamed(names, previous, staging):
            staging.stop_reusing()
            previous = _with_new_spellings(names, previous, staging.work / "renamed")
    spelled = names.spelled(crates.select(crate="name", registry="owner"), "crate", pl.col("registry"))
    return Naming(names, previous, names.of_records(before), spelled)


def rename_in_dump(names: Names, snapshot: Path) -> None:
    """Rewrites the tables from the crates.io dump in which a crate must gain or lose the prefix `crates.io/`.

    A crate has that prefix where its plain name belongs to a crate of another registry.
    """
    official = pl.lit(OFFICIAL)

    def spelled(rows: pl.DataFrame) -> pl.DataFrame:
        return names.spelled(rows.with_columns(plain("crate", official)), "crate", official)

    for table in DUMP_TABLES:
        crates = table.scan(snapshot).select("crate").unique().collect()
        if not spelled(crates).equals(crates):
            table.write(spelled(table.read(snapshot)).sort(table.key), snapshot)


def _is_renamed(names: Names, previous: Snapshot, staging: Staging) -> bool:
    """Whether a source's registry, or the `REGISTRY/` prefix of a crate or dependency, differs from the last build."""
    before = previous.manifest.sources
    if [(state.registry, state.url) for state in before] != [(state.registry, state.url) for state in names.sources]:
        return True
    if not names.owners:
        return False
    used = [RECORDS.scan(previous.path).select("crate", registry=registry_of_source(before))]
    if staging.reusable:
        used.append(DEPENDENCIES.scan(previous.path).select(crate="dependency", registry="dependency_registry"))
    spellings, registry = pl.concat(used).drop_nulls().unique().collect(engine="streaming"), pl.col("registry")
    return not names.spelled(spellings.with_columns(plain("crate", registry)), "crate", registry).equals(spellings)


def _with_new_spellings(names: Names, previous: Snapshot, copy: Path) -> Snapshot:
    """Copies the last build's index lines into `copy`, with each crate's `REGISTRY/` prefix as it is today.

    The Parquet files are divided by crate name, so the lines of a renamed crate move to the file for its new name.
    """
    plain_name = plain("crate", registry_of_source(previous.manifest.sources))
    crates = RECORDS.scan(previous.path).select("source", "crate").unique().collect()
    moves = names.of_records(crates.with_columns(plain_name, old="crate")).filter(pl.col("crate") != pl.col("old"))
    # A release that two sources shared has two winners once they are different registries, so all its copies move.
    touched = pl.col("crate").is_in(moves["old"].implode())
    moved = names.of_records(RECORDS.scan(previous.path).filter(touched).with_columns(plain_name).collect())
    for part in ranges_of(previous.manifest.boundaries, []):
        arriving = moved.filter(part.holds("crate"))
        if arriving.is_empty() and moves.filter(part.holds("old")).is_empty():
            new_part(copy, RECORDS.name, part.number).hardlink_to(part_path(previous.path, RECORDS.name, part.number))
        else:
            staying = RECORDS.read(previous.path, part.number).filter(~touched)
            RECORDS.write(mark_winners(pl.concat([staying, arriving])), copy, part.number)
    count = len(previous.manifest.boundaries)
    if recent_files(previous.path, RECORDS.name, count):
        RECORDS.write(RECORDS.read(previous.path, count).filter(~touched), copy, count)
    return replace(previous, path=copy)
