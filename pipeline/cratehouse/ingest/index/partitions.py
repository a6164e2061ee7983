"""Turns the index lines of one partition, which is an alphabetical range of crate names, into Parquet files.

A build holds one partition in memory per thread, and reuses the files of unchanged ones. A refresh leaves new releases
out of a partition's own files, so that those stay as they are. `recent.py` writes them.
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
from cratehouse.warehouse.layout import changes_folder, part_path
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

    def records_in(self, slices: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Returns the records that this build has read into these slices, and the pieces of their lines."""
        records, pieces = read_slices(self.work, slices)
        return self.names.of_records(records).with_columns(winner=True, size=pl.col("record").str.len_bytes()), pieces


@dataclass(frozen=True)
class Partition:
    """The work for one alphabetical range of crate names: where its new index lines lie, and what has to be written."""

    inputs: Inputs
    range: Range
    # The rows of `runs.CONTENTS` that say where its records lie.
    slices: pl.DataFrame
    # The crates whose records may have to change or move, or None if the rows of all its crates are computed.
    crates: pl.Series | None
    # The records of its recent releases in the last snapshot.
    recent: pl.DataFrame
    # Whether its recent releases, and the new ones, go into its own files.
    folds: bool
    # Whether the dump gives publication times to releases here that had none.
    is_newly_dated: bool
    # The checksum that its records had in the last snapshot, if damage has taken that file.
    lost_checksum: str | None = None
    # In a first build with `--since`, the same as `slices` for the earlier lines of the files that changed.
    past_slices: pl.DataFrame | None = None

    @property
    def is_touched(self) -> bool:
        return self.crates is None or not self.crates.is_empty()

    @property
    def has_work(self) -> bool:
        return self.is_touched or self.is_newly_dated


def normalize_partition(partition: Partition) -> pl.DataFrame:
    """Writes each index table's Parquet file for one range of crate names, and returns its recent releases' records.

    A table is skipped if its file in the last snapshot is still up to date.
    """
    inputs, own = partition.inputs, partition.range
    tables, recent = _changed_tables(partition) if partition.is_touched else ({}, partition.recent)
    if VERSIONS.name not in tables and partition.is_newly_dated and inputs.previous and own.previous_part is not None:
        tables[VERSIONS.name] = VERSIONS.read(inputs.previous, own.previous_part)
    if VERSIONS.name in tables:
        dates = dump_dates(inputs.snapshot).filter(own.holds("crate")).collect()
        tables[VERSIONS.name] = with_dump_dates(tables[VERSIONS.name], dates)
    write_parts(tables, inputs.snapshot, own.number)
    # Through Arrow, the texts stop pointing into those of the whole partition, which can then be freed.
    return pl.DataFrame(recent.to_arrow())


def _changed_tables(partition: Partition) -> tuple[dict[str, Rows], pl.DataFrame]:
    """Returns the rows of the tables whose file for this range changes, and the records of its recent releases."""
    inputs, own = partition.inputs, partition.range
    records, pieces = inputs.records_in(partition.slices)
    old = None
    if inputs.previous and own.previous_part is not None:
        if partition.lost_checksum is not None:
            restore_records(mark_winners(records), inputs.previous, own.previous_part, partition.lost_checksum)
        chosen = own.holds("crate") if partition.crates is None else pl.col("crate").is_in(partition.crates.implode())
        old = _previous_records(partition, chosen)
        stale = pl.read_parquet(inputs.stale_units, glob=False)
        records = pl.concat([old.join(stale, on=UNIT, how="anti", maintain_order="left"), RECORDS.conform(records)])
    elif partition.past_slices is not None:
        records = RECORDS.conform(records)
        old = write_past_records(records, partition.past_slices, inputs.names, inputs.work, own.number)
    if old is not None:
        records = pl.concat([records, _last_good(old, records, inputs)])
    records = mark_winners(records)

    if old is not None:
        # A new archive touches every range. This spares writing the records of most, only for them to hash the same.
        if not partition.folds and records.equals(old):
            return {}, partition.recent
        _changes(old, records).write_parquet(changes_folder(inputs.work) / f"{own.number:05}.parquet")
        if partition.crates is not None:
            return _refreshed_tables(partition, partition.crates, old, records)
    releases = with_registries(take_apart(records.filter("winner"), pieces if old is None else None), inputs.names)
    hand_over(releases, inputs.work, own.number)
    tables = tabulate(releases, inputs.names) | {RECORDS.name: records, CRATE_FILES.name: _crate_files(records)}
    return tables | {DUPLICATES.name: conflicting_losers(records)}, RECORDS.empty()


def _refreshed_tables(
    partition: Partition, crates: pl.Series, old: pl.DataFrame, new: pl.DataFrame
) -> tuple[dict[str, Rows], pl.DataFrame]:
    """Does the work of `_changed_tables` if only these `crates` are to be compared, from their `old` and `new` records.

    Only the crates with a change in the range's own files are parsed. All others keep their rows there.
    """
    inputs, own, is_other = partition.inputs, partition.range, ~pl.col("crate").is_in(crates.implode())
    assert inputs.previous
    filed_before = old.join(partition.recent, on=KEY, how="anti", maintain_order="left")
    filed = new if partition.folds else new.join(filed_before, on=KEY, how="semi", maintain_order="left")
    recent = pl.concat([partition.recent.filter(is_other), new.join(filed, on=KEY, how="anti", maintain_order="left")])

    tables = {CRATE_FILES.name: CRATE_FILES.updated(inputs.previous, own, crates, _crate_files(new))}
    if not (old["winner"].all() and new["winner"].all()):
        tables[DUPLICATES.name] = conflicting_losers(_previous_records(partition, is_other).merge_sorted(new, "crate"))
    if not filed.equals(filed_before):
        tables[RECORDS.name] = RECORDS.updated(inputs.previous, own, crates, filed)
        # A release's download address follows its source.
        lines = pl.concat(rows.filter("winner").select("crate", "source", "record") for rows in (filed_before, filed))
        if len(changed := lines.unique(keep="none")["crate"].unique()):
            fresh = tables_of(filed.filter("winner", pl.col("crate").is_in(changed.implode())), inputs.names)
            tables |= {name: TABLES[name].updated(inputs.previous, own, changed, rows) for name, rows in fresh.items()}
    return tables, recent


def tables_of(winners: pl.DataFrame, names: Names) -> dict[str, Rows]:
    """Makes the rows of `versions`, `dependencies`, `features` and `feature_values` from one record per release."""
    return tabulate(with_registries(take_apart(winners), names), names)


def _previous_records(partition: Partition, chosen: pl.Expr) -> pl.DataFrame:
    """Returns the last snapshot's records that meet a condition, from the range's own file and the recent releases."""
    previous, part = partition.inputs.previous, partition.range.previous_part
    assert previous and part is not None
    filed = RECORDS.scan_files([part_path(previous, RECORDS.name, part)]).filter(chosen).collect()
    recent = partition.recent.filter(chosen)
    return pl.concat([filed, recent]).sort(KEY, maintain_order=True) if len(recent) else filed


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
