"""Finds the crates whose lockfile may differ from the one in the previous snapshot."""

from pathlib import Path

import polars as pl

from cratehouse.common.database import Connection, read_files
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.resolution import LOCKFILES, PASSED_OVER


def find_stale_roots(db: Connection, previous: Path | None, changes: list[Path]) -> pl.Series:
    """In order. They include the crates that are gone, whose rows must go too.

    A search reads nothing but the crates in its lockfile and those that it passed over. Any change to one of them can
    matter, even a new release that is not chosen: the number of candidates decides which need is taken first.
    """
    if not previous:
        query = "SELECT crate FROM crates"
    elif not changes:
        return pl.Series("crate", dtype=pl.String)
    else:
        query = f"""
            WITH changed AS MATERIALIZED (SELECT crate FROM {read_files(changes)})
            FROM changed
            UNION
            SELECT root FROM {read_files(parts(previous, LOCKFILES.name))} SEMI JOIN changed USING (crate)
            UNION
            SELECT root
            FROM (SELECT root, unnest(crates) AS crate FROM {read_files(parts(previous, PASSED_OVER.name))})
            SEMI JOIN changed USING (crate)"""
    return pl.DataFrame(db.sql(query).to_arrow_table())["crate"].sort()
