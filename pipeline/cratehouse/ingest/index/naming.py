"""Finds each source's registry and each crate's spelling, and brings earlier rows in line with them."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.index import registries
from cratehouse.ingest.index.duplicates import mark_winners
from cratehouse.ingest.index.names import Names, plain, registry_of_source
from cratehouse.ingest.index.reading import Read
from cratehouse.warehouse.layout import new_part, part_path
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.ranges import ranges_of
from cratehouse.warehouse.schema.dump import DUMP_TABLES
from cratehouse.warehouse.schema.index import CRATE_FILES, DEPENDENCIES, RECORDS, REGISTRIES, SOURCES, UNIT
from cratehouse.warehouse.staging import Staging, Written, whole_table


@dataclass(frozen=True)
class Named:
    names: Names
    # The records of the previous snapshot under today's spellings, so that a new spelling is no event.
    previous: Snapshot | None
    # Whether a spelling or a source's registry changed. Then all rows are made again.
    renamed: bool
    # Each `crate` of the previous snapshot, with the `size` of its records in a unit and whether that `is_stale`.
    # It is empty where nothing is reused.
    before: pl.DataFrame
    written: Written
    # Each `crate` of the new snapshot, with its `registry`.
    crates: pl.DataFrame


def name_crates(read: Read, declared: dict[str, str], staging: Staging, loaded: Written) -> Named:
    """`loaded` says which tables of the other inputs have changed."""
    listed, previous = read.listed, read.listed.previous
    before = CRATE_FILES.empty()
    if previous and listed.reuse:
        before = CRATE_FILES.scan(previous.path).collect()
        before = before.with_columns(plain("crate", registry_of_source(previous.manifest.sources)))
    before = before.join(listed.stale.with_columns(is_stale=True), on=UNIT, how="left").fill_null(False)
    kept = before.filter(is_stale=False)
    states = registries.with_registries(
        read.states, declared, read.private | {*kept.filter("names_crates_io")["source"]}
    )

    crates = pl.concat(rows.select("source", "crate") for rows in (read.contents, kept))
    crates = crates.sort("source").select(name="crate", owner=registry_of_source(states)).unique(maintain_order=True)
    names = Names(states)
    if len({state.registry for state in states}) > 1 or states[0].registry != OFFICIAL:
        names = Names(states, owners := staging.work / "owners.parquet")
        place = pl.col("owner").replace_strict({state.registry: n for n, state in reversed(list(enumerate(states)))})
        crates.sort(place).unique("name", keep="first").sort("owner").write_parquet(owners)

    rows = registries.registry_rows(states, dict(crates["owner"].value_counts().rows()))
    sources = [(number, state.name, state.registry) for number, state in enumerate(states)]
    SOURCES.write(pl.DataFrame(sources, SOURCES.columns, orient="row"), staging.snapshot)
    REGISTRIES.write(rows, staging.snapshot)
    is_same = previous and listed.reuse and rows.equals(REGISTRIES.read(previous.path))
    renamed = bool(previous and _is_renamed(names, previous, listed.reuse))
    if previous and renamed:
        previous = _with_new_spellings(names, previous, staging.work / "renamed")
    written = {REGISTRIES.name: whole_table(not is_same), SOURCES.name: whole_table(renamed or not listed.reuse)}
    written |= _spell_the_dump(names, staging.snapshot, loaded)
    spelled = names.spelled(crates.select(crate="name", registry="owner"), "crate", pl.col("registry"))
    return Named(names, previous, renamed, names.of_records(before), written, spelled)


def _spell_the_dump(names: Names, snapshot: Path, loaded: Written) -> Written:
    official, written = pl.lit(OFFICIAL), dict(loaded)

    def spelled(rows: pl.DataFrame) -> pl.DataFrame:
        return names.spelled(rows.with_columns(plain("crate", official)), "crate", official)

    for table in DUMP_TABLES:
        crates = table.scan(snapshot).select("crate").unique().collect()
        if not spelled(crates).equals(crates):
            table.write(spelled(table.read(snapshot)).sort(table.key or "path"), snapshot)
            written[table.name] = whole_table(True)
    return written


def _is_renamed(names: Names, previous: Snapshot, has_todays_columns: bool) -> bool:
    before = previous.manifest.sources
    if [(each.registry, each.url) for each in before] != [(each.registry, each.url) for each in names.sources]:
        return True
    if not names.owners:
        return False
    used = [RECORDS.scan(previous.path).select("crate", registry=registry_of_source(before))]
    if has_todays_columns:
        used.append(DEPENDENCIES.scan(previous.path).select(crate="dependency", registry="dependency_registry"))
    spellings, registry = pl.concat(used).drop_nulls().unique().collect(engine="streaming"), pl.col("registry")
    return not names.spelled(spellings.with_columns(plain("crate", registry)), "crate", registry).equals(spellings)


def _with_new_spellings(names: Names, previous: Snapshot, copy: Path) -> Snapshot:
    """A copy of the previous snapshot's records, in which each lies in the range of its new spelling."""
    plain_name = plain("crate", registry_of_source(previous.manifest.sources))
    crates = RECORDS.scan(previous.path).select("source", "crate").unique().collect()
    moves = names.of_records(crates.with_columns(plain_name, old="crate")).filter(pl.col("crate") != pl.col("old"))
    # A release that two sources shared has two winners once they are different registries, so all its copies move.
    touched = pl.col("crate").is_in(moves["old"].implode())
    moved = names.of_records(RECORDS.scan(previous.path).filter(touched).with_columns(plain_name).collect())
    for each in ranges_of(previous.manifest.boundaries, []):
        arriving = moved.filter(each.holds("crate"))
        if arriving.is_empty() and moves.filter(each.holds("old")).is_empty():
            new_part(copy, RECORDS.name, each.number).hardlink_to(part_path(previous.path, RECORDS.name, each.number))
        else:
            staying = RECORDS.read(previous.path, each.number).filter(~touched)
            RECORDS.write(mark_winners(pl.concat([staying, arriving])), copy, each.number)
    return replace(previous, path=copy)
