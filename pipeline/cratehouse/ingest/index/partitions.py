"""Turns the index lines of one partition, which is an alphabetical range of crate names, into Parquet files.

A build holds one partition in memory per thread, and reuses the files of unchanged ones.
"""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cratehouse.common.frames import query_frames
from cratehouse.ingest.index.dates import dump_dates, with_dump_dates
from cratehouse.ingest.index.duplicates import conflicting_losers, mark_winners
from cratehouse.ingest.index.lost_records import restore_records
from cratehouse.ingest.index.names import Names, plain, registry_of_source
from cratehouse.ingest.index.numbered import hand_over
from cratehouse.ingest.index.past import write_past_records
from cratehouse.ingest.index.registries import units_that_name_crates_io
from cratehouse.ingest.index.rows import tabulate, with_registries
from cratehouse.ingest.index.runs import read_slices
from cratehouse.parsing.releases import take_apart
from cratehouse.warehouse.layout import changes_folder
from cratehouse.warehouse.ranges import Range
from cratehouse.warehouse.schema import TABLES, write_parts
from cratehouse.warehouse.schema.index import CRATE_FILES, DUPLICATES, FILE, KEY, RECORDS, UNIT, UNREADABLE, VERSIONS
from cratehouse.warehouse.schema.table import Rows


@dataclass(frozen=True)
class Inputs:
    """The folders and crate names that the work on every range of crates needs.

    It holds only paths and texts, so that it can be sent to another process.
    """

    snapshot: Path
    work: Path
    # The last snapshot, unless this build is a new baseline.
    previous: Path | None
    names: Names

    @property
    def stale_units(self) -> Path:
        """The Parquet file that lists the index files and archives which this build read again, or which are gone."""
        return self.work / "stale_units.parquet"


@dataclass(frozen=True)
class Partition:
    """The work for one alphabetical range of crate names: where its new index lines lie, and what has to be written."""

    inputs: Inputs
    range: Range
    # The rows of `runs.CONTENTS` that say where its records lie.
    slices: pl.DataFrame
    # Whether the rows of all its crates are computed, and not only those of the crates that changed.
    needs_all_rows: bool
    # Whether it holds a record of a file that was read again or is gone.
    is_touched: bool
    # Whether the dump gives publication times to releases here that had none.
    is_newly_dated: bool
    # The checksum that its records had in the last snapshot, if damage has taken that file.
    lost_checksum: str | None = None
    # In a first build with `--since`, the same as `slices` for the earlier lines of the files that changed.
    past_slices: pl.DataFrame | None = None

    @property
    def has_work(self) -> bool:
        return self.needs_all_rows or self.is_touched or self.is_newly_dated


def normalize_partition(partition: Partition) -> None:
    """Writes each index table's Parquet file for one range of crate names.

    A table is skipped if its file in the last snapshot is still up to date.
    """
    inputs, own = partition.inputs, partition.range
    tables = _changed_tables(partition) if partition.is_touched or partition.needs_all_rows else {}
    if not tables and partition.is_newly_dated and inputs.previous and own.previous_part is not None:
        tables[VERSIONS.name] = VERSIONS.read(inputs.previous, own.previous_part)
    if VERSIONS.name in tables:
        dates = dump_dates(inputs.snapshot).filter(own.holds("crate")).collect()
        tables[VERSIONS.name] = with_dump_dates(tables[VERSIONS.name], dates)
    write_parts(tables, inputs.snapshot, own.number)


def _changed_tables(partition: Partition) -> dict[str, Rows]:
    inputs, own = partition.inputs, partition.range
    records, pieces = read_slices(inputs.work, partition.slices)
    records = inputs.names.of_records(records).with_columns(winner=True, size=pl.col("record").str.len_bytes())
    old = None
    if inputs.previous and own.previous_part is not None:
        if partition.lost_checksum is not None:
            restore_records(mark_winners(records), inputs.previous, own.previous_part, partition.lost_checksum)
        old = RECORDS.read(inputs.previous, own.previous_part).filter(own.holds("crate"))
        stale = pl.read_parquet(inputs.stale_units, glob=False)
        records = pl.concat([old.join(stale, on=UNIT, how="anti", maintain_order="left"), RECORDS.conform(records)])
    elif partition.past_slices is not None:
        records = RECORDS.conform(records)
        old = write_past_records(records, partition.past_slices, inputs.names, inputs.work, own.number)
    if old is not None:
        records = pl.concat([records, _last_good(old, records, inputs)])
    records = mark_winners(records)

    changed_crates = None
    if old is not None:
        # A new archive touches every range. This spares writing the records of most, only for them to hash the same.
        if not partition.needs_all_rows and records.equals(old):
            return {}
        changes = _changes(old, records)
        changes.write_parquet(changes_folder(inputs.work) / f"{own.number:05}.parquet")
        # A release's download address follows its source.
        moved = records.filter("winner").join(old.filter("winner"), on=[*KEY, "source"], how="anti")
        changed_crates = None if partition.needs_all_rows else pl.concat([changes["crate"], moved["crate"]]).unique()
    tables = _tables(partition, records.filter("winner"), pieces if old is None else None, changed_crates)
    losers = conflicting_losers(records)
    return tables | {RECORDS.name: records, CRATE_FILES.name: _crate_files(records), DUPLICATES.name: losers}


def _tables(
    partition: Partition, winners: pl.DataFrame, pieces: pl.DataFrame | None, crates: pl.Series | None
) -> dict[str, Rows]:
    """Makes the rows of `versions`, `dependencies`, `features` and `feature_values` for one range of crate names.

    `winners` has one index line for each release, and `pieces` may have those lines already cut up for parsing. If
    `crates` are given, only they are parsed, and all other crates keep their rows from the last snapshot.
    """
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


def _last_good(old: pl.DataFrame, records: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
    """Returns the `old` records of the releases that are missing now and whose file has lines that cannot be read.

    Such a release is kept and not taken for deleted, since one of the unreadable lines may be its line.
    """
    missing = old.filter("winner").join(records, on=KEY, how="anti")
    if missing.is_empty():
        return missing
    name = plain("crate", registry_of_source(inputs.names.sources))
    hidden = query_frames(
        "index/hidden_by_damage",
        missing=missing.select(FILE, name=name).with_row_index("position"),
        records=pl.concat([old, records]).select(FILE, name=name),
        damaged=UNREADABLE.scan(inputs.snapshot).select(FILE).unique().collect(),
    )
    return missing[hidden["position"]]


def _changes(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Lists each release whose index line differs, with the old and the new line and the file that each came from."""
    before, after = (records.filter("winner").select(*KEY, *UNIT, "record") for records in (old, new))
    joined = after.join(before, on=KEY, how="full", coalesce=True, suffix="_before")
    return joined.filter(pl.col("record").ne_missing(pl.col("record_before")))
