"""Resolves the stale crates with the macros that `resolve` is made of.

One graph serves a group of partitions. Its roots are walked in batches, each of which writes its own partitions.
"""

import shutil
from collections.abc import Iterator
from uuid import uuid4

import polars as pl

from cratehouse.engine import scalar
from cratehouse.layout import new_part, part_path
from cratehouse.loading import Loader
from cratehouse.modelling.runner import Runner
from cratehouse.resolution.graph import write_graph
from cratehouse.resolution.stale import find_stale_roots
from cratehouse.resolution.tables import RESOLVED
from cratehouse.resolution.walker import Walker
from cratehouse.resolution.walking import Batch, Part, walk_batch
from cratehouse.staging import RunAll
from cratehouse.terminal import progress

# The memory that one root needs while its graph is made, measured on the real index.
_GRAPH_BYTES_PER_ROOT = 13_500
# The same while it is walked. Larger batches spread the cost of planning.
_WALK_BYTES_PER_ROOT = 120_000
_MOST_ROOTS_PER_BATCH = 10_000


def resolve_crates(runner: Runner, loader: Loader, run_all: RunAll) -> int:
    """Returns the number of crates that had to be resolved."""
    db, staging = runner.db, runner.staging
    find_stale_roots(db, staging, loader.changes())
    stale = pl.DataFrame(db.sql("FROM stale_roots ORDER BY crate").to_arrow_table())["crate"]
    starts = [*stale.search_sorted(pl.Series(loader.boundaries), side="left"), len(stale)]

    previous = staging.reusable
    pending = []
    for each in loader.ranges:
        roots = stale[starts[each.number] : starts[each.number + 1]]
        if previous and each.previous_part is not None and each.as_before and roots.is_empty():
            for table in RESOLVED:
                kept = part_path(previous, table.name, each.previous_part)
                new_part(staging.snapshot, table.name, each.number).hardlink_to(kept)
        else:
            pending.append(Part(each, roots))

    batch_roots = min(staging.memory // staging.workers // _WALK_BYTES_PER_ROOT, _MOST_ROOTS_PER_BATCH)
    most_roots = staging.memory // _GRAPH_BYTES_PER_ROOT
    narrow = scalar(db, "SELECT count(*) FROM crates") > most_roots
    with progress("crates resolved", len(stale)) as advance:
        for group in _evenly(pending, most_roots):
            # A worker knows a graph by its path.
            graph = staging.work / f"graph-{uuid4()}"
            write_graph(db, pl.concat(part.roots for part in group), graph, narrow)
            batches = [
                Batch(parts, graph, staging.snapshot, staging.reusable, staging.memory // 2)
                for parts in _evenly(group, batch_roots, staging.workers)
            ]
            try:
                for count in run_all(walk_batch, batches):
                    advance(count)
            finally:
                Walker.release()
            shutil.rmtree(graph)
    for table in RESOLVED:
        runner.add_table(table)
    if pending:
        staging.changed |= {table.name for table in RESOLVED}
    return len(stale)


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
