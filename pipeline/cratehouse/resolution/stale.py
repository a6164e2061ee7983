"""Finds the crates whose lockfile may differ from the one in the previous snapshot."""

from pathlib import Path

from cratehouse.common.database import Connection, read_files
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.resolution import LOCKFILES, NOTES


def find_stale_roots(db: Connection, previous: Path | None, changes: list[Path]) -> None:
    """Makes the table `stale_roots`. It also names the crates that are gone, whose rows must go too."""
    if not previous:
        db.execute("CREATE TEMP TABLE stale_roots AS SELECT crate FROM crates")
        return
    changed = f"SELECT crate FROM {read_files(changes)}" if changes else "SELECT crate FROM crates WHERE false"

    def old(table: str) -> str:
        return read_files(parts(previous, table))

    # A pick can change while its own crate does not: a yank further down may have made a dead end of it.
    db.execute(f"""
        CREATE TEMP TABLE stale_roots AS
        WITH moved AS MATERIALIZED (
            {changed}
            UNION
            SELECT dependency
            FROM internal.picks AS now
            JOIN {old("internal.picks")} AS before USING (requirement, dependency)
            WHERE (now.release, now.live_count, now.problem) IS DISTINCT FROM
                (before.release, before.live_count, before.problem)
        )
        FROM moved
        UNION
        SELECT root FROM {old(LOCKFILES.name)} SEMI JOIN moved USING (crate)
        UNION
        SELECT root
        FROM (SELECT crate AS root, unnest(consulted) AS crate FROM {old(NOTES.name)})
        SEMI JOIN moved USING (crate)
    """)
