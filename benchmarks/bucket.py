"""A warehouse in a bucket of MinIO on loopback, beside the same builds in a data folder.

Times are taken without the proxy, which only counts requests and bytes.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import inputs
from cratehouse import connect
from cratehouse.common.database import qualified
from cratehouse.warehouse.manifest import Manifest
from measuring import Cost, cratehouse, mean, note, row
from queries import WITH_A_THOUSAND_DEPENDENTS

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))
from s3_server import Minio, Proxy, environment, plain_duckdb  # noqa: E402

URL, HOURS = "s3://bucket/crates", 10
# The times of these are those of each build, by the clock.
_BUILD_TIMES = "* EXCLUDE (valid_from, valid_to), valid_to IS NULL"


class Comparison:
    """Builds three warehouses from one clone: in a folder, in a bucket with a lasting cache, and in one with none."""

    def __init__(self, reference: Path, scratch: Path, minio: Minio) -> None:
        self.reference, self.scratch, self.minio = reference, scratch, minio
        self.repository, self.local = scratch / "index.git", scratch / "local"

    def measure(self, commits_per_hour: int) -> None:
        arguments = (self.repository, "--advisories", self.reference / "advisory-db")
        with inputs.clone_behind(self.reference / "index.git", self.repository, HOURS * commits_per_hour):
            # In one order and then in reverse, so that a drift in the machine's speed cancels out.
            costs = [self._in_folder(*arguments), self._warm(*arguments), self._cold(*arguments)]
            whole = mean(costs[0], cratehouse("build", "--direct", "--data", self.scratch / "again", *arguments))
            row("Mean of two whole builds from git with the advisories, in a folder", whole)
            row("Mean of two into a bucket", mean(*costs[1:]), whole, "that mean")
            refreshes = [self._refresh(hour, commits_per_hour) for hour in range(HOURS)]
        means = [mean(*costs) for costs in zip(*refreshes, strict=True)]
        for work, (local, warm, cold) in {"The last hour's refresh": refreshes[-1], f"Mean of {HOURS}": means}.items():
            row(f"{work}, in a folder", local)
            row(f"{work}, in a bucket with a warm cache", warm, local, "the folder's")
            row(f"{work}, in a bucket with an empty cache", cold, whole, "whole build")
        note(f"All {HOURS} refreshes with an empty cache gave the folder's tables")
        self._traffic()

    def _refresh(self, hour: int, commits: int) -> list[Cost]:
        inputs.move_head(self.reference / "index.git", self.repository, (HOURS - 1 - hour) * commits)
        builds = [self._in_folder, self._warm, self._cold]
        costs = {build: build() for build in builds[hour % 3 :] + builds[: hour % 3]}
        assert _hashes(self.local) == _hashes(URL), f"The tables differ after refresh {hour + 1}."
        return [costs[build] for build in builds]

    def _traffic(self) -> None:
        size = sum(part.size for part in Manifest.load(self.local / "parquet" / "current").parts)
        note(f"The Parquet files of the snapshot: {size / 1e6:,.0f} MB")
        with Proxy(self.minio.port) as proxy:

            def counted(work: str, run: Callable[..., object], *arguments: object) -> None:
                run(*arguments)
                requests = proxy.take()
                moved = sum(request.size for request in requests)
                print(
                    f"| {work}: {len(requests):,} requests, {moved / 1e6:.2f} MB | | | {moved / size:.3g} | snapshot |"
                )

            def in_plain_duckdb(query: str) -> None:
                done = plain_duckdb(proxy.endpoint, f"ATTACH '{URL}/warehouse.duckdb' AS c (READ_ONLY); USE c; {query}")
                assert done.returncode == 0, done.stderr

            def in_cratehouse(query: str) -> None:
                cratehouse("sql", query, "--data", URL)

            os.environ["AWS_ENDPOINT_URL"] = proxy.endpoint
            counted("A run with no change and a warm cache", self._warm)
            readme = re.findall(r"```sql\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
            with connect(self.local) as db:
                [(crate,)] = db.execute(WITH_A_THOUSAND_DEPENDENTS).fetchall()
            own = ("SELECT count(*) FROM crates", f"FROM dependents('{crate}')", "FROM dependents('serde')")
            for query in (*own, *(" ".join(text.split()) for text in readme)):
                shutil.rmtree(os.environ["CRATEHOUSE_CACHE"], ignore_errors=True)
                counted(f"`{query}` from an empty cache", in_cratehouse, query)
                counted("The same again", in_cratehouse, query)
                counted("The same in plain DuckDB", in_plain_duckdb, query)

    def _in_folder(self, *arguments: object) -> Cost:
        return cratehouse("build", "--direct", "--data", self.local, *arguments)

    def _warm(self, *arguments: object) -> Cost:
        return cratehouse(
            "build", "--direct", "--data", f"{URL}-warm", *arguments, CRATEHOUSE_CACHE=str(self.scratch / "warm")
        )

    def _cold(self, *arguments: object) -> Cost:
        shutil.rmtree(cache := self.scratch / "cold", ignore_errors=True)
        return cratehouse("build", "--direct", "--data", URL, *arguments, CRATEHOUSE_CACHE=str(cache))


def measure(reference: Path, scratch: Path, commits_per_hour: int) -> None:
    scratch.mkdir()
    with Minio(scratch / "minio") as minio:
        os.environ.update(environment(minio.endpoint), CRATEHOUSE_CACHE=str(scratch / "reader"))
        Comparison(reference, scratch, minio).measure(commits_per_hour)


def _hashes(data: str | Path) -> dict[str, object]:
    """Counts and hashes the rows of each public table, whatever their order."""
    with connect(data) as db:
        tables = Manifest.load(Path(db.sql("SELECT internal.snapshot_folder()").fetchall()[0][0])).row_counts
        rows = {
            name: f"SELECT {_BUILD_TIMES if name.endswith('_history') else '*'} FROM {qualified(name)}"
            for name in tables
        }
        return {
            name: db.sql(f"SELECT count(*), sum(hash(row)) FROM ({query}) AS row").fetchall()
            for name, query in rows.items()
        }
