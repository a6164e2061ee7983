"""Times a whole build, an export and a report beside those of the last release, which it takes from the git history."""

import shutil
import subprocess
import sys
from pathlib import Path

from cratehouse.warehouse.manifest import Manifest
from inputs import COMPILE
from measuring import Cost, cratehouse, mean, median, note, row, run

ROOT, RELEASE = Path(__file__).resolve().parent.parent, "fbb2ef1"


def measure(reference: Path, scratch: Path) -> None:
    (checkout := scratch / "checkout").mkdir(parents=True)
    subprocess.run(["tar", "x", "-C", checkout], input=_archive(), check=True)
    trees = {"then": checkout, "now": ROOT}

    def command(when: str, *arguments: object) -> Cost:
        return cratehouse(*arguments, "--data", scratch / when, PYTHONPATH=str(trees[when] / "pipeline"))

    def build(when: str) -> Cost:
        shutil.rmtree(scratch / when, ignore_errors=True)
        return command(when, "build", "--direct", reference / "index.tar.zst")

    for tree in trees.values():
        run(sys.executable, "-c", COMPILE, PYTHONPATH=str(tree / "pipeline"))
    # In one order and then in reverse, so that a drift in the machine's speed cancels out.
    costs = [build(when) for when in ("then", "now", "now", "then")]
    _rows("Mean of two whole builds", mean(costs[0], costs[3]), mean(costs[1], costs[2]))

    for when in trees:
        command(when, "build", "--direct", "--advisories", reference / "advisory-db")
    _rows("`export warehouse`", *(command(when, "export", "warehouse", scratch / f"{when}.duckdb") for when in trees))
    manifest, size = Manifest.load(scratch / "now" / "parquet" / "current"), (scratch / "now.duckdb").stat().st_size
    public = sum(part.size for part in manifest.parts_of(manifest.row_counts))
    note(f"The export has {size / 1e6:,.0f} MB, which is {size / public:.3g} times the public tables' Parquet")
    page = scratch / "serde.html"
    _rows("`report serde`", *(median(lambda: command(when, "report", "serde", "-o", page)) for when in trees))  # noqa: B023


def _archive() -> bytes:
    return subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])


def _rows(work: str, then: Cost, now: Cost) -> None:
    row(f"{work} at `{RELEASE}`", then)
    row(f"{work} now", now, then, f"`{RELEASE}`")
