"""Scanned records on disk, each batch sorted by crate, so that any range of crates can be read back cheaply."""

from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from cratehouse.normalize.scanner import RECORD_COLUMNS

_SLICE_SIZE = 1 << 20


class Slice(NamedTuple):
    """A record batch of an Arrow file, and the least and greatest crate in it."""

    path: Path
    number: int
    first: str
    last: str


def write_run(records: pl.DataFrame, path: Path) -> list[Slice]:
    if records.is_empty():
        return []
    records = records.sort("crate", maintain_order=True)
    # An index is in the order of lower-case paths, so a batch holds `Zip` beside `zip`. A slice with both would span
    # nearly every partition and be read by each, so slices also end where the first letter changes.
    filled = pl.col("record").str.len_bytes().cast(pl.Int64).cum_sum() // _SLICE_SIZE
    numbers = records.select(pl.struct(filled, pl.col("crate").str.head(1)).rle_id()).to_series()
    table = records.to_arrow().combine_chunks()
    slices: list[Slice] = []
    start = 0
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", compression_level=-1), use_threads=False)
    with pa.ipc.new_file(str(path), table.schema, options=options) as writer:
        for length in numbers.rle().struct.field("len"):
            writer.write_table(table.slice(start, length))
            slices.append(Slice(path, len(slices), records["crate"][start], records["crate"][start + length - 1]))
            start += length
    return slices


def read_slices(slices: list[Slice], wanted: pl.Expr) -> pl.DataFrame:
    batches = [pl.DataFrame(schema=RECORD_COLUMNS).to_arrow()]
    for path, pieces in groupby(slices, attrgetter("path")):
        with pa.ipc.open_file(pa.memory_map(str(path)), options=pa.ipc.IpcReadOptions(use_threads=False)) as reader:
            batches.append(pa.Table.from_batches([reader.get_batch(piece.number) for piece in pieces]))
    return pl.DataFrame(pa.concat_tables(batches)).filter(wanted)
