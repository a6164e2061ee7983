"""Refreshes a warehouse after each real hour of the index's last three days, and compares it with a fresh build."""

import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import polars as pl

import inputs
from cratehouse import connect
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.schema import TABLES
from measuring import Cost, cratehouse, mean, note, query, row
from queries import ABOUT_ONE_CRATE, ABOUT_THE_REGISTRY

# Each hour is named by how many hours before the index's last commit it ends.
ALL_HOURS, THIRTY_HOURS = range(71, -1, -1), range(55, 25, -1)


class Refresh(NamedTuple):
    cost: Cost
    # Of the Parquet files that the snapshot before did not have.
    megabytes: float


def measure(reference: Path, scratch: Path) -> None:
    scratch.mkdir()
    original, repository = reference / "index.git", scratch / "index.git"
    refreshed, fresh = scratch / "refreshed", scratch / "fresh"

    def whole_build(data: Path) -> Cost:
        shutil.rmtree(data, ignore_errors=True)
        return cratehouse("build", "--direct", "--data", data, repository, "--advisories", reference / "advisory-db")

    refreshes = {}
    with inputs.clone_behind(original, repository, _commits_in(original, len(ALL_HOURS))):
        # Whole builds before, among and after the refreshes make up for a drift in the machine's speed.
        builds = [whole_build(refreshed)]
        for hour in ALL_HOURS:
            inputs.move_head(original, repository, _commits_in(original, hour))
            refreshes[hour] = _refresh(refreshed)
            print(f"Hour {hour}: {refreshes[hour]}", file=sys.stderr)
            if hour in (THIRTY_HOURS[-1], ALL_HOURS[-1]):
                builds.append(whole_build(fresh))
    row("Mean of three whole builds from git, with the advisories", whole := mean(*builds))
    for hours in (THIRTY_HOURS, [hour for hour in ALL_HOURS if hour not in THIRTY_HOURS]):
        name = "30 hours in a row" if hours is THIRTY_HOURS else f"the other {len(hours)} hours"
        costs, written = zip(*map(refreshes.get, hours), strict=True)
        by_time = sorted(costs, key=lambda cost: cost.seconds)
        row(f"Mean refresh of {name}, which writes {fmean(written):.0f} MB", mean(*costs), whole, "whole build")
        row("Their median", by_time[len(costs) // 2], whole, "whole build")
        row(f"Their worst. The most that one writes is {max(written):.0f} MB", by_time[-1], whole, "whole build")
    _compare(refreshed, fresh)


def _commits_in(original: Path, hours: int) -> int:
    """Counts the commits of the index's last hours."""
    times = subprocess.check_output(["git", "-C", original, "log", "--first-parent", "--format=%ct"]).split()
    return sum(int(time) > int(times[0]) - 3600 * hours for time in times)


def _refresh(data: Path) -> Refresh:
    before = _sizes(data)
    cost = cratehouse("build", "--direct", "--data", data)
    return Refresh(cost, sum(size for checksum, size in _sizes(data).items() if checksum not in before) / 1e6)


def _sizes(data: Path) -> dict[str, int]:
    return {part.sha256: part.size for part in _manifest(data).parts}


def _manifest(data: Path) -> Manifest:
    return Manifest.load(data / "parquet" / "current")


def _compare(refreshed: Path, fresh: Path) -> None:
    """Checks that two warehouses have the same rows, apart from their past, and compares their files and queries."""
    past = {name for name, table in TABLES.items() if table.is_history or name.endswith("_history")}
    tables = [entry.name for entry in _manifest(fresh).entries if entry.kind == "table" and entry.name not in past]
    public = [name for name in tables if "." not in name]
    with connect(refreshed) as one, connect(fresh) as other:
        # The rows of `internal.reach_counts` depend on where the partitions begin.
        for name in {*tables, "reach"} - {"internal.reach_counts"}:
            hashed = f"SELECT count(*), sum(hash(each)) FROM {name} AS each"
            assert one.sql(hashed).fetchall() == other.sql(hashed).fetchall(), f"`{name}` differs."
        for name in public:
            assert _folder_hash(refreshed, name) == _folder_hash(fresh, name), f"The folder `{name}` differs."
        note(f"Then all {len(tables)} tables equal a fresh build's, and so do the {len(public)} public ones in Polars")
        files, fresh_files = (len(_manifest(data).parts) for data in (refreshed, fresh))
        note(f"It has {files:,} files, and the fresh build {fresh_files:,}")
        costs = {sql: (query(one, sql, 5), query(other, sql, 5)) for sql in ABOUT_ONE_CRATE + ABOUT_THE_REGISTRY}
    total, fresh_total = (Cost(sum(cost.seconds for cost in side)) for side in zip(*costs.values(), strict=True))
    row(f"The {len(costs)} queries of the section `queries` together", total, fresh_total, "the fresh build's")
    for sql, (cost, fresh_cost) in costs.items():
        if cost.seconds > 1.2 * fresh_cost.seconds:
            row(f"Over a fifth slower: `{sql}`", cost, fresh_cost, "the fresh build's")


def _folder_hash(data: Path, table: str) -> tuple[int, int]:
    rows = pl.scan_parquet(data / "parquet" / "current" / table / "*.parquet")
    return rows.select(pl.len(), pl.struct(pl.all()).hash().sum().alias("sum")).collect(engine="streaming").row(0)
