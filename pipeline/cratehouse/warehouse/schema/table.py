"""The declaration of a table, and how its numbered Parquet files ("parts") are read and written."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cratehouse.common.columns import Columns
from cratehouse.common.dictionaries import concatenated, encoded, ranks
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
    # Part N of every partitioned table holds the same range of crate names, in the table's first column. One more part
    # may follow, with recent rows about crates of any range.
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

    def scan_files(self, files: list[Path]) -> pl.LazyFrame:
        """Scans some of the table's files, which may be none."""
        return self.cast_back(pl.scan_parquet(files, glob=False)) if files else self.empty().lazy()

    def updated(self, previous: Path, own: Range, crates: pl.Series, fresh: Rows) -> Rows:
        """Returns the table's rows for the crate names in the alphabetical range `own`, after some `crates` changed.

        Those get the `fresh` rows, and all others keep their rows from the `previous` snapshot. If `fresh` is an Arrow
        table, it may also hold crates outside that range, and its crates may be in any order.
        """
        assert own.previous_part is not None
        first = next(iter(self.columns))
        if isinstance(fresh, pl.DataFrame):
            old = self.read(previous, own.previous_part).filter(
                own.holds(first), ~pl.col(first).is_in(crates.implode())
            )
            return old.merge_sorted(self.conform(fresh), first)
        kept = read_arrow(part_path(previous, self.name, own.previous_part))
        kept = about(kept, own.holds("crate") & ~pl.col("crate").is_in(crates.implode()))
        rows = concatenated([kept, about(fresh, own.holds("crate"))])
        return rows.take(np.argsort(ranks(rows[first]).to_numpy(), kind="stable"))

    def write(self, rows: Rows, snapshot: Path, part: int = 0) -> None:
        """Writes `rows` as the table's Parquet file with the number `part`.

        The rows must be sorted by the table's key, and an Arrow table must have exactly the table's columns.
        """
        path = new_part(snapshot, self.name, part)
        if isinstance(rows, pl.DataFrame) and not self.has_page_index:
            with writing(path):
                self._write_polars(rows, path)
            return
        assert not self.unsigned, "Only Polars writes the metadata by which a column is cast back."
        write_arrow(
            self.conform(rows).to_arrow() if isinstance(rows, pl.DataFrame) else rows,
            path,
            # Statistics on every column add a quarter to the time of the write, and at most 2% to a large table.
            has_all_statistics=not self.name.startswith("internal."),
            has_page_index=self.has_page_index,
            rows_per_group=self.rows_per_group,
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


def read_arrow(path: Path) -> pa.Table:
    """Reads a Parquet file with its texts as dictionaries, so that the writer need not find the distinct ones again."""
    with pq.ParquetFile(path, read_dictionary=[column.path for column in pq.read_metadata(path).schema]) as file:
        return file.read(use_threads=False)


def write_arrow(
    rows: pa.Table,
    path: Path,
    metadata: Mapping[str, str] = {},
    has_all_statistics: bool = False,
    has_page_index: bool = False,
    rows_per_group: int | None = None,
) -> None:
    """Writes a Parquet file. By default it has statistics only on its first column."""
    # Pages that no index lets a reader skip are best large: `lockfiles` is then written in a quarter less time.
    rows_per_page = _ROWS_PER_PAGE if has_page_index else 1 << 20
    with (
        writing(path),
        pq.ParquetWriter(
            path,
            rows.schema,
            # Without Arrow's own schema in the file, a dictionary reads back as plain text.
            store_schema=False,
            compression="zstd",
            compression_level=1,
            write_statistics=has_all_statistics or rows.column_names[:1],
            write_batch_size=rows_per_page,
            max_rows_per_page=rows_per_page,
            write_page_index=has_page_index,
        ) as writer,
    ):
        writer.write_table(rows, rows_per_group)
        if metadata:
            writer.add_key_value_metadata(metadata)


def about(rows: pa.Table, condition: pl.Expr) -> pa.Table:
    """Filters rows by a condition on `crate`, which stands for their first column. That is stored as a dictionary."""
    crates = encoded(rows.column(0))
    meets = pl.DataFrame({"crate": crates.dictionary}).select(condition).to_series().to_arrow()
    return rows.filter(pc.take(meets, crates.indices))
