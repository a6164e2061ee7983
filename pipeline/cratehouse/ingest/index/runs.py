"""Keeps the index lines that a build has read in temporary files, from which any crates can be read back cheaply.

A run is one saved batch of lines, sorted by crate. It stores each distinct fragment of text ("piece") once, and each
line as the numbers of its pieces (see `parsing/pieces.py`), which takes a third of the space. It is not compressed, so
reading some crates touches only their bytes.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from cratehouse.common.arrow_files import map_arrow, write_arrow
from cratehouse.common.columns import TEXT, Columns
from cratehouse.common.dictionaries import spans
from cratehouse.parsing.pieces import flattened, joined
from cratehouse.parsing.scanner import RECORD_COLUMNS, Scanned

# One row per crate, source and run that holds some of its records, with the first one's row, their number and size.
CONTENTS: Columns = {
    "crate": TEXT,
    "source": pl.Int32,
    "run": pl.Int32,
    "start": pl.Int64,
    "records": pl.Int64,
    "size": pl.Int64,
}


def runs_in(work: Path) -> Path:
    return work / "runs"


def write_run(scanned: Scanned, work: Path, run: int) -> pl.DataFrame:
    """Saves a batch of index lines, sorted by crate, in temporary files with the number `run`.

    Returns for each crate and source the row at which its lines start there, their number and their size.
    """
    records = scanned.records.sort("crate", "source", maintain_order=True)
    write_arrow(records.drop("record").to_arrow(), runs_in(work) / f"{run}-records.arrow")
    write_arrow(scanned.pieces.to_arrow(), runs_in(work) / f"{run}-pieces.arrow")
    contents = (
        records.select("crate", "source", size=pl.col("record").str.len_bytes().cast(pl.Int64))
        .with_row_index("start")
        .group_by("crate", "source")
        .agg(pl.min("start"), pl.sum("size"), records=pl.len())
        .with_columns(run=run)
    )
    # Through Arrow, the names stop pointing into the batch's text, which can then be freed.
    return pl.DataFrame(contents.select(pl.col(name).cast(dtype) for name, dtype in CONTENTS.items()).to_arrow())


def read_slices(work: Path, slices: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Reads back index lines that `write_run` saved. Each row of `slices` names a batch, a first row and a count.

    Returns the records, and the distinct fragments of text from which their lines are put together.
    """
    empty = pl.DataFrame(schema=RECORD_COLUMNS).drop("record")
    tables, pieces = [empty.to_arrow()], [pl.DataFrame(schema={"text": TEXT, "kind": pl.UInt8}).to_arrow()]
    count = 0
    for (run,), of_run in slices.sort("run", "start").group_by("run", maintain_order=True):
        whole = map_arrow(runs_in(work) / f"{run}-records.arrow")
        # `take` copies, so that a few rows do not hold on to the whole file.
        rows = whole.take(spans(of_run["start"].to_numpy(), of_run["records"].to_numpy()))
        numbers, offsets = flattened(pl.Series(rows["pieces"]))
        used = pa.array(numbers).dictionary_encode()
        renumbered = pa.LargeListArray.from_arrays(offsets, used.indices.to_numpy() + np.int32(count))
        tables.append(rows.set_column(rows.column_names.index("pieces"), "pieces", renumbered))
        pieces.append(map_arrow(runs_in(work) / f"{run}-pieces.arrow").take(used.dictionary))
        count += len(used.dictionary)
    records, all_pieces = pl.DataFrame(pa.concat_tables(tables)), pa.concat_tables(pieces)
    lines = joined(all_pieces["text"].combine_chunks(), records["pieces"])
    return records.with_columns(record=lines), pl.DataFrame(all_pieces)
