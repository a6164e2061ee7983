"""Scanned records on disk, each batch sorted by crate, so that any range of crates can be read back cheaply."""

from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from cratehouse.common.columns import TEXT, Columns
from cratehouse.common.files import writing
from cratehouse.ingest.index.names import Names
from cratehouse.parsing.scanner import RECORD_COLUMNS

# One row per crate, source and slice that holds some of its records, with their number and size.
CONTENTS: Columns = {
    "crate": TEXT,
    "source": pl.Int32,
    "run": pl.Int32,
    "slice": pl.Int32,
    "records": pl.Int64,
    "size": pl.Int64,
}
_SLICE_SIZE = 1 << 20


class Slice(NamedTuple):
    """A record batch of a run's Arrow file."""

    run: int
    number: int


def run_path(folder: Path, run: int) -> Path:
    return folder / f"run-{run}.arrow"


def write_run(records: pl.DataFrame, folder: Path, run: int) -> pl.DataFrame:
    """Returns the run's `CONTENTS`."""
    records = records.sort("crate", maintain_order=True)
    size = pl.col("record").str.len_bytes().cast(pl.Int64)
    places = records.select("crate", "source", size=size, slice=(size.cum_sum() // _SLICE_SIZE).rle_id())
    table = records.to_arrow().combine_chunks()
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", compression_level=-1), use_threads=False)
    with writing(run_path(folder, run)) as path, pa.ipc.new_file(str(path), table.schema, options=options) as writer:
        start = 0
        for length in places["slice"].rle().struct.field("len"):
            writer.write_table(table.slice(start, length))
            start += length
    contents = places.group_by("crate", "source", "slice").agg(pl.sum("size"), records=pl.len()).with_columns(run=run)
    # Through Arrow, the names stop pointing into the batch's text, which can then be freed.
    return pl.DataFrame(contents.select(pl.col(name).cast(dtype) for name, dtype in CONTENTS.items()).to_arrow())


def read_slices(folder: Path, slices: list[Slice], names: Names, wanted: pl.Expr) -> pl.DataFrame:
    """The runs hold plain names. `wanted` sees the crates as the tables spell them, and so does the result."""
    tables = [pl.DataFrame(schema=RECORD_COLUMNS).to_arrow()]
    for run, pieces in groupby(slices, lambda piece: piece.run):
        file = pa.memory_map(str(run_path(folder, run)))
        with file, pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)) as reader:
            for rows in (reader.get_batch(piece.number) for piece in pieces):
                kept = names.of_records(pl.DataFrame(rows.select(["crate", "source"]))).select(wanted).to_series()
                # Arrow's filter copies, so that a few rows do not hold on to the whole slice.
                tables.append(pa.table(rows if kept.all() else rows.filter(kept.to_arrow())))
    return names.of_records(pl.DataFrame(pa.concat_tables(tables)))
