"""Solves the roots of some partitions and writes their parts. It needs only paths, so it can run in another process."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from queue import LifoQueue
from threading import Lock

import numpy as np
import polars as pl
import pyarrow as pa

from cratehouse.common.parallel import cores
from cratehouse.resolution.columns import Columns
from cratehouse.resolution.registry import Registry
from cratehouse.resolution.solver import Member, Root, Solver
from cratehouse.warehouse.ranges import Range
from cratehouse.warehouse.schema.resolution import (
    LOCKED_EDGES,
    LOCKFILES,
    PASSED_OVER,
    REPEATED_CRATES,
    RESOLUTIONS,
    RESOLVED,
)
from cratehouse.warehouse.schema.table import Rows, Table

_making_solvers = Lock()


@dataclass(frozen=True)
class Part:
    range: Range
    # The crates to resolve again or to drop, in order. The others keep their rows from the previous snapshot.
    stale: pl.Series


@dataclass(frozen=True)
class Batch:
    # With each part, the numbers in the registry of the releases to solve, in the order of their crates.
    parts: list[tuple[Part, list[int]]]
    # Holds every crate that the roots can lead to.
    registry: Path
    compiled: bool
    snapshot: Path
    previous: Path | None


def solve_batch(batch: Batch) -> int:
    with _making_solvers:
        solvers = idle_solvers(batch.registry, batch.compiled)
    for part, releases in batch.parts:
        solver = solvers.get()
        try:
            results = list(solver.solve([Root([Member(each)]) for each in releases]))
        finally:
            solvers.put(solver)
        pieces = [_tables(Columns(solved)) for solved in results]
        for table in RESOLVED:
            fresh = pa.concat_tables(piece[table.name] for piece in pieces) if pieces else table.empty()
            table.write(_with_kept_rows(batch, part, table, fresh), batch.snapshot, part.range.number)
    return sum(len(part.stale) for part, _ in batch.parts)


@lru_cache(maxsize=1)
def idle_solvers(registry: Path, compiled: bool) -> LifoQueue[Solver]:
    """One for each core. The batches of a process share them, because filling a solver's cache takes a second."""
    opened, solvers = Registry.open(registry), LifoQueue[Solver]()
    for _ in range(cores()):
        solvers.put(Solver(opened, _refuse_to_load, compiled))
    return solvers


def _refuse_to_load(crates: list[str]) -> None:
    raise AssertionError(f"The registry of a batch lacks {crates}.")


def _tables(columns: Columns) -> dict[str, pa.Table]:
    solved, rows = columns.solved, columns.rows_by_name()
    variants, results = solved["row_variant"][rows], columns.result_of_row
    roots = columns.names_of(columns.release_of_row[solved["result_last_row"] - columns.row_counts])
    packages = columns.names_of(solved["variant_release"])
    keys = [*(names.take(results) for names in roots), *(names.take(variants) for names in packages)]
    places = [solved["row_depth"][rows], *columns.names_of(solved["row_parent"][rows])]
    lockfiles = pa.table([*keys, *places, columns.features().take(variants)], list(LOCKFILES.columns))

    has_edges = (np.diff(solved["variant_last_edge"], prepend=0) > 0)[variants]
    edges = pa.table([*keys, columns.edges().dictionary_encode().take(variants)], list(LOCKED_EDGES.columns))

    examples, versions = columns.repeated_crates(rows)
    repeated = [*(names.take(results[examples]) for names in roots), packages[0].take(solved["row_variant"][examples])]

    verdicts = columns.verdict_columns() | {"package_count": columns.row_counts.astype(np.int32)}
    resolutions = pa.table({"crate": roots[0], "version": roots[1]} | verdicts)
    return {
        LOCKFILES.name: lockfiles,
        LOCKED_EDGES.name: edges.filter(has_edges),
        RESOLUTIONS.name: resolutions.select(list(RESOLUTIONS.columns)),
        PASSED_OVER.name: pa.table([roots[0], columns.passed_over()], list(PASSED_OVER.columns)),
        REPEATED_CRATES.name: pa.table([*repeated, versions], list(REPEATED_CRATES.columns)),
    }


def _with_kept_rows(batch: Batch, part: Part, table: Table, fresh: Rows) -> Rows:
    if batch.previous is None or part.range.previous_part is None:
        return fresh
    root = next(iter(table.columns))
    kept = part.range.holds(root) & ~pl.col(root).is_in(part.stale.implode())
    return table.merged(table.read(batch.previous, part.range.previous_part).filter(kept), fresh)
