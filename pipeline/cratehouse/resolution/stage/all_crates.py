"""Resolves each crate's default version in a build, unless its lockfile in the last snapshot is up to date.

The crates are taken in large groups. All that a group can depend on is loaded once and saved to the disk. Several
threads or processes then resolve the group's crates from that copy.
"""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import polars as pl

from cratehouse.common import shipped
from cratehouse.common.database import Connection, scalar
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import progress
from cratehouse.ingest.index.numbered import handed_over
from cratehouse.resolution.engine.solver import is_worth_compiling
from cratehouse.resolution.model import Partitions
from cratehouse.resolution.resolver import Resolver
from cratehouse.resolution.stage.batches import SolverBatch, idle_solvers, solve_batch
from cratehouse.resolution.stage.stale import find_stale_roots, solve_again
from cratehouse.warehouse.staging import Staging

_REGISTRY_BYTES_PER_ROOT = 8_000
_MOST_ROOTS_PER_BATCH = 5_000
# Merging fresh rows with kept ones takes longer than solving. After a release of serde, solving 44% of the crates and
# merging took 1.5 times as long as solving them all. In a small registry neither takes long.
_MOST_SHARE_TO_MERGE, SMALL_REGISTRY = 0.25, 10_000
# The fresh rows are all held until they are merged.
_MERGING_BYTES_PER_ROOT = 100_000


class _Roots(NamedTuple):
    """The crates whose lockfiles are to be solved in one partition, which is an alphabetical range of crates."""

    number: int
    # Each `crate` with its `default_version`, in order.
    roots: pl.DataFrame


def resolve_crates(db: Connection, staging: Staging, run_all: RunAll) -> int:
    """Writes each crate's lockfile into the snapshot being built, and returns how many crates had to be resolved.

    The others keep their lockfile from the previous snapshot.
    """
    crate_count: int = scalar(db, "SELECT count(*) FROM crates")
    if staging.reusable:
        stale = find_stale_roots(db, staging)
        most = min(_MOST_SHARE_TO_MERGE * crate_count, staging.memory // _MERGING_BYTES_PER_ROOT)
        if crate_count <= SMALL_REGISTRY or len(stale) <= most:
            solve_again(db, staging, staging.reusable.path, stale)
            return len(stale)
    _solve_all(db, staging, run_all)
    return crate_count


def _solve_all(db: Connection, staging: Staging, run_all: RunAll) -> None:
    roots = pl.DataFrame(db.sql("SELECT crate, default_version FROM crates ORDER BY crate").to_arrow_table())
    partitions = Partitions(staging.snapshot, staging.boundaries, partial(handed_over, staging.work))
    starts = [*roots["crate"].search_sorted(pl.Series(partitions.boundaries), side="left"), len(roots)]
    parts = [_Roots(number, roots[start:end]) for number, (start, end) in enumerate(pairwise(starts))]
    compiled = is_worth_compiling(len(roots))
    with progress("crates resolved", len(roots)) as advance:
        for group in _evenly(parts, staging.memory // _REGISTRY_BYTES_PER_ROOT):
            registry = staging.work / f"registry-{uuid4()}"
            releases = _save_registry(db, Resolver(db, partitions), group, registry)
            batches = [
                SolverBatch({part: releases[part] for part, _ in run}, registry, compiled, staging.snapshot)
                for run in _evenly(group, _MOST_ROOTS_PER_BATCH, staging.workers)
            ]
            try:
                for count in run_all(solve_batch, batches):
                    advance(count)
            finally:
                idle_solvers.cache_clear()
            shutil.rmtree(registry)


def _save_registry(db: Connection, resolver: Resolver, group: list[_Roots], folder: Path) -> dict[int, list[int]]:
    """Saves to `folder` the solver's arrays with every crate that the crates in `group` can depend on, directly or not.

    `group` has several partitions, which are alphabetical ranges of crates. Returns, for each partition, the numbers in
    those arrays of the releases to resolve.
    """
    roots = pl.concat(part.roots for part in group)
    with db.cursor() as cursor:
        cursor.register("group_roots", roots.to_arrow())
        reachable = {crate for (crate,) in cursor.sql(shipped.query("resolution/reachable_crates")).fetchall()}
    releases = resolver.save(folder, dict(roots.iter_rows()), reachable)
    return {part.number: [releases[crate] for crate in part.roots["crate"]] for part in group}


def _evenly(parts: list[_Roots], most_roots: int, multiple: int = 1) -> Iterator[list[_Roots]]:
    """Splits a list of partitions into groups of neighbours, with about equally many crates to resolve in each group.

    It aims for the fewest groups that have about `most_roots` crates at most, with their number rounded up to a
    multiple of `multiple`.
    """
    total = sum(len(part.roots) + 1 for part in parts)
    count = -(-total // (most_roots * multiple)) * multiple
    runs: dict[int, list[_Roots]] = {}
    before = 0
    for part in parts:
        runs.setdefault(before * count // total, []).append(part)
        before += len(part.roots) + 1
    return iter(runs.values())
