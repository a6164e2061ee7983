"""Resolves the stale crates with the macros that `resolve` is made of.

One graph serves a group of partitions. Its roots are walked in batches, each of which writes its own partitions.
"""

import shutil
from collections.abc import Iterator
from uuid import uuid4

import polars as pl

from cratehouse.common.database import Connection, scalar
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import progress
from cratehouse.ingest.index.normalizing import Normalized
from cratehouse.resolution.graph import write_graph
from cratehouse.resolution.stale import find_stale_roots
from cratehouse.resolution.walker import Walker
from cratehouse.resolution.walking import Batch, Part, walk_batch
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.ranges import keep_other_parts
from cratehouse.warehouse.schema.resolution import RESOLVED
from cratehouse.warehouse.staging import Staging, Written

# The memory that one root needs while its graph is made, measured on the real index.
_GRAPH_BYTES_PER_ROOT = 13_500
# The same while it is walked. Larger batches spread the cost of planning.
_WALK_BYTES_PER_ROOT = 120_000
_MOST_ROOTS_PER_BATCH = 10_000


def resolve_crates(
    db: Connection, staging: Staging, normalized: Normalized, reusable: Snapshot | None, run_all: RunAll
) -> tuple[Written, int]:
    """Also returns the number of crates that had to be resolved."""
    previous, ranges = reusable.path if reusable else None, normalized.ranges
    find_stale_roots(db, previous, normalized.changes)
    stale = pl.DataFrame(db.sql("FROM stale_roots ORDER BY crate").to_arrow_table())["crate"]
    starts = [*stale.search_sorted(pl.Series([each.first for each in ranges]), side="left"), len(stale)]
    parts = [Part(each, stale[starts[each.number] : starts[each.number + 1]]) for each in ranges]
    pending = [part for part in parts if len(part.roots) or not (previous and part.range.as_before)]
    rewritten = frozenset(part.range.number for part in pending)
    for table in RESOLVED:
        keep_other_parts(ranges, rewritten, reusable, staging.snapshot, table.name)

    batch_roots = min(staging.memory // staging.workers // _WALK_BYTES_PER_ROOT, _MOST_ROOTS_PER_BATCH)
    most_roots = staging.memory // _GRAPH_BYTES_PER_ROOT
    narrow = scalar(db, "SELECT count(*) FROM crates") > most_roots
    with progress("crates resolved", len(stale)) as advance:
        for group in _evenly(pending, most_roots):
            # A worker knows a graph by its path.
            graph = staging.work / f"graph-{uuid4()}"
            write_graph(db, pl.concat(part.roots for part in group), graph, narrow)
            batches = [
                Batch(parts, graph, staging.snapshot, previous, staging.memory // 2)
                for parts in _evenly(group, batch_roots, staging.workers)
            ]
            try:
                for count in run_all(walk_batch, batches):
                    advance(count)
            finally:
                Walker.release()
            shutil.rmtree(graph)
    return {table.name: rewritten for table in RESOLVED}, len(stale)


def _evenly(parts: list[Part], most_roots: int, multiple: int = 1) -> Iterator[list[Part]]:
    """Cuts `parts` into runs with about equally many roots: as few runs as will do, rounded up to a `multiple`."""
    total = sum(len(part.roots) + 1 for part in parts)
    count = -(-total // (most_roots * multiple)) * multiple
    runs: dict[int, list[Part]] = {}
    before = 0
    for part in parts:
        runs.setdefault(before * count // total, []).append(part)
        before += len(part.roots) + 1
    return iter(runs.values())
