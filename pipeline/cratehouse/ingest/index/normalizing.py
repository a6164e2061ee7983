"""Turns index lines into tables, which have one Parquet file for each alphabetical range of crate names.

A range's files are written only if a release in them changed. Otherwise they are shared with the last snapshot.
"""

import shutil
from pathlib import Path

import polars as pl

from cratehouse.common.columns import RELEASE
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import progress
from cratehouse.ingest.index import planning
from cratehouse.ingest.index.dates import redated_crates
from cratehouse.ingest.index.listing import ListedUnits
from cratehouse.ingest.index.naming import Naming
from cratehouse.ingest.index.partitions import Inputs, normalize_partition
from cratehouse.ingest.index.reading import ReadRecords
from cratehouse.ingest.index.recent import read_recent, write_recent
from cratehouse.ingest.index.runs import runs_in
from cratehouse.sources.base import Source
from cratehouse.warehouse.layout import changes_folder
from cratehouse.warehouse.schema.dump import VERSION_METADATA
from cratehouse.warehouse.schema.index import CRATE_FILES, KEY, PARTITIONED, UNREADABLE
from cratehouse.warehouse.staging import Staging


def normalize_records(listed: ListedUnits, read: ReadRecords, naming: Naming, staging: Staging, run_all: RunAll) -> int:
    """Turns the index lines into the new snapshot's `versions`, `dependencies`, `features` and related tables.

    These have one Parquet file for each alphabetical range of crate names, and unchanged ranges keep their files. Sets
    `staging.ranges`, and returns how many ranges had to be worked on.
    """
    previous = naming.previous
    redated = pl.DataFrame(schema={"crate": pl.String, "had_time": pl.Boolean})
    if staging.reusable and staging.has_changed(VERSION_METADATA.name):
        redated = redated_crates(staging.reusable.path, staging.snapshot)
    inputs = Inputs(staging.snapshot, staging.work, previous.path if previous else None, naming.names)
    listed.stale.write_parquet(inputs.stale_units)
    # With one file of changes that is always there, no reader of them needs a case for none.
    changes_folder(staging.work).mkdir()
    pl.DataFrame(schema=RELEASE).write_parquet(changes_folder(staging.work) / "none.parquet")

    past = None if read.past is None else naming.names.of_records(read.past)
    contents = naming.names.of_records(read.contents)
    recent_before = read_recent(inputs, contents, staging)
    partitions = planning.plan(inputs, contents, naming.before, recent_before, redated, past, staging)
    pending = [partition for partition in partitions if partition.has_work]
    recent = [partition.recent for partition in partitions if not partition.has_work]
    with progress("partitions", len(pending)) as advance:
        for records in run_all(normalize_partition, pending):
            recent.append(records)
            advance(1)
    shutil.rmtree(runs_in(staging.work))

    staging.ranges = [partition.range for partition in partitions]
    for table in PARTITIONED:
        staging.keep_other_ranges(table.name)
    write_recent(pl.concat(recent).sort(KEY, maintain_order=True), recent_before, inputs, staging)
    return len(pending)


def require_releases(sources: list[Source], listed: ListedUnits, read: ReadRecords, snapshot: Path) -> None:
    """Raises if a source of the index has no release in `snapshot`.

    It also raises if a source is a single file in which this build found no release, even though that file's earlier
    rows were kept.
    """
    with_releases = set(CRATE_FILES.scan(snapshot).select(pl.col("source").unique()).collect()["source"])
    # A damaged file keeps its last good rows, but a failed download of the whole source must not pass for a success.
    gave_nothing = set(listed.stale["source"].unique()) - set(read.contents["source"].unique())
    for number, source in enumerate(sources):
        if number not in with_releases or (source.is_one_file and number in gave_nothing):
            rejects = UNREADABLE.read(snapshot).filter(source=number).select("path", "line", "reason")
            first = " The first reject is {} line {}: {}.".format(*rejects.row(0)) if len(rejects) else ""
            raise CratehouseError(
                f"The source {source.name} holds no release.{first} Check that it is a registry index."
            )
