"""The declaration of a table, and how its numbered Parquet files ("parts") are read and written."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cratehouse.common.columns import Columns
from cratehouse.common.dictionaries import ranks, with_dictionaries
from cratehouse.common.files import writing
from cratehouse.common.parquet_types import TYPES_KEY
from cratehouse.warehouse.layout import new_part, part_path, parts
from cratehouse.warehouse.ranges import Range

Rows: TypeAlias = pl.DataFrame | pa.Table
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

OF_A_RELEASE = ("(crate, version) -> versions (crate, version)",)
# A reader skips whole groups. With this size, loading a lockfile's crates takes a third less time than with one group
# for each part, and a scan of a whole table 5% more.
_ROWS_PER_GROUP = 32_768
# Given an index of the pages within a group, DuckDB skips those too, which takes off another two fifths. Polars cannot
# cut pages by their number of rows.
_ROWS_PER_PAGE = 4_096
# Iceberg and Delta have no unsigned types. Each has here its name in SQL and the type that a model stores it in too.
_UNSIGNED: dict[object, tuple[str, pl.DataType]] = {
    pl.UInt64: ("UBIGINT", pl.Decimal(20, 0)),
    pl.UInt32: ("UINTEGER", pl.Int64()),
}


@dataclass(frozen=True)
class Table:
    """A table that Python code writes, as opposed to one that a SQL model makes."""

    name: str
    description: str
    columns: Columns
    key: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    # Descriptions of the columns that mean something narrower here than in the glossary.
    notes: dict[str, str] = field(default_factory=dict)
    # The tables that the task which writes it reads. The flow's graph and `describe` both follow this.
    made_from: tuple[str, ...] = ()
    # Part N of every partitioned table holds the same range of crate names, in the table's first column.
    partitioned: bool = False
    # Whether its rows accumulate from build to build, so that it cannot be rebuilt from the sources.
    is_history: bool = False
    # Whether the solver looks a few hundred crates up among its millions of rows.
    has_page_index: bool = False
    rows_per_group: int = _ROWS_PER_GROUP

    @property
    def unsigned(self) -> Columns:
        """The columns whose files hold a wider, signed type."""
        return {name: dtype for name, dtype in self.columns.items() if dtype in _UNSIGNED}

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.columns)

    def conform(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(pl.col(name).cast(dtype) for name, dtype in self.columns.items())

    def cast_back(self, stored: Frame) -> Frame:
        """Gives rows that were read from the table's files their declared types."""
        return stored.with_columns(pl.col(name).cast(dtype) for name, dtype in self.unsigned.items())

    def read(self, snapshot: Path, part: int = 0) -> pl.DataFrame:
        return self.cast_back(pl.read_parquet(part_path(snapshot, self.name, part), glob=False))

    def scan(self, snapshot: Path) -> pl.LazyFrame:
        return self.cast_back(pl.scan_parquet(parts(snapshot, self.name), glob=False))

    def updated(self, previous: Path, own: Range, crates: pl.Series, fresh: Rows) -> Rows:
        """Returns the table's rows for the crate names in the alphabetical range `own`, after some `crates` changed.

        Those get the `fresh` rows, and all others keep their rows from the `previous` snapshot. If `fresh` is an Arrow
        table, it may also hold crates outside that range, and its crates may be in any order.
        """
        assert own.previous_part is not None
        first = next(iter(self.columns))
        if isinstance(fresh, pl.DataFrame):
            old = self.read(previous, own.previous_part)
            return old.filter(own.holds(first), ~pl.col(first).is_in(crates.implode())).merge_sorted(fresh, first)
        path = part_path(previous, self.name, own.previous_part)
        # Only the numbers of the texts are then moved, and the writer need not find the distinct ones again.
        with pq.ParquetFile(path, read_dictionary=[column.path for column in pq.read_metadata(path).schema]) as file:
            kept = file.read(use_threads=False)
        kept = _about(kept, own.holds("crate") & ~pl.col("crate").is_in(crates.implode()))
        rows = pa.concat_tables(
            [kept, with_dictionaries(_about(fresh, own.holds("crate"))).cast(kept.schema)]
        ).combine_chunks()
        return with_dictionaries(rows.take(np.argsort(ranks(rows[first]).to_numpy(), kind="stable")))

    def write(self, rows: Rows, snapshot: Path, part: int = 0) -> None:
        """Writes `rows` as the table's Parquet file with the number `part`.

        The rows must be sorted by the table's key, and an Arrow table must have exactly the table's columns.
        """
        with writing(new_part(snapshot, self.name, part)) as path:
            if isinstance(rows, pl.DataFrame) and not self.has_page_index:
                self._write_polars(rows, path)
                return
            assert not self.unsigned, "Only Polars writes the metadata by which a column is cast back."
            pq.write_table(
                self.conform(rows).to_arrow() if isinstance(rows, pl.DataFrame) else rows,
                path,
                # Without Arrow's own schema in the file, a dictionary reads back as plain text.
                store_schema=False,
                compression="zstd",
                compression_level=1,
                # Statistics on every column add a quarter to the time of the write, and at most 2% to a large table.
                write_statistics=list(self.columns)[:1] if self.name.startswith("internal.") else True,
                write_batch_size=_ROWS_PER_PAGE,
                row_group_size=self.rows_per_group,
                max_rows_per_page=_ROWS_PER_PAGE if self.has_page_index else None,
                write_page_index=self.has_page_index,
            )

    def _write_polars(self, rows: pl.DataFrame, path: Path) -> None:
        types = {name: _UNSIGNED[dtype] for name, dtype in self.unsigned.items()}
        stored = self.conform(rows).cast({name: signed for name, (_, signed) in types.items()})
        metadata = {TYPES_KEY: json.dumps({name: in_sql for name, (in_sql, _) in types.items()})} if types else None
        try:
            # Equal rows must give equal bytes, which they do not if they are held in other chunks.
            stored.rechunk().write_parquet(
                path, compression_level=1, row_group_size=self.rows_per_group, metadata=metadata
            )
        except pl.exceptions.ComputeError:
            # Polars drops the system's reason when a write fails in a header or the footer. One more write gives it.
            with path.open("ab") as file:
                file.write(bytes(1 << 16))
            raise


def _about(rows: pa.Table, condition: pl.Expr) -> pa.Table:
    """Filters rows by a condition on `crate`, which is their first column and is stored as a dictionary."""
    crates = rows.column(0).combine_chunks()
    meets = pl.DataFrame({"crate": crates.dictionary}).select(condition).to_series().to_arrow()
    return rows.filter(pc.take(meets, crates.indices))
