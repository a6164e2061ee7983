"""Writes the graph that a group of roots is walked over."""

from pathlib import Path

import polars as pl

from cratehouse.engine import Connection, copy_to, read_files

WALKED = ("roots", "packages", "steps", "fallbacks")
_TABLES = {
    "roots": """
        SELECT crate, version, invalid_reason, []::VARCHAR[] AS requested, true AS defaults
        FROM versions
        SEMI JOIN (SELECT crate, default_version AS version FROM crates SEMI JOIN group_roots USING (crate))
            USING (crate, version)""",
    "packages": "FROM internal.packages('graph_roots', 'internal.picks') ORDER BY package",
    "declarations": "FROM internal.declarations('graph_packages', 'internal.picks')",
    "fallbacks": "FROM internal.fallbacks('graph_packages', 'graph_declarations')",
    "steps": """
        FROM internal.steps('graph_roots', 'graph_packages', 'graph_declarations', 'graph_fallbacks') ORDER BY node""",
}


def write_graph(db: Connection, roots: list[str], folder: Path) -> None:
    folder.mkdir()
    db.register("group_roots", pl.DataFrame({"crate": roots}, {"crate": pl.String}).to_arrow())
    for name, query in _TABLES.items():
        if name in WALKED:
            copy_to(db, query, folder / name)
            db.execute(f"CREATE OR REPLACE TEMP VIEW graph_{name} AS FROM {read_files([folder / name])}")
        else:
            db.execute(f"CREATE OR REPLACE TEMP TABLE graph_{name} AS {query}")
    db.execute("DROP TABLE graph_declarations")
