"""The sections about users' models.

`models` has what the shipped history costs, `preview`, and a table model that resolves every release. `incremental` has
what it costs to add rows to a small and to a large incremental model.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from cratehouse import connect
from cratehouse.builder.options import BuildOptions
from cratehouse.common.parallel import cores, threaded
from cratehouse.flows import run_build
from cratehouse.models.history import History
from inputs import clone_behind
from measuring import Cost, cratehouse, median, row, timed

SMALL = "SELECT crate, dependent_count FROM crates ORDER BY dependent_count DESC, crate LIMIT 100"
# Cargo cannot be asked for a yanked release. The rows are drawn first, and then their whole lockfiles are compared.
DRAWN = """
    WITH drawn AS (
        SELECT root, root_version FROM every_lockfile
        SEMI JOIN versions ON versions.crate = root AND versions.version = root_version AND NOT yanked
        ORDER BY hash(root, root_version, crate, version) LIMIT 1000
    )
    SELECT root, root_version, min(status), map(list(crate || ' ' || version), list(depth)), min(row_count)
    FROM every_lockfile
    JOIN (SELECT root, root_version, count(*) AS row_count FROM drawn GROUP BY ALL) USING (root, root_version)
    GROUP BY root, root_version"""

GROWING = """-- key: id
-- incremental: true
CREATE TABLE growing AS
SELECT {key} AS id, n, {build} AS build, TIMESTAMP '2020-01-01' + to_seconds(n) AS seen_at
FROM ({numbers}) AS given (n) {condition}"""
ADDED, SMALL_MODEL, LARGE_MODEL, REPEATS = 1_000, 1_000, 10_000_000, 3
# For each kind of key: its expression, and for each case its name, its number of changed rows and its condition.
INCREMENTS = {
    "ascending numbers as keys": ("n", [("", 0, ""), (", and changing 100", 100, "")]),
    "hashes as keys": (
        "md5(n::VARCHAR)",
        [
            ("", 0, ""),
            (", found by a join with the model", 0, "ANTI JOIN growing ON growing.id = md5(given.n::VARCHAR)"),
            (", and changing 100", 100, ""),
            (", and changing 1,000", 1_000, ""),
        ],
    ),
}


def lockfiles_of(condition: str) -> str:
    """Returns a model that resolves each release which meets a condition."""
    return f"""
        CREATE TABLE every_lockfile AS
        SELECT name AS root, vers AS root_version, crate, version, depth, status
        FROM (SELECT crate AS name, version AS vers FROM versions WHERE {condition}) AS asked,
            resolve(asked.name, asked.vers)"""


def measure(reference: Path, scratch: Path, commits_of_a_refresh: int) -> None:
    scratch.mkdir()
    repository, data = scratch / "index.git", scratch / "data"
    options = BuildOptions([repository], data, advisories=reference / "advisory-db")

    with clone_behind(reference / "index.git", repository, commits_of_a_refresh):
        whole, history = _build_and_its_history(options)
    row("Whole build from git, with the advisories", whole)
    row("The shipped history in it", history, whole, "that build")
    _, history = _build_and_its_history(options)
    row(f"The shipped history in a refresh after {commits_of_a_refresh} commits", history, whole, "that build")

    (small := scratch / "most_used.sql").write_text(f"-- key: crate\nCREATE TABLE most_used AS {SMALL}")
    row("`sql` with a small query", query := median(lambda: cratehouse("sql", SMALL, "--data", data)))
    preview = median(lambda: cratehouse("preview", small, "--data", data))
    row("`preview` of that query as a table with a key", preview, query, "`sql`")

    (models := scratch / "models").mkdir()
    (models / "every_lockfile.sql").write_text(lockfiles_of("true"))
    cost = cratehouse("build", "--direct", "--models", models, "--data", data)
    with connect(data) as db:
        [(rows,)] = db.execute("SELECT count(*) FROM every_lockfile").fetchall()
        row(f"Adding a table model that resolves every release ({rows:,} rows)", cost, whole, "whole build")
        drawn = db.execute(DRAWN).fetchall()
    _compare_with_cargo(reference / "index", drawn)


def measure_increments(scratch: Path) -> None:
    """Times whole builds of the sample, which is the least that a build does beside the model."""
    for keys, (key, cases) in INCREMENTS.items():
        small, large = (_Growing(scratch / str(held), key, held) for held in (SMALL_MODEL, LARGE_MODEL))
        for case, changed, condition in cases:
            # The two take turns, so that a drift in the machine's speed cancels out.
            costs = [[model.add(changed, condition) for model in (small, large)] for _ in range(REPEATS)]
            few, many = (median(iter(each).__next__, REPEATS) for each in zip(*costs, strict=True))
            row(f"A build that adds {ADDED:,} rows to a model of {SMALL_MODEL:,}, with {keys}{case}", few)
            row(f"The same with a model of {LARGE_MODEL:,}", many, few, "the small model")
        shutil.rmtree(scratch)


class _Growing:
    """A warehouse with one incremental model. Each timed build starts from the same published rows."""

    def __init__(self, folder: Path, key: str, held: int) -> None:
        self.data, self.saved, self.key, self.held = folder / "data", folder / "saved", key, held
        (self.data / "models").mkdir(parents=True)
        self._build(0, f"FROM range({held})", "")
        subprocess.run(["cp", "-a", self.data, self.saved], check=True)

    def add(self, changed: int, condition: str) -> Cost:
        """Adds rows, and changes some that are spread evenly over all that the model holds."""
        shutil.rmtree(self.data)
        subprocess.run(["cp", "-a", self.saved, self.data], check=True)
        os.sync()
        numbers = f"FROM range({self.held}, {self.held + ADDED})"
        if changed:
            numbers += f" UNION ALL FROM range(0, {self.held}, {self.held // changed})"
        cost = self._build(1, numbers, condition)
        with connect(self.data) as db:
            counts = db.execute("SELECT count(*), sum(build) FROM growing").fetchall()
        if counts != [(self.held + ADDED, ADDED + changed)]:
            sys.exit(f"The model has the wrong rows: {counts}")
        return cost

    def _build(self, build: int, numbers: str, condition: str) -> Cost:
        models = self.data / "models"
        text = GROWING.format(key=self.key, build=build, numbers=numbers, condition=condition)
        (models / "growing.sql").write_text(text)
        return cratehouse("build", "--direct", "sample", "--models", models, "--data", self.data)


def _build_and_its_history(options: BuildOptions) -> tuple[Cost, Cost]:
    """Two builds differ by more than the history costs, so its tasks are timed inside one."""
    seconds, record = [], History.record_table

    def timed_record(*arguments: Any) -> None:
        seconds.append(timed(record, *arguments).seconds)

    with patch.object(History, "record_table", timed_record):
        return timed(run_build, options), Cost(sum(seconds))


def _compare_with_cargo(index: Path, drawn: list[tuple[Any, ...]]) -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    from cargo_oracle import cargo_lock

    def verdict(release: tuple[Any, ...]) -> str:
        crate, version, status, depths, _ = release
        try:
            agrees = cargo_lock(index, crate, version) == (None if status == "unresolvable" else depths)
        except subprocess.TimeoutExpired:
            return "Cargo did not finish"
        if not agrees:
            print(f"{crate} {version} is `{status}`, and differs from Cargo's answer.", file=sys.stderr)
        return "equal" if agrees else f"different and `{status}`"

    started, counts = time.perf_counter(), dict.fromkeys(["equal"], 0)
    for release, each in zip(drawn, threaded(verdict, drawn, cores()), strict=True):
        counts[each] = counts.get(each, 0) + release[-1]
    summary = ", ".join(f"{count:,} {each}" for each, count in counts.items())
    row(
        f"Cargo on the lockfiles of {sum(counts.values()):,} random rows: {summary}",
        Cost(time.perf_counter() - started),
    )
