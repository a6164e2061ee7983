"""Writes the graph that a group of roots is walked over."""

from pathlib import Path

import polars as pl

from cratehouse.common.database import Connection, copy_to, joins_as_written, read_files

TABLES = {
    "roots": """
        SELECT crate, version, invalid_reason, []::VARCHAR[] AS requested, true AS defaults
        FROM (FROM versions WHERE crate IN (FROM group_roots))
        SEMI JOIN (SELECT crate, default_version AS version FROM crates SEMI JOIN group_roots USING (crate))
            USING (crate, version)""",
    "packages": "FROM internal.packages('graph_roots', 'graph_picks') ORDER BY package",
    "fallbacks": "FROM internal.fallbacks('graph_packages', 'graph_declarations')",
    "steps": """
        FROM internal.steps('graph_roots', 'graph_packages', 'graph_declarations', 'graph_fallbacks') ORDER BY node""",
}
_DECLARATIONS = "CREATE TEMP TABLE graph_declarations AS FROM internal.declarations('graph_packages', 'graph_picks')"
_ALL_PICKS = "CREATE TEMP VIEW graph_picks AS FROM internal.picks"
_NEAR_PICKS = """
    CREATE TEMP TABLE IF NOT EXISTS crate_edges AS
    SELECT DISTINCT hash(crate) AS crate, hash(dependency) AS dependency
    FROM internal.uses
    WHERE kind_bits <> internal.kind_bit('dev');

    CREATE TEMP TABLE graph_picks AS
    WITH RECURSIVE near(crate) AS (
        SELECT dependency FROM crate_edges WHERE crate IN (SELECT hash(crate) FROM group_roots)
        UNION
        SELECT dependency FROM near JOIN crate_edges USING (crate)
    )
    FROM internal.picks WHERE hash(dependency) IN (FROM near)
"""


def write_graph(db: Connection, roots: pl.Series, folder: Path, narrow: bool) -> None:
    """The macros hold every picked release in memory. `narrow` leaves out the crates that no root can lead to."""
    folder.mkdir()
    db.register("group_roots", roots.to_frame("crate").to_arrow())
    # The planner takes the result of a recursion for huge, and would hash whole tables in its place.
    with joins_as_written(db):
        db.execute(_NEAR_PICKS if narrow else _ALL_PICKS)
        _write(db, "roots", folder)
        _write(db, "packages", folder)
    db.execute(_DECLARATIONS)
    _write(db, "fallbacks", folder)
    _write(db, "steps", folder)
    db.execute(f"DROP TABLE graph_declarations; DROP {'TABLE' if narrow else 'VIEW'} graph_picks")


def _write(db: Connection, name: str, folder: Path) -> None:
    copy_to(db, TABLES[name], folder / name)
    db.execute(f"CREATE OR REPLACE TEMP VIEW graph_{name} AS FROM {read_files([folder / name])}")
