"""Normalizes one range of crate names: the unit of bounded memory, of parallel work and of reuse."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cratehouse.ingest.index.dates import dump_dates, with_dump_dates
from cratehouse.ingest.index.duplicates import conflicting_losers, mark_winners
from cratehouse.ingest.index.files import with_enclosing_paths
from cratehouse.ingest.index.names import Names, plain, registry_of_source
from cratehouse.ingest.index.numbered import hand_over
from cratehouse.ingest.index.registries import units_that_name_crates_io
from cratehouse.ingest.index.rows import tabulate, with_registries
from cratehouse.ingest.index.runs import Slice, read_slices
from cratehouse.models.part_checks import write_checked
from cratehouse.parsing.releases import take_apart
from cratehouse.warehouse.ranges import Range
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.index import CRATE_FILES, DUPLICATES, FILE, KEY, RECORDS, UNIT, VERSIONS
from cratehouse.warehouse.schema.table import Rows


@dataclass(frozen=True)
class Inputs:
    """What all partitions of a build share. It holds only paths, so that another process can do the work."""

    snapshot: Path
    work: Path
    # The previous snapshot, unless this build is a new baseline.
    previous: Path | None
    reusable: bool
    names: Names

    @property
    def stale_units(self) -> Path:
        """The units that were read again or are gone."""
        return self.work / "stale_units.parquet"

    @property
    def damaged_files(self) -> Path:
        """The files that have unreadable lines."""
        return self.work / "damaged_files.parquet"

    def changes(self, part: int) -> Path:
        return self.work / f"changes-{part:05}.parquet"


@dataclass(frozen=True)
class Partition:
    inputs: Inputs
    range: Range
    slices: list[Slice]
    # Whether it holds a record of a file that was read again or is gone.
    is_touched: bool
    # Whether the dump changes publication times in this range, and whether it gives some to releases that had none.
    redated: bool
    newly_dated: bool

    @property
    def may_be_kept(self) -> bool:
        return self.inputs.reusable and self.range.as_before and not self.redated


def normalize_partition(partition: Partition) -> list[str]:
    """Writes the partition's part of each table for which the previous part will not do, and returns their names."""
    inputs, own = partition.inputs, partition.range
    tables = _changed_tables(partition) if partition.is_touched or not partition.may_be_kept else {}
    if not tables and partition.newly_dated and inputs.previous and own.previous_part is not None:
        tables[VERSIONS.name] = VERSIONS.read(inputs.previous, own.previous_part)
    if VERSIONS.name in tables:
        dates = dump_dates(inputs.snapshot).filter(own.holds("crate")).collect()
        tables[VERSIONS.name] = with_dump_dates(tables[VERSIONS.name], dates)
    write_checked(tables, inputs.snapshot, inputs.work, own.number)
    return list(tables)


def _changed_tables(partition: Partition) -> dict[str, Rows]:
    inputs, own = partition.inputs, partition.range
    records, pieces = read_slices(inputs.work, partition.slices)
    records = inputs.names.of_records(records).with_columns(winner=True, size=pl.col("record").str.len_bytes())

    old = None
    if inputs.previous and own.previous_part is not None:
        old = RECORDS.read(inputs.previous, own.previous_part).filter(own.holds("crate"))
        stale = _read(inputs.stale_units)
        records = pl.concat([old.join(stale, on=UNIT, how="anti", maintain_order="left"), RECORDS.conform(records)])
        records = pl.concat([records, _last_good(old, records, _read(inputs.damaged_files), inputs.names)])
    records = mark_winners(records)

    changed_crates = None
    if old is not None:
        if partition.may_be_kept and records.equals(old):
            return {}
        changes = _changes(old, records)
        changes.write_parquet(inputs.changes(own.number))
        # A release's download address follows its source.
        moved = records.filter("winner").join(old.filter("winner"), on=[*KEY, "source"], how="anti")
        changed_crates = pl.concat([changes["crate"], moved["crate"]]).unique() if partition.may_be_kept else None
    tables = _tables(partition, records.filter("winner"), pieces if old is None else None, changed_crates)
    losers = conflicting_losers(records)
    return tables | {RECORDS.name: records, CRATE_FILES.name: _crate_files(records), DUPLICATES.name: losers}


def _tables(
    partition: Partition, winners: pl.DataFrame, pieces: pl.DataFrame | None, crates: pl.Series | None
) -> dict[str, Rows]:
    """If `crates` are given, only those are taken apart, and the others keep their rows from the previous snapshot."""
    inputs, own = partition.inputs, partition.range
    if crates is None or inputs.previous is None:
        releases = with_registries(take_apart(winners, pieces), inputs.names)
        hand_over(releases, inputs.work, own.number)
        return tabulate(releases, inputs.names)
    releases = with_registries(take_apart(winners.filter(pl.col("crate").is_in(crates.implode()))), inputs.names)
    fresh = tabulate(releases, inputs.names)
    return {name: TABLES[name].updated(inputs.previous, own, crates, rows) for name, rows in fresh.items()}


def _crate_files(records: pl.DataFrame) -> pl.DataFrame:
    sizes = records.group_by("crate", *UNIT, maintain_order=True).agg(pl.sum("size"))
    naming = units_that_name_crates_io(records).with_columns(names_crates_io=True)
    return sizes.join(naming, on=UNIT, how="left", maintain_order="left").fill_null(False)


def _last_good(old: pl.DataFrame, records: pl.DataFrame, damaged: pl.DataFrame, names: Names) -> pl.DataFrame:
    """The releases missing from a file with unreadable lines. They are kept, since those lines may be theirs."""
    # A file is also known by its name, because an archive's top folder may be named after its date.
    file_name = plain("crate", registry_of_source(names.sources)).str.to_lowercase()
    named = damaged.select("source", name=pl.col("path").str.extract("[^/]*$", 0).str.to_lowercase())
    in_damaged_file = pl.concat([old, records]).join(damaged, on=FILE, how="semi")
    missing = old.filter("winner").join(records, on=KEY, how="anti")
    in_damaged_archive = with_enclosing_paths(missing.select("crate", *FILE)).join(damaged, on=FILE, how="semi")
    crates = (rows.select("source", name=file_name) for rows in (in_damaged_file, in_damaged_archive))
    return missing.join(
        pl.concat([named, *crates]), left_on=["source", file_name], right_on=["source", "name"], how="semi"
    )


def _changes(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Each release whose line differs, with the line and its origin before and after."""
    before, after = (records.filter("winner").select(*KEY, *UNIT, "record") for records in (old, new))
    joined = after.join(before, on=KEY, how="full", coalesce=True, suffix="_before")
    return joined.filter(pl.col("record").ne_missing(pl.col("record_before")))


def _read(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path, glob=False)
