"""The build's stage that resolves each crate's default version, unless the previous snapshot's lockfile still holds.

The crates that a group of partitions can lead to are loaded once and saved. Batches then solve its roots side by side.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import polars as pl

from cratehouse.common.database import Connection, scalar
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import progress
from cratehouse.ingest.index.normalizing import Normalized
from cratehouse.resolution.batches import Batch, Part, idle_solvers, solve_batch
from cratehouse.resolution.crate_loader import Loader
from cratehouse.resolution.scans import Scan, scan_of_parts
from cratehouse.resolution.solver import is_worth_compiling
from cratehouse.resolution.stale import find_stale_roots
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.ranges import keep_other_parts
from cratehouse.warehouse.schema.resolution import RESOLVED
from cratehouse.warehouse.staging import Staging, Written

_REGISTRY_BYTES_PER_ROOT = 8_000
_MOST_ROOTS_PER_BATCH = 5_000
# Merging fresh rows with kept ones takes longer than solving. After a release of serde, solving 44% of the crates and
# merging took 1.5 times as long as solving them all. In a small registry neither takes long.
_MOST_SHARE_TO_MERGE, _SMALL_REGISTRY = 0.25, 10_000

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


def resolve_crates(
    db: Connection, staging: Staging, normalized: Normalized, reusable: Snapshot | None, run_all: RunAll
) -> tuple[Written, int]:
    """Also returns the number of crates that had to be resolved."""
    previous, ranges = reusable.path if reusable else None, normalized.ranges
    stale = find_stale_roots(db, previous, normalized.changes)
    crate_count = scalar(db, "SELECT count(*) FROM crates")
    if previous and crate_count > _SMALL_REGISTRY and len(stale) > _MOST_SHARE_TO_MERGE * crate_count:
        return resolve_crates(db, staging, normalized, None, run_all)
    starts = [*stale.search_sorted(pl.Series([each.first for each in ranges]), side="left"), len(stale)]
    parts = [Part(each, stale[starts[each.number] : starts[each.number + 1]]) for each in ranges]
    pending = [part for part in parts if len(part.stale) or not (previous and part.range.as_before)]
    rewritten = frozenset(part.range.number for part in pending)
    for table in RESOLVED:
        keep_other_parts(ranges, rewritten, reusable, staging.snapshot, table.name)

    scan = scan_of_parts(staging.snapshot, [each.first for each in ranges])
    compiled = is_worth_compiling(len(stale))
    with progress("crates resolved", len(stale)) as advance:
        for group in _evenly(pending, staging.memory // _REGISTRY_BYTES_PER_ROOT):
            registry = staging.work / f"registry-{uuid4()}"
            releases = _save_registry(db, scan, group, registry)
            batches = [
                Batch(
                    [(part, releases[part.range.number]) for part in run],
                    registry,
                    compiled,
                    staging.snapshot,
                    previous,
                )
                for run in _evenly(group, _MOST_ROOTS_PER_BATCH, staging.workers)
            ]
            try:
                for count in run_all(solve_batch, batches):
                    advance(count)
            finally:
                idle_solvers.cache_clear()
            shutil.rmtree(registry)
    return {table.name: rewritten for table in RESOLVED}, len(stale)


def _save_registry(db: Connection, scan: Scan, group: list[Part], folder: Path) -> dict[int, list[int]]:
    """Returns the releases to solve, by the number of their partition. A crate that is gone has none."""
    loader = Loader(scan)
    with db.cursor() as cursor:
        cursor.register("group_roots", pl.concat(part.stale for part in group).to_frame("crate").to_arrow())
        defaults = dict(
            cursor.sql("SELECT crate, default_version FROM crates SEMI JOIN group_roots USING (crate)").fetchall()
        )
        reachable = {crate for (crate,) in cursor.sql(_REACHABLE).fetchall()}
        only_roots = {crate: version for crate, version in defaults.items() if crate not in reachable}
        loader.load(cursor, reachable | only_roots.keys(), only_roots)
    loader.save(folder)
    releases = dict(zip(defaults, loader.find_releases([*defaults], [*defaults.values()]).tolist(), strict=True))
    return {part.range.number: [releases[crate] for crate in part.stale if crate in releases] for part in group}


def _evenly(parts: list[Part], most_roots: int, multiple: int = 1) -> Iterator[list[Part]]:
    """Cuts `parts` into runs with about equally many roots: as few runs as will do, rounded up to a `multiple`."""
    total = sum(len(part.stale) + 1 for part in parts)
    count = -(-total // (most_roots * multiple)) * multiple
    runs: dict[int, list[Part]] = {}
    before = 0
    for part in parts:
        runs.setdefault(before * count // total, []).append(part)
        before += len(part.stale) + 1
    return iter(runs.values())
