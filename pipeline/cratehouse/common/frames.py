"""Runs a query of `sql/queries/` on Polars frames."""

from collections.abc import Mapping

import polars as pl

from cratehouse.common import shipped
from cratehouse.common.database import scratch_cursor


def query_frames(name: str, parameters: Mapping[str, object] | None = None, **tables: pl.DataFrame) -> pl.DataFrame:
    """Returns the rows of the query `name`, which reads each of the `tables` under the name of its keyword."""
    with scratch_cursor() as db:
        for table, rows in tables.items():
            db.register(table, rows.to_arrow())
        return pl.DataFrame(db.sql(shipped.query(name), params=parameters).to_arrow_table())
