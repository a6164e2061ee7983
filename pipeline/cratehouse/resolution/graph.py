"""The resolver's graph on disk, and the small part of it that a few roots can reach.

A walk builds several hash tables of its steps. Narrowing them first changes no answer and removes most of that cost.
"""

from pathlib import Path

import numpy as np
import polars as pl

from cratehouse.engine import Connection, copy_to, read_files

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
    # A requirement with fallbacks leads to all of them. It gets a vertex of its own, numbered after the nodes.
    "onward": """
        WITH nodes AS MATERIALIZED (
            SELECT node, row_number() OVER (ORDER BY node) - 1 AS vertex FROM (SELECT DISTINCT node FROM graph_steps)
        ),
        forks AS MATERIALIZED (
            SELECT *, row_number() OVER () - 1 + (SELECT count(*) FROM nodes) AS vertex
            FROM (
                SELECT DISTINCT requirement, target, request
                FROM graph_steps
                SEMI JOIN graph_fallbacks USING (requirement)
            )
        ),
        links AS (
            SELECT here.vertex, coalesce(forks.vertex, there.vertex) AS next
            FROM graph_steps AS step
            JOIN nodes AS here USING (node)
            LEFT JOIN forks USING (requirement, request)
            LEFT JOIN nodes AS there ON there.node = internal.node(step.target, step.request)
            UNION ALL
            SELECT forks.vertex, there.vertex
            FROM forks
            JOIN (FROM graph_fallbacks UNION SELECT requirement, target FROM forks) USING (requirement)
            JOIN nodes AS there ON there.node = internal.node(package, request)
        )
        SELECT vertex::INTEGER AS vertex, next::INTEGER AS next FROM links WHERE next IS NOT NULL ORDER BY vertex""",
}


def write_graph(db: Connection, roots: list[str], folder: Path) -> None:
    folder.mkdir()
    db.register("group_roots", pl.DataFrame({"crate": roots}, {"crate": pl.String}).to_arrow())
    for name, query in _TABLES.items():
        copy_to(db, query, folder / name)
        db.execute(f"CREATE OR REPLACE TEMP VIEW graph_{name} AS FROM {read_files([folder / name])}")


class Graph:
    def __init__(self, folder: Path) -> None:
        self.roots, self.steps, self.fallbacks, onward = (
            pl.read_parquet(folder / name, glob=False).rechunk() for name in ("roots", "steps", "fallbacks", "onward")
        )
        columns = ["package", "slot", "crate", "version", "links"]
        self.packages = pl.read_parquet(folder / "packages", columns=columns, glob=False).rechunk()
        self.roots = self.roots.join(self.packages.select("crate", "version", "package"), on=["crate", "version"])
        self.nodes, first_steps = np.unique(self.steps["node"].to_numpy(), return_index=True)
        self.step_offsets = np.append(first_steps, len(self.steps))
        self.next = onward["next"].to_numpy()
        vertex_count = max(len(self.nodes), self.next.max(initial=0) + 1)
        self.next_offsets = np.searchsorted(onward["vertex"].to_numpy(), np.arange(vertex_count + 1))

    def near(self, crates: list[str]) -> dict[str, pl.DataFrame]:
        """The arguments of `internal.lock` for these roots."""
        roots = self.roots.filter(pl.col("crate").is_in(crates))
        seen = np.zeros(len(self.next_offsets) - 1, dtype=bool)
        frontier = np.searchsorted(self.nodes, -roots["package"].to_numpy())
        while len(frontier):
            seen[frontier] = True
            reached = self.next[_spans(self.next_offsets, frontier)]
            frontier = np.unique(reached[~seen[reached]])
        steps = self.steps[_spans(self.step_offsets, np.flatnonzero(seen[: len(self.nodes)]))]
        fallbacks = self.fallbacks.join(steps, on="requirement", how="semi")
        numbers = pl.concat([steps["target"].drop_nulls(), fallbacks["package"]]).unique()
        return {
            "roots": roots.drop("package"),
            "packages": self.packages[numbers - 1],
            "steps": steps,
            "fallbacks": fallbacks,
        }


def _spans(offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """All positions from `offsets[row]` up to `offsets[row + 1]`, for each row."""
    lengths = offsets[rows + 1] - offsets[rows]
    return np.asarray(np.repeat(offsets[rows + 1] - lengths.cumsum(), lengths) + np.arange(lengths.sum()))
