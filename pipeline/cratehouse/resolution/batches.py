"""Resolves the stale crates with the macros that `resolve` is made of.

One graph serves a group of partitions. Its roots are walked in batches, each of which writes its own partitions.
"""

import shutil
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import polars as pl

from cratehouse.engine import Connection, copy_to, read_files
from cratehouse.layout import new_part, part_path
from cratehouse.loading import Loader
from cratehouse.modelling.runner import Runner
from cratehouse.normalize.planning import range_numbers
from cratehouse.resolution.stale import find_stale_roots
from cratehouse.resolution.tables import RESOLVED
from cratehouse.resolution.walking import Batch, Part, walk_batch
from cratehouse.staging import RunAll
from cratehouse.terminal import progress

# The memory that one root needs in a graph and in a walk, measured on the real index.
_GRAPH_BYTES_PER_ROOT = 12_000
_WALK_BYTES_PER_ROOT = 80_000

_GRAPH = {
    "roots": """
        SELECT crate, version, invalid_reason, []::VARCHAR[] AS requested, true AS defaults
        FROM versions
        SEMI JOIN (SELECT crate, default_version AS version FROM crates SEMI JOIN group_roots USING (crate))
            USING (crate, version)""",
    "packages": "FROM internal.packages('graph_roots', 'internal.picks')",
    "declarations": "FROM internal.declarations('graph_packages', 'internal.picks')",
    "fallbacks": "FROM internal.fallbacks('graph_packages', 'graph_declarations')",
    "steps": "FROM internal.steps('graph_roots', 'graph_packages', 'graph_declarations', 'graph_fallbacks')",
}


def resolve_crates(runner: Runner, loader: Loader, run_all: RunAll) -> int:
    """Returns the number of crates that had to be resolved."""
    db, staging = runner.db, runner.staging
    find_stale_roots(db, staging, loader.changes())
    stale = pl.DataFrame(db.sql("FROM stale_roots ORDER BY crate").to_arrow_table())
    stale = stale.with_columns(part=range_numbers(loader.boundaries, stale["crate"]))
    roots = dict(stale.group_by("part").agg("crate").iter_rows())

    previous = staging.reusable
    before = loader.earlier.manifest.boundaries if previous and loader.earlier else []
    old_ranges = set(pairwise([*before, None]))
    pending = []
    for number, (first, beyond) in enumerate(zip(loader.boundaries, [*loader.boundaries[1:], None], strict=True)):
        old = bisect_right(before, first) - 1
        if previous and (first, beyond) in old_ranges and number not in roots:
            for table in RESOLVED:
                new_part(staging.snapshot, table.name, number).hardlink_to(part_path(previous, table.name, old))
        else:
            pending.append(Part(number, first, beyond, roots.get(number, []), old if previous else None))

    graph = staging.work / "graph"
    share = staging.memory // staging.workers
    with progress("crates resolved", len(stale)) as advance:
        for group in _evenly(pending, staging.memory // _GRAPH_BYTES_PER_ROOT):
            _write_graph(db, group, graph)
            batches = [
                Batch(parts, graph, staging.snapshot, staging.reusable, share)
                for parts in _evenly(group, share // _WALK_BYTES_PER_ROOT, staging.workers)
            ]
            for count in run_all(walk_batch, batches):
                advance(count)
            shutil.rmtree(graph)
    for table in RESOLVED:
        runner.add_table(table)
    if pending:
        staging.changed |= {table.name for table in RESOLVED}
    return len(stale)


def _write_graph(db: Connection, group: list[Part], folder: Path) -> None:
    folder.mkdir()
    names = pl.DataFrame({"crate": [root for part in group for root in part.roots]}, {"crate": pl.String})
    db.register("group_roots", names.to_arrow())
    for name, query in _GRAPH.items():
        copy_to(db, query, folder / name)
        db.execute(f"CREATE OR REPLACE TEMP VIEW graph_{name} AS FROM {read_files([folder / name])}")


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
