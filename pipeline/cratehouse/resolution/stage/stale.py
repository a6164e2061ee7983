"""Solves again the crates whose lockfile may differ from the one in the previous snapshot, and keeps the others."""

from pathlib import Path

import polars as pl

from cratehouse.common.database import Connection, read_files
from cratehouse.common.parallel import threaded
from cratehouse.resolution.model import Partitions, Request
from cratehouse.resolution.resolver import Resolver
from cratehouse.resolution.stage.tables import tables_of, write_part
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.ranges import Range, keep_other_parts
from cratehouse.warehouse.schema.resolution import CONSULTED, RESOLVED, SOLVED
from cratehouse.warehouse.staging import Staging, crates_listed_in


def find_stale_roots(db: Connection, previous: Path, changes: list[Path]) -> pl.DataFrame:
    """Each `crate`, with its `default_version`. That is NULL for a crate that is gone, whose rows must go too.

    A search reads nothing but the crates that it consults. Any change to one of them can matter, even a new release
    that is not chosen: the number of candidates decides which need is taken first.
    """
    query = f"""
        WITH changed AS MATERIALIZED ({crates_listed_in(changes)}),
        stale AS (
            FROM changed
            UNION
            SELECT unnest(roots) FROM {read_files(parts(previous, CONSULTED.name))} SEMI JOIN changed USING (crate)
        )
        SELECT crate, default_version FROM stale LEFT JOIN crates USING (crate) ORDER BY crate"""
    return pl.DataFrame(db.sql(query).to_arrow_table())


def solve_again(
    db: Connection, staging: Staging, ranges: list[Range], previous: Snapshot, stale: pl.DataFrame
) -> frozenset[int]:
    """Returns the parts that were written."""
    # The resolver first loads the crates in the old lockfiles of these roots, and any other when a search asks for it.
    for table in RESOLVED:
        keep_other_parts(ranges, (), previous, staging.snapshot, table.name)
    pending = [each for each in ranges if not each.as_before or len(stale.filter(each.holds("crate")))]
    if not pending:
        return frozenset()
    resolver = Resolver(db, Partitions(staging.snapshot, [each.first for each in ranges]))
    fresh = tables_of(resolver.lock_many([Request(*release) for release in stale.drop_nulls().iter_rows()]))

    def write(own: Range) -> None:
        tables = {each.name: each.updated(previous.path, own, stale["crate"], fresh[each.name]) for each in SOLVED}
        write_part(tables, staging.snapshot, staging.work, own.number)

    list(threaded(write, pending, staging.workers))
    return frozenset(each.number for each in pending)
