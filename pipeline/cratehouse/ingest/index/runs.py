"""Scanned records on disk, each batch sorted by crate, so that any range of crates can be read back cheaply."""

from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from cratehouse.common.columns import TEXT, Columns
from cratehouse.common.files import writing
from cratehouse.parsing.scanner import RECORD_COLUMNS

# One row per crate, source and slice that holds some of its records, with the first one's row, their number and size.
CONTENTS: Columns = {
    "crate": TEXT,
    "source": pl.Int32,
    "run": pl.Int32,
    "slice": pl.Int32,
    "start": pl.Int64,
    "records": pl.Int64,
    "size": pl.Int64,
}
_SLICE_SIZE = 1 << 20


class Slice(NamedTuple):
    """A record batch of a run's Arrow file, and the rows that are wanted of it."""

    run: int
    number: int
    start: int
    length: int


def run_path(folder: Path, run: int) -> Path:
    return folder / f"run-{run}.arrow"


def write_run(records: pl.DataFrame, folder: Path, run: int) -> pl.DataFrame:
    """Returns the run's `CONTENTS`."""
    records = records.sort("crate", "source", maintain_order=True)
    size = pl.col("record").str.len_bytes().cast(pl.Int64)
    places = records.select("crate", "source", size=size, slice=(size.cum_sum() // _SLICE_SIZE).rle_id())
    table = records.to_arrow().combine_chunks()
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", compression_level=-1), use_threads=False)
    with writing(run_path(folder, run)) as path, pa.ipc.new_file(str(path), table.schema, options=options) as writer:
        start = 0
        for length in places["slice"].rle().struct.field("len"):
            writer.write_table(table.slice(start, length))
            start += length
    contents = (
        places.with_columns(start=pl.int_range(pl.len()).over("slice"))
        .group_by("crate", "source", "slice")
        .agg(pl.min("start"), pl.sum("size"), records=pl.len())
        .with_columns(run=run)
    )
    # Through Arrow, the names stop pointing into the batch's text, which can then be freed.
    return pl.DataFrame(contents.select(pl.col(name).cast(dtype) for name, dtype in CONTENTS.items()).to_arrow())


def slices_by_part(contents: pl.DataFrame) -> dict[int, list[Slice]]:
    """`contents` also has the `part` that each crate belongs to. Rows that lie side by side are read as one."""
    stretches = (
        contents.sort("run", "slice", "start")
        .group_by("part", "run", "slice", stretch=pl.col("part").rle_id(), maintain_order=True)
        .agg(pl.min("start"), pl.sum("records"))
    )
    by_part = defaultdict(list)
    for part, *place in stretches.drop("stretch").iter_rows():
        by_part[part].append(Slice(*place))
    return by_part


def read_slices(folder: Path, slices: list[Slice]) -> pl.DataFrame:
    tables = [pl.DataFrame(schema=RECORD_COLUMNS).to_arrow()]
    for run, pieces in groupby(slices, lambda piece: piece.run):
        file = pa.memory_map(str(run_path(folder, run)))
        with file, pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)) as reader:
            for piece in pieces:
                rows = reader.get_batch(piece.number)
                if piece.length < len(rows):
                    # `take` copies, so that a few rows do not hold on to the whole slice.
                    rows = rows.take(np.arange(piece.start, piece.start + piece.length))
                tables.append(pa.table(rows))
    return pl.DataFrame(pa.concat_tables(tables))
