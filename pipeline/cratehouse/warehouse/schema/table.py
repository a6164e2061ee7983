"""The declaration of a table, and how its parts are read and written."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cratehouse.common.columns import Columns
from cratehouse.common.files import writing
from cratehouse.warehouse.layout import new_part, part_path, parts

Rows: TypeAlias = pl.DataFrame | pa.Table

OF_A_RELEASE = ("(crate, version) -> versions (crate, version)",)
# A reader skips whole groups. With this size, loading a lockfile's crates takes a third less time than with one group
# for each part, and a scan of a whole table 5% more.
_ROWS_PER_GROUP = 32_768
# Given an index of the pages within a group, DuckDB skips those too, which takes off another two fifths. Polars cannot
# cut pages by their number of rows.
_ROWS_PER_PAGE = 4_096


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: Columns
    key: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    # Descriptions of the columns that mean something narrower here than in the glossary.
    notes: dict[str, str] = field(default_factory=dict)
    # Part N of every partitioned table holds the same range of crate names, in the table's first column.
    partitioned: bool = False
    # Whether its rows accumulate from build to build, so that it cannot be rebuilt from the sources.
    is_history: bool = False
    # Whether the solver looks a few hundred crates up among its millions of rows.
    has_page_index: bool = False

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.columns)

    def conform(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(pl.col(name).cast(dtype) for name, dtype in self.columns.items())

    def read(self, snapshot: Path, part: int = 0) -> pl.DataFrame:
        return pl.read_parquet(part_path(snapshot, self.name, part), glob=False)

    def scan(self, snapshot: Path) -> pl.LazyFrame:
        return pl.scan_parquet(parts(snapshot, self.name), glob=False)

    def merged(self, kept: pl.DataFrame, fresh: Rows) -> pl.DataFrame:
        """Both are in key order, and so is the result. No value of the first column may be in both."""
        return kept.merge_sorted(self.conform(pl.DataFrame(fresh)), next(iter(self.columns)))

    def write(self, rows: Rows, snapshot: Path, part: int = 0) -> None:
        """`rows` must be in key order. An Arrow table has exactly the columns, and may hold dictionaries."""
        with writing(new_part(snapshot, self.name, part)) as path:
            if not isinstance(rows, pl.DataFrame):
                _write_arrow(rows, path, write_statistics=list(self.columns)[:1])
            elif self.has_page_index:
                pages = {"row_group_size": _ROWS_PER_GROUP, "max_rows_per_page": _ROWS_PER_PAGE}
                _write_arrow(self.conform(rows).to_arrow(), path, write_page_index=True, **pages)
            else:
                self.conform(rows).write_parquet(path, compression_level=1, row_group_size=_ROWS_PER_GROUP)


def _write_arrow(rows: pa.Table, path: Path, **options: object) -> None:
    # Without Arrow's own schema in the file, a dictionary reads back as plain text.
    pq.write_table(rows, path, store_schema=False, compression="zstd", compression_level=1, **options)
