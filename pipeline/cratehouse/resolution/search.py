"""The two graph searches of `sql/resolution/search/`, on arrays, for thousands of roots at once.

A recursive query spends several hash lookups on each step that each root takes. These macros give the same
rows by sorting. They hold none of Cargo's rules, and the SQL that does runs on either pair.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from cratehouse.common.database import Connection
from cratehouse.resolution.breadth_first import breadth_first, look_up, spans

_REQUEST = 2**32 - 1
_OVERRIDES = "STRUCT(root INTEGER, requirement UBIGINT, package INTEGER)[]"
_NODES = "STRUCT(root INTEGER, node BIGINT)[]"
_MEMBERS = "STRUCT(root INTEGER, package INTEGER, depth INTEGER, parent INTEGER)[]"
_MACROS = """
    CREATE SCHEMA IF NOT EXISTS internal;

    CREATE MACRO internal.reach(walkers, steps, overrides, only_forced) AS TABLE
    SELECT unnest(search_reach(
        (SELECT list({root: root}) FROM query_table(walkers)),
        (SELECT list({root: root, requirement: requirement, package: package}) FROM query_table(overrides)),
        only_forced
    ), max_depth := 2);

    CREATE MACRO internal.shortest_paths(walkers, nodes, steps, overrides) AS TABLE
    SELECT unnest(search_shortest_paths(
        (SELECT list({root: root}) FROM query_table(walkers)),
        (SELECT list({root: root, node: node}) FROM query_table(nodes)),
        (SELECT list({root: root, requirement: requirement, package: package}) FROM query_table(overrides))
    ), max_depth := 2);
