"""Measures Cratehouse on the reference data, side by side with its yardsticks. The table goes to standard output.

python benchmarks/run.py REFERENCE_DIR [SECTION...]
"""

import shutil
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path

import duckdb

import dump
from cratehouse import connect
from measuring import Cost, cratehouse, heading, query, row, run

HERE = Path(__file__).resolve().parent
LAST_HOUR = 74  # commits

LOOKUPS = (
    "FROM crates WHERE crate = 'reqwest'",
    "FROM lockfiles WHERE root = 'reqwest'",
    "FROM transitive_dependents('serde')",
    "FROM enabled_features('reqwest', NULL, ['json'])",
    "FROM resolve('reqwest', with_features := ['json'])",
)
QUESTIONS = (
    "FROM dependents('serde', any_release := true)",
    "FROM potential_dependents('serde', any_release := true)",
    "FROM dependency_paths('reqwest', 'libc')",
    "FROM dependents_by_version('rand')",
    "FROM holdouts('rand')",
    "FROM feature_usage('serde')",
    "FROM dependents_without_defaults('serde')",
    "FROM yank_impact('lazy_static', '0.2.11')",
    "FROM broken_by_yanks",
    "FROM release_changes('tokio')",
    "FROM rust_version_conflicts WHERE root = 'reqwest'",
    "FROM rust_version_distribution",
    "FROM duplicate_packages WHERE root = 'reqwest'",
    "FROM shared_links",
)
DATED = (
    "FROM resolve('reqwest', with_features := ['json'], as_of := '2024-06-01')",
    "FROM dependents_by_month('serde')",
    "FROM release_cadence('tokio')",
    "FROM lockstep_crates('tokio')",
)


