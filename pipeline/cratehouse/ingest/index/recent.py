"""Writes the releases that are in no partition's own files yet, as one more file in each table of releases.

A new release only adds rows. Putting them here spares a refresh from rewriting its partition, which takes them in once
it has gathered enough of them.
"""

import polars as pl

from cratehouse.ingest.index.dates import dump_dates, with_dump_dates
from cratehouse.ingest.index.duplicates import mark_winners
from cratehouse.ingest.index.lost_records import restore_records
from cratehouse.ingest.index.partitions import Inputs, tables_of
from cratehouse.warehouse.layout import recent_files
from cratehouse.warehouse.schema import write_parts
from cratehouse.warehouse.schema.dump import VERSION_METADATA
from cratehouse.warehouse.schema.index import OF_RELEASES, RECORDS, VERSIONS
from cratehouse.warehouse.staging import Staging


def read_recent(inputs: Inputs, contents: pl.DataFrame, staging: Staging) -> pl.DataFrame:
    """Returns the records of the last snapshot's recent releases. `contents` says where today's records lie."""
    if not (inputs.previous and staging.baseline):
        return RECORDS.empty()
    part = len(staging.baseline.manifest.boundaries)
    if (checksum := staging.lost_records.get(part)) is not None:
        crates = VERSIONS.scan_files(recent_files(inputs.previous, VERSIONS.name, part)).select("crate").collect()
        today, _ = inputs.records_in(contents.join(crates, on="crate", how="semi"))
        restore_records(mark_winners(today), inputs.previous, part, checksum)
    return RECORDS.scan_files(recent_files(inputs.previous, RECORDS.name, part)).collect()


def write_recent(records: pl.DataFrame, before: pl.DataFrame, inputs: Inputs, staging: Staging) -> None:
    """Writes the recent releases from their `records`, or links the last snapshot's files if it had the same ones."""
    if records.is_empty():
        return
    part = len(staging.ranges)
    if records.equals(before) and staging.can_reuse([VERSION_METADATA.name]):
        for table in OF_RELEASES:
            staging.place(staging.published_files(table.name)[-1:], table.name, part)
        return
    tables = tables_of(records.filter("winner"), inputs.names)
    dates = dump_dates(inputs.snapshot).filter(pl.col("crate").is_in(records["crate"].unique().implode())).collect()
    tables[VERSIONS.name] = with_dump_dates(tables[VERSIONS.name], dates)
    write_parts(tables | {RECORDS.name: records}, inputs.snapshot, part)
