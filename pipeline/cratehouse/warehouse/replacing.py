"""Gives some crates new rows in an internal table by writing one small file, and shares the table's other files.

That file comes last, and replaces what the others have about those crates. `table_files.py` says how it is read.
"""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cratehouse.common.database import scratch_cursor
from cratehouse.common.dictionaries import concatenated
from cratehouse.common.parquet_types import metadata_value
from cratehouse.warehouse.layout import new_part
from cratehouse.warehouse.schema.table import about, read_arrow, write_arrow
from cratehouse.warehouse.staging import Staging
from cratehouse.warehouse.table_files import IS_REPLACED, REPLACES_KEY

# Every refresh writes the file again, so it must stay small. The edges of this many lockfiles take 2 MB.
MOST_CRATES = 5_000


class Replacement:
    """The crates of one table whose rows have changed, in this refresh or an earlier one, since it was written."""

    def __init__(self, staging: Staging, table: str, changed: pl.Series) -> None:
        """`changed` has the crates that get new rows now. The table's first column must name the crate."""
        self._staging, self._table, self._shared = staging, table, staging.published_files(table)
        self.crates, self._earlier = changed, list[pa.Table]()
        with scratch_cursor() as db:
            if metadata_value(db, self._shared[-1], REPLACES_KEY):
                rows = read_arrow(self._shared.pop())
                rows = about(rows, ~pl.col("crate").is_in(changed.implode()))
                self.crates = pl.concat([changed, pl.Series(rows.filter(rows[IS_REPLACED])[0].cast(pa.string()))])
                self._earlier = [rows.filter(pc.invert(rows[IS_REPLACED])).drop_columns(IS_REPLACED)]

    @property
    def fits(self) -> bool:
        """Whether one small file will do. If not, the caller has to write the table's other files again."""
        return len(self.crates) <= MOST_CRATES and all(own.as_before for own in self._staging.ranges)

    def rows(self, fresh: pa.Table) -> pa.Table:
        """Returns the rows of all `crates`, given the `fresh` rows of those that changed now."""
        return concatenated([*self._earlier, fresh])

    def write(self, fresh: pa.Table) -> None:
        """Puts the table into the new snapshot, with the `fresh` rows for the crates that changed now."""
        column, rows = fresh.column_names[0], self.rows(fresh)
        empty: Sequence[pa.Array] = [pa.nulls(len(self.crates), dtype) for dtype in fresh.schema.types[1:]]
        named = pa.table([self.crates.sort().to_arrow(), *empty], fresh.column_names)
        both = [
            some.append_column(IS_REPLACED, pa.repeat(is_replaced, len(some)))
            for some, is_replaced in ((rows, False), (named, True))
        ]
        self._staging.place(self._shared, self._table)
        path = new_part(self._staging.snapshot, self._table, len(self._shared))
        write_arrow(concatenated(both), path, {REPLACES_KEY: column})