class Benchmark:
    """Each section prints its rows. A yardstick is measured once, when a section first needs it."""

    def __init__(self, reference: Path, scratch: Path) -> None:
        self.reference, self.scratch = reference, scratch
        self.archive, self.data = reference / "index.tar.zst", scratch / "whole"

    @cached_property
    def baseline(self) -> Cost:
        cost = run(sys.executable, HERE / "baseline", self.archive, self.scratch / "baseline")
        row("Baseline", cost)
        return cost

    @cached_property
    def whole(self) -> Cost:
        baseline = self.baseline
        cost = self._build(self.data, self.archive)
        row("Whole build from the archive", cost, baseline, "baseline")
        return cost

    @cached_property
    def group_by(self) -> Cost:
        _ = self.whole
        table = self.scratch / "baseline" / "dependencies.parquet"
        cost = query(duckdb.connect(), f"SELECT name, count(DISTINCT crate) FROM '{table}' GROUP BY name")
        row("One group-by over the baseline's dependencies", cost)
        return cost

    def build(self) -> None:
        _ = self.whole

    def queries(self) -> None:
        self._queries(self.data, LOOKUPS + QUESTIONS)

    def advisories(self) -> None:
        """Two whole builds differ by more than advisories cost, so they are added to a finished one."""
        cost = self._build(self._copy("advised"), "--advisories", self.reference / "advisory-db")
        row("Adding the advisories", cost, self.whole, "whole build")
        for name, crate in (("registry", ()), ("`serde`", ("serde",))):
            page = self.scratch / "report.html"
            cost = cratehouse("report", *crate, "-o", page, "--data", self.scratch / "advised")
            row(f"Report on {name} ({page.stat().st_size / 1e6:.2f} MB)", cost, self.baseline, "baseline")

    def memory(self) -> None:
        baseline = self.baseline
        cost = self._build(self.scratch / "small", self.archive, "--memory", "2GB")
        row("Whole build with `--memory 2GB`", cost, baseline, "baseline")

    def refresh(self) -> None:
        repository, data = self.scratch / "index.git", self.scratch / "refreshed"
        subprocess.run(
            ["git", "clone", "-q", "--bare", "--shared", self.reference / "index.git", repository], check=True
        )
        head = subprocess.check_output(["git", "-C", repository, "rev-parse", "HEAD"], text=True).strip()
        subprocess.run(["git", "-C", repository, "update-ref", "HEAD", f"{head}~{LAST_HOUR}"], check=True)
        row("Whole build from git", whole := self._build(data, repository))
        subprocess.run(["git", "-C", repository, "update-ref", "HEAD", head], check=True)
        row(f"Refresh after the last hour ({LAST_HOUR} commits)", self._build(data), whole, "build from git")
        row("Refresh with nothing changed", direct := self._build(data), whole, "build from git")
        for run_number in ("first", "second"):
            flow = self._flow(data)
            row(f"What Prefect adds to that with no server, {run_number} run", Cost(flow.seconds - direct.seconds))
        subprocess.run(["git", "-C", repository, "update-ref", "HEAD", f"{head}~{LAST_HOUR}"], check=True)
        row(
            "Whole build from git as a flow run", self._flow(self.scratch / "flow", repository), whole, "build from git"
        )

    def dump(self) -> None:
        """The dump dates the real releases at random, so the date queries can be timed at full size."""
        data = self._copy("dumped")
        path = dump.generate(self.scratch / "db-dump.tar.gz", like=data)
        row("Adding a synthetic dump of 2 million versions", self._build(data, "--dump", path))
        self._queries(data, DATED, "Synthetic dates: ")

    def peers(self) -> None:
        sys.path.append(str(HERE.parent / "tests"))
        from cargo_oracle import cargo_lock

        _ = self.whole
        lines = self.scratch / "sample.jsonl"
        with connect(self.data) as db:
            records = db.execute("SELECT record FROM internal.records WHERE md5_number(crate) % 100 = 0").fetchall()
            roots = db.execute("SELECT crate, version FROM resolutions ORDER BY md5(crate) LIMIT 100").fetchall()
            [(crate_count,)] = db.execute("SELECT count(*) FROM crates").fetchall()
        lines.write_text("".join(f"{record}\n" for (record,) in records))
        row(
            f"Whole build of 1% of the crates ({len(records):,} releases)",
            ours := self._build(self.scratch / "part", lines),
        )
        (self.scratch / "dlt").mkdir()
        row(
            "dlt loading the same lines",
            run(sys.executable, HERE / "peers.py", lines, self.scratch / "dlt"),
            ours,
            "that build",
        )
        started = time.perf_counter()
        for root in roots:
            cargo_lock(self.reference / "index", *root)
        each = (time.perf_counter() - started) / len(roots)
        row(f"`cargo generate-lockfile`, mean of {len(roots)} random crates", Cost(each))
        row("The same, extrapolated to every crate", Cost(each * crate_count), self.whole, "whole build")

    def tenfold(self) -> None:
        whole, archive = self.whole, self.scratch / "tenfold.tar.zst"
        run(sys.executable, HERE / "tenfold.py", self.data, archive)
        row("Synthetic: ten times the registry", self._build(self.scratch / "tenfold", archive), whole, "whole build")
        self._queries(self.scratch / "tenfold", DATED, "Synthetic, ten times: ")

    def _copy(self, name: str) -> Path:
        _ = self.whole
        data = Path(shutil.copytree(self.data, self.scratch / name, symlinks=True))
        connect(data).close()  # Links the catalog to the copy, which is no part of what is timed.
        return data

    def _build(self, data: Path, *arguments: object) -> Cost:
        return cratehouse("build", "--direct", "--data", data, *arguments)

    def _flow(self, data: Path, *arguments: object) -> Cost:
        home = str(self.scratch / "prefect")
        return cratehouse("build", "--data", data, *arguments, PREFECT_HOME=home, PREFECT_API_URL="")

    def _queries(self, data: Path, queries: tuple[str, ...], label: str = "") -> None:
        group_by = self.group_by
        with connect(data) as db:
            for sql in queries:
                row(f"{label}`{sql}`", query(db, sql), group_by, "group-by")


SECTIONS = ("build", "queries", "advisories", "memory", "refresh", "dump", "peers", "tenfold")

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SECTIONS):
        sys.exit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(sys.argv[1]).resolve(), Path(folder))
        heading()
        for section in sys.argv[2:] or SECTIONS:
            getattr(benchmark, section)()
