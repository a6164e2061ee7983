"""Solves again the crates whose lockfile may differ from the one in the previous snapshot, and keeps the others."""

from pathlib import Path

import polars as pl
import pyarrow as pa

from cratehouse.common import shipped
from cratehouse.common.database import Connection, literal, query_on
from cratehouse.common.parallel import threaded
from cratehouse.resolution.model import Partitions, Request
from cratehouse.resolution.platforms import Platforms
from cratehouse.resolution.resolver import Resolver
from cratehouse.resolution.stage.tables import tables_of, write_part
from cratehouse.warehouse.ranges import Range, range_numbers
from cratehouse.warehouse.replacing import Replacement
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.resolution import LOCKFILES, REACH_COUNTS, RESOLVED, SEARCHES
from cratehouse.warehouse.schema.table import about
from cratehouse.warehouse.staging import Staging
from cratehouse.warehouse.table_files import read_table


def find_stale_roots(db: Connection, staging: Staging) -> pl.DataFrame:
    """Returns each `crate` whose lockfile may have changed, with its `default_version` and its old `digest`.

    The version is NULL if the crate is gone, and the digest if it is new. A lockfile can change only if a crate that
    its search looked at has changed. Any change to such a crate can matter, even a new release that is not chosen,
    because Cargo resolves the dependency with the fewest matching releases first.
    """
    changed = staging.changed_crates()
    with db.cursor() as cursor:
        locked, searches = (read_table(cursor, staging.published_files(table.name)) for table in (LOCKFILES, SEARCHES))
        # Given the names, DuckDB compares each text of a file's dictionary once, and skips the files that have none.
        names = ", ".join(map(literal, changed)) or "NULL"
        cursor.execute(f"CREATE TEMP VIEW holding AS SELECT root FROM {locked} WHERE crate IN ({names})")
        cursor.execute(f"CREATE TEMP VIEW searches AS FROM {searches}")
        query = shipped.query("resolution/stale_roots")
        return pl.DataFrame(query_on(cursor, query, changed=changed.to_frame().to_arrow()))


def solve_again(db: Connection, staging: Staging, previous: Path, stale: pl.DataFrame) -> None:
    """Resolves the `stale` crates, and writes the lockfiles that have changed into the snapshot being built.

    All other crates keep the lockfiles that they have in the `previous` snapshot.
    """
    # The resolver first loads the crates in the old lockfiles of these roots, and any other when a search asks for it.
    staging.keep_other_ranges(LOCKFILES.name)
    requests = [Request(*release) for release in stale.select("crate", "default_version").drop_nulls().iter_rows()]
    partitions = Partitions(staging.snapshot, staging.boundaries)
    # No name holds the resolver, so that its crates are freed before the merge.
    fresh = tables_of(Resolver(db, partitions).lock_many(requests, built_for=Platforms()))
    searches = fresh[SEARCHES.name]
    digests = pl.DataFrame({"crate": searches["root"].cast(pa.string()), "digest": searches["digest"]})
    changed = stale.join(digests, on=["crate", "digest"], how="anti")["crate"]
    if changed.is_empty() and all(own.as_before for own in staging.ranges):
        for table in RESOLVED:
            staging.keep(table.name)
        return

    # For each table whose ranges have to be written: the crates that get new rows there, and those rows.
    merged: dict[str, tuple[pl.Series, pa.Table]] = {}
    for name, solved in fresh.items():
        rows = about(solved, pl.col("crate").is_in(changed.implode()))
        if not name.startswith("internal."):
            merged[name] = changed, rows
        elif (replacement := Replacement(staging, name, changed)).fits:
            replacement.write(rows)
        else:
            merged[name] = replacement.crates, replacement.rows(rows)
    _merge(staging, previous, merged)


def _merge(staging: Staging, previous: Path, merged: dict[str, tuple[pl.Series, pa.Table]]) -> None:
    """Writes the file of each range in which a table has new rows, and links the others."""
    numbers = {name: set(range_numbers(staging.boundaries, crates)) for name, (crates, _) in merged.items()}

    def write(own: Range) -> None:
        names = [name for name in merged if own.number in numbers[name] or not own.as_before]
        tables = {name: TABLES[name].updated(previous, own, *merged[name]) for name in names}
        write_part(tables, staging.snapshot, own.number)

    list(threaded(write, staging.ranges, staging.workers))
    for name in [*merged, REACH_COUNTS.name]:
        staging.keep_other_ranges(name)
