"""Solves again the crates whose lockfile may differ from the one in the previous snapshot, and keeps the others."""

from pathlib import Path

import polars as pl

from cratehouse.common import shipped
from cratehouse.common.database import Connection, read_files
from cratehouse.common.parallel import threaded
from cratehouse.resolution.model import Partitions, Request
from cratehouse.resolution.platforms import Platforms
from cratehouse.resolution.resolver import Resolver
from cratehouse.resolution.stage.tables import tables_of, write_part
from cratehouse.warehouse.ranges import Range
from cratehouse.warehouse.schema.resolution import CONSULTED, RESOLVED, SOLVED
from cratehouse.warehouse.staging import Staging


def find_stale_roots(db: Connection, staging: Staging) -> pl.DataFrame:
    """Returns each `crate` whose lockfile may have changed, with its `default_version`, which is NULL if it is gone.

    A lockfile can change only if a crate that its search looked at has changed. Any change to such a crate can matter,
    even a new release that is not chosen, because Cargo resolves the dependency with the fewest matching releases
    first.
    """
    with db.cursor() as cursor:
        cursor.register("changed", staging.changed_crates().to_frame().to_arrow())
        cursor.execute(f"CREATE TEMP VIEW consulted AS FROM {read_files(staging.published_files(CONSULTED.name))}")
        return pl.DataFrame(cursor.sql(shipped.query("resolution/stale_roots")).to_arrow_table())


def solve_again(db: Connection, staging: Staging, previous: Path, stale: pl.DataFrame) -> None:
    """Resolves the `stale` crates, and writes their lockfiles into the snapshot being built.

    All other crates keep the lockfiles that they have in the `previous` snapshot.
    """
    # The resolver first loads the crates in the old lockfiles of these roots, and any other when a search asks for it.
    for table in RESOLVED:
        staging.keep_other_ranges(table.name)
    pending = [own for own in staging.ranges if not own.as_before or len(stale.filter(own.holds("crate")))]
    if not pending:
        return
    resolver = Resolver(db, Partitions(staging.snapshot, staging.boundaries))
    requests = [Request(*release) for release in stale.drop_nulls().iter_rows()]
    fresh = tables_of(resolver.lock_many(requests, built_for=Platforms()))

    def write(own: Range) -> None:
        tables = {table.name: table.updated(previous, own, stale["crate"], fresh[table.name]) for table in SOLVED}
        write_part(tables, staging.snapshot, own.number)

    list(threaded(write, pending, staging.workers))