"""


class Search:
    """A place of the search is one number: the walker's position among the walkers, then `bits` for a vertex."""

    def __init__(self, steps: pl.DataFrame, fallbacks: pl.DataFrame) -> None:
        """`steps` is in the order of `node`."""
        steps = steps.filter(pl.col("target").is_not_null())
        self.targets, self.requests = steps["target"].to_numpy(), steps["request"].to_numpy()
        self.forced, self.make_edges = (steps["live_count"] == 1).to_numpy(), self.requests <= 1
        # Only a requirement with fallbacks is ever overridden. The others all get the number after those.
        self.requirements = fallbacks.select("requirement").unique().with_row_index("choice")
        choices = steps.select("requirement", "request").join(
            self.requirements, on="requirement", how="left", maintain_order="left"
        )
        self.choices = choices["choice"].fill_null(len(self.requirements)).to_numpy()

        others = choices.drop_nulls().unique().join(fallbacks, on="requirement")
        sources, ends = steps["node"].to_numpy(), _node(self.targets, self.requests)
        nodes = np.concatenate([sources, ends, _node(others["package"].to_numpy(), others["request"].to_numpy())])
        packages = np.arange(max(nodes.max(initial=0) >> 32, 0) + 1)
        rare = nodes[(nodes < 0) | (nodes & _REQUEST > 1)]
        # A vertex is a position in `nodes`, which holds the requests 0 and 1 of every package.
        self.nodes = pl.Series(np.concatenate([rare, packages << 32, packages << 32 | 1])).unique().sort().to_numpy()
        self.first_vertices = np.searchsorted(self.nodes, packages << 32)
        self.offsets = np.append(np.searchsorted(sources, self.nodes), len(sources))
        self.ends = self._vertices(ends)
        self.bits = len(self.nodes).bit_length()

    def lend_to(self, db: Connection) -> None:
        """The macros ignore their argument `steps`, which must name the steps given here."""
        roots = "STRUCT(root INTEGER)[]"
        for function, parameters, result in (
            (self.reach, [roots, _OVERRIDES, "BOOLEAN"], _NODES),
            (self.shortest_paths, [roots, _NODES, _OVERRIDES], _MEMBERS),
        ):
            db.create_function(
                f"search_{function.__name__}",
                _on_lists(function),
                list(map(db.sqltype, parameters)),
                result,
                type=PythonUDFType.ARROW,
                null_handling=FunctionNullHandling.SPECIAL,
                side_effects=True,
            )
        db.execute(_MACROS)

    def reach(self, walkers: pl.DataFrame, overrides: pl.DataFrame, only_forced: bool) -> pl.DataFrame:
        roots = np.sort(walkers["root"].to_numpy())
        overridden = self._overriding(roots, overrides)

        def follow(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            walker, vertex = self._apart(places)
            origin, step = self._steps(vertex, self.forced if only_forced else None)
            walker, ends = walker[origin], self.ends[step]
            moved, packages = overridden(walker, step)
            ends[moved] = self._vertices(_node(packages, self.requests[step[moved]]))
            return origin, walker << self.bits | ends

        starts = self._places(roots, roots, np.searchsorted(self.nodes, -roots.astype(np.int64)))
        walker, vertex = self._apart(breadth_first(starts, follow).places[len(starts) :])
        return pl.DataFrame({"root": roots[walker], "node": self.nodes[vertex]})

    def shortest_paths(self, walkers: pl.DataFrame, nodes: pl.DataFrame, overrides: pl.DataFrame) -> pl.DataFrame:
        """Here a place holds a package, and leads wherever one of its reached nodes does."""
        roots = np.sort(walkers["root"].to_numpy())
        overridden = self._overriding(roots, overrides)
        held = self._places(roots, nodes["root"].to_numpy(), self._vertices(nodes["node"].to_numpy()))
        holder, vertices = self._apart(np.sort(held))
        owners = holder << self.bits | self.nodes[vertices] >> 32

        def follow(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            place, own = spans(np.searchsorted(owners, places), np.searchsorted(owners, places, side="right"))
            origin, step = self._steps(vertices[own], self.make_edges)
            walker, children = holder[own][origin], self.targets[step]
            moved, packages = overridden(walker, step)
            children[moved] = packages
            return place[origin], walker << self.bits | children

        found = breadth_first(self._places(roots, roots, roots), follow)
        (walker, package), (_, parent) = self._apart(found.places), self._apart(found.origins)
        members = pl.DataFrame({"root": roots[walker], "package": package, "depth": found.depths, "parent": parent})
        return members.cast(pl.Int32).with_columns(parent=pl.when(pl.col("depth") > 0).then("parent"))

    def _steps(self, vertices: np.ndarray, allowed: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The steps out of `vertices`, each after the position of its vertex."""
        origin, step = spans(self.offsets[vertices], self.offsets[vertices + 1])
        if allowed is None:
            return origin, step
        kept = np.flatnonzero(allowed[step])
        return origin[kept], step[kept]

    def _overriding(
        self, roots: np.ndarray, overrides: pl.DataFrame
    ) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """A function from walkers and their steps to the positions that are overridden, and the package of each."""
        overrides = overrides.join(self.requirements, on="requirement").sort("root", "choice")
        choices, packages = overrides["choice"].to_numpy(), overrides["package"].to_numpy()
        size = len(self.requirements) + 1
        keys = np.searchsorted(roots, overrides["root"].to_numpy()) * size + choices
        concerned = np.isin(roots, overrides["root"].to_numpy())
        chosen = np.bincount(choices, minlength=size) > 0

        def overridden(walker: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            at = np.flatnonzero(concerned[walker])
            at = at[chosen[self.choices[step[at]]]]
            found, is_there = look_up(walker[at] * size + self.choices[step[at]], keys)
            return at[is_there], packages[found[is_there]]

        return overridden

    def _vertices(self, nodes: np.ndarray) -> np.ndarray:
        requests = nodes & _REQUEST
        vertices: np.ndarray = self.first_vertices[nodes >> 32] + requests
        features = np.flatnonzero(requests > 1)
        vertices[features] = np.searchsorted(self.nodes, nodes[features])
        return vertices

    def _places(self, roots: np.ndarray, root: np.ndarray, vertex: np.ndarray) -> np.ndarray:
        walkers = np.zeros(roots.max(initial=0) + 1, np.int64)
        walkers[roots] = np.arange(len(roots)) << self.bits
        return np.asarray(walkers.take(root) | vertex)

    def _apart(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return places >> self.bits, places & ((1 << self.bits) - 1)


def _node(packages: np.ndarray, requests: np.ndarray) -> np.ndarray:
    return np.asarray(packages.astype(np.int64) << 32 | requests)


def _on_lists(function: Callable[..., pl.DataFrame]) -> Callable[..., pa.Array]:
    """DuckDB hands a function one row, in which each table is a list of structs."""

    def call(first: pa.ChunkedArray, second: pa.ChunkedArray, third: pa.ChunkedArray) -> pa.Array:
        arguments = [
            pl.Series(column.combine_chunks().flatten()).struct.unnest()
            if pa.types.is_list(column.type)
            else column[0].as_py()
            for column in (first, second, third)
        ]
        rows = function(*arguments).rechunk().to_struct().to_arrow()
        return pa.ListArray.from_arrays([0, len(rows)], rows)

    return call
