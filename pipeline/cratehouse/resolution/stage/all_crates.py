"""The build's stage that resolves each crate's default version, unless the previous snapshot's lockfile still holds.

The crates that a group of partitions can lead to are loaded once and saved. Batches then solve its roots side by side.
"""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import polars as pl

from cratehouse.common.database import Connection, scalar
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import progress
from cratehouse.ingest.index.normalizing import Normalized
from cratehouse.ingest.index.numbered import handed_over
from cratehouse.resolution.engine.solver import is_worth_compiling
from cratehouse.resolution.model import Partitions
from cratehouse.resolution.resolver import Resolver
from cratehouse.resolution.stage.batches import Batch, idle_solvers, solve_batch
from cratehouse.resolution.stage.stale import find_stale_roots, solve_again
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.ranges import Range
from cratehouse.warehouse.schema.resolution import RESOLVED
from cratehouse.warehouse.staging import Staging, Written

_REGISTRY_BYTES_PER_ROOT = 8_000
_MOST_ROOTS_PER_BATCH = 5_000
# Merging fresh rows with kept ones takes longer than solving. After a release of serde, solving 44% of the crates and
# merging took 1.5 times as long as solving them all. In a small registry neither takes long.
_MOST_SHARE_TO_MERGE, _SMALL_REGISTRY = 0.25, 10_000
# The fresh rows are all held until they are merged.
_MERGING_BYTES_PER_ROOT = 100_000

# Whatever release or features a search chooses, it stays within these crates.
_REACHABLE = """
    WITH RECURSIVE
    edges AS MATERIALIZED (
        SELECT crate, dependency, bool_or(default_kind_bits & ~internal.kind_bit('dev') > 0) AS in_default
        FROM internal.uses
        WHERE kind_bits <> internal.kind_bit('dev')
        GROUP BY crate, dependency
    ),
    reached(crate) AS (
        SELECT dependency FROM edges SEMI JOIN group_roots USING (crate) WHERE in_default
        UNION
        SELECT dependency FROM edges SEMI JOIN reached USING (crate)
    )
    SELECT DISTINCT crate FROM reached"""


class Part(NamedTuple):
    number: int
    # Each `crate` with its `default_version`, in order.
    roots: pl.DataFrame


def resolve_crates(
    db: Connection, staging: Staging, normalized: Normalized, reusable: Snapshot | None, run_all: RunAll
) -> tuple[Written, int]:
    """Also returns the number of crates that had to be resolved."""
    ranges, crate_count = normalized.ranges, scalar(db, "SELECT count(*) FROM crates")
    if reusable:
        stale = find_stale_roots(db, reusable.path, normalized.changes)
        most = min(_MOST_SHARE_TO_MERGE * crate_count, staging.memory // _MERGING_BYTES_PER_ROOT)
        if crate_count <= _SMALL_REGISTRY or len(stale) <= most:
            rewritten = solve_again(db, staging, ranges, reusable, stale)
            return {table.name: rewritten for table in RESOLVED}, len(stale)
    _solve_all(db, staging, ranges, run_all)
    return {table.name: frozenset(range(len(ranges))) for table in RESOLVED}, crate_count


def _solve_all(db: Connection, staging: Staging, ranges: list[Range], run_all: RunAll) -> None:
    roots = pl.DataFrame(db.sql("SELECT crate, default_version FROM crates ORDER BY crate").to_arrow_table())
    partitions = Partitions(staging.snapshot, [each.first for each in ranges], partial(handed_over, staging.work))
    starts = [*roots["crate"].search_sorted(pl.Series(partitions.boundaries), side="left"), len(roots)]
    parts = [Part(each.number, roots[starts[each.number] : starts[each.number + 1]]) for each in ranges]
    compiled = is_worth_compiling(len(roots))
    with progress("crates resolved", len(roots)) as advance:
        for group in _evenly(parts, staging.memory // _REGISTRY_BYTES_PER_ROOT):
            registry = staging.work / f"registry-{uuid4()}"
            releases = _save_registry(db, Resolver(db, partitions), group, registry)
            batches = [
                Batch({part: releases[part] for part, _ in run}, registry, compiled, staging.snapshot, staging.work)
                for run in _evenly(group, _MOST_ROOTS_PER_BATCH, staging.workers)
            ]
            try:
                for count in run_all(solve_batch, batches):
                    advance(count)
            finally:
                idle_solvers.cache_clear()
            shutil.rmtree(registry)


def _save_registry(db: Connection, resolver: Resolver, group: list[Part], folder: Path) -> dict[int, list[int]]:
    """Returns the releases to solve, by the number of their partition."""
    roots = pl.concat(part.roots for part in group)
    with db.cursor() as cursor:
        cursor.register("group_roots", roots.to_arrow())
        reachable = {crate for (crate,) in cursor.sql(_REACHABLE).fetchall()}
    releases = resolver.save(folder, dict(roots.iter_rows()), reachable)
    return {part.number: [releases[crate] for crate in part.roots["crate"]] for part in group}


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
