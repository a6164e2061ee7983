"""Writes the partitions that hold a changed record, and shares the others with the previous snapshot."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import progress
from cratehouse.ingest.index import planning
from cratehouse.ingest.index.dates import redated_crates
from cratehouse.ingest.index.naming import Named
from cratehouse.ingest.index.partitions import Inputs, normalize_partition
from cratehouse.ingest.index.reading import Read
from cratehouse.ingest.index.runs import runs_in
from cratehouse.warehouse.ranges import Range, keep_other_parts
from cratehouse.warehouse.schema.dump import VERSION_METADATA
from cratehouse.warehouse.schema.index import CRATE_FILES, FILE, PARTITIONED, RECORDS, UNREADABLE
from cratehouse.warehouse.staging import Staging, Written


@dataclass(frozen=True)
class Normalized:
    ranges: list[Range]
    # Files that list each `crate` and `version` whose line is not what it was.
    changes: list[Path]
    written: Written


def normalize_records(read: Read, named: Named, staging: Staging, run_all: RunAll) -> Normalized:
    previous = named.previous
    downloads = [state.download for state in read.states]
    reusable, redated = False, pl.DataFrame(schema={"crate": pl.String, "had_time": pl.Boolean})
    if previous and read.listed.reuse and not named.renamed:
        reusable = downloads == [state.download for state in previous.manifest.sources]
        if named.written[VERSION_METADATA.name]:
            redated = redated_crates(previous.path, staging.snapshot)
    inputs = Inputs(staging.snapshot, staging.work, previous.path if previous else None, reusable, named.names)
    read.listed.stale.write_parquet(inputs.stale_units)
    UNREADABLE.read(staging.snapshot).select(FILE).unique().write_parquet(inputs.damaged_files)

    boundaries = previous.manifest.boundaries if previous else []
    partitions = planning.plan(inputs, named.names.of_records(read.contents), named.before, boundaries, redated)
    pending = [each for each in partitions if each.is_touched or each.newly_dated or not each.may_be_kept]
    rewritten = {table.name: set[int]() for table in PARTITIONED}
    with progress("partitions", len(pending)) as advance:
        for partition, tables in zip(pending, run_all(normalize_partition, pending), strict=True):
            for name in tables:
                rewritten[name].add(partition.range.number)
            advance(1)
    shutil.rmtree(runs_in(staging.work))
    ranges = [partition.range for partition in partitions]
    for table in PARTITIONED:
        keep_other_parts(ranges, rewritten[table.name], previous, staging.snapshot, table.name)
    _require_releases(read, staging.snapshot)
    changes = [inputs.changes(part) for part in sorted(rewritten[RECORDS.name])] if previous else []
    return Normalized(ranges, changes, {name: frozenset(numbers) for name, numbers in rewritten.items()})


def changed_crates(changes: list[Path]) -> pl.Series:
    """For the files of `Normalized.changes`."""
    if not changes:
        return pl.Series("crate", dtype=pl.String)
    return pl.scan_parquet(changes, glob=False).select("crate").unique().collect().to_series()


def _require_releases(read: Read, snapshot: Path) -> None:
    with_releases = set(CRATE_FILES.scan(snapshot).select(pl.col("source").unique()).collect()["source"])
    # A damaged file keeps its last good rows, but a failed download of the whole source must not pass for a success.
    gave_nothing = set(read.listed.stale["source"].unique()) - set(read.contents["source"].unique())
    for number, source in enumerate(read.listed.sources):
        if number not in with_releases or (source.is_one_file and number in gave_nothing):
            rejects = UNREADABLE.read(snapshot).filter(source=number).select("path", "line", "reason").head(1)
            first = "".join(f" The first reject is {path} line {line}: {why}." for path, line, why in rejects.rows())
            raise CratehouseError(
                f"The source {source.name} holds no release.{first} Check that it is a registry index."
            )
