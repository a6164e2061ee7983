"""Measures Cratehouse on the reference data, side by side with its yardsticks. The table goes to standard output.

python benchmarks/run.py REFERENCE_DIR [SECTION...]
"""

import shutil
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import duckdb

import cargo_projects
import dump
import inputs
from cratehouse import connect
from measuring import Cost, cratehouse, heading, mean, median, query, row, run, timed
from queries import ABOUT_ONE_CRATE, ABOUT_THE_REGISTRY, DATED

HERE = Path(__file__).resolve().parent
LAST_HOUR = 74  # commits
FIRST_RELEASE = "9b31492"
COMPILE = "from cratehouse.resolution import machine_code; machine_code.load()"
RANDOM_RELEASES = """
    SELECT crate AS name, version AS vers FROM versions WHERE NOT yanked AND invalid_reason IS NULL
    ORDER BY md5(crate || version) LIMIT {}"""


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
        # The solver is compiled once for each installation. The section `resolve` times that.
        run(sys.executable, "-c", COMPILE)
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

    @cached_property
    def first_release(self) -> dict[str, str]:
        """The environment in which `cratehouse` is its first release."""
        checkout = self.scratch / FIRST_RELEASE
        subprocess.run(["git", "clone", "-q", "--no-checkout", HERE.parent, checkout], check=True)
        subprocess.run(["git", "-C", checkout, "checkout", "-q", FIRST_RELEASE], check=True)
        return {"PYTHONPATH": str(checkout / "pipeline")}

    @cached_property
    def advised(self) -> Path:
        """Two whole builds differ by more than advisories cost, so they are added to a finished one."""
        data = self._copy("advised")
        cost = self._build(data, "--advisories", self.reference / "advisory-db")
        row("Adding the advisories", cost, self.whole, "whole build")
        return data

    def build(self) -> None:
        """The builds run in one order and then in reverse, so that a drift in the machine's speed cancels out."""
        whole = self.whole
        with connect(self.data) as db:
            popular = db.execute("SELECT crate FROM crates ORDER BY dependent_count DESC LIMIT 100").fetchall()
        private = inputs.private_registry(self.scratch / "private", [crate for (crate,) in popular])
        with_private = (private, "--registry", f"sparse+https://registry.example/index/={private}")
        first = self._afresh("first", **self.first_release)
        both = mean(self._afresh("other", *with_private), self._afresh("other", *with_private))
        first = mean(first, self._afresh("first", **self.first_release))
        row("Mean of two whole builds", plain := mean(whole, self._afresh("other")))
        row(f"Mean of two by {FIRST_RELEASE}", first, plain, "that mean")
        row("Mean of two with a synthetic private registry of 500 crates", both, plain, "that mean")

    def queries(self) -> None:
        self._queries(self.advised, ABOUT_ONE_CRATE + ABOUT_THE_REGISTRY)
        saved = cratehouse("sql", "FROM dependencies", "-o", self.scratch / "saved.parquet", "--data", self.data)
        row("`sql 'FROM dependencies' -o saved.parquet`", saved)

    def resolve(self) -> None:
        sys.path.append(str(HERE.parent / "tests"))
        from cargo_oracle import cargo_graph

        _ = self.whole
        with connect(self.data) as db:
            releases = db.execute(RANDOM_RELEASES.format(100)).fetchall()
            cargo = timed(lambda: [cargo_graph(self.reference / "index", *release) for release in releases])
            row("`cargo generate-lockfile` for 100 random releases", cargo)
            for state in ("in a new connection", "again, with their crates loaded"):
                ours = timed(lambda: [db.execute("FROM resolve(?, ?)", release).fetchall() for release in releases])
                row(f"One `resolve` for each of them, {state}", ours, cargo, "Cargo")
        many = f"SELECT count(*) FROM ({RANDOM_RELEASES.format(20_000)}) AS asked, resolve(asked.name, asked.vers)"
        row("20,000 random releases in one query", cratehouse("sql", many, "--data", self.data))
        row("Compiling the solver", run(sys.executable, "-c", COMPILE, XDG_CACHE_HOME=str(self.scratch / "cache")))

    def audit(self) -> None:
        """Needs Cargo and cargo-audit."""

        def audit(*command: object, **environment: str) -> Cost:
            # Exit code 1 means a vulnerability, and is the expected one.
            return median(lambda: run("sh", "-c", '"$@" > /dev/null; test $? = 1', "sh", *command, **environment))

        data, advisories = self.advised, self.reference / "advisory-db"
        self._afresh("first", "--advisories", advisories, **self.first_release)
        cargo = cargo_projects.cargo_environment(self.scratch / "cargo", self.reference / "index")
        # With the yank check on, cargo-audit would ask crates.io.
        (self.scratch / "cargo" / "audit.toml").write_text("[yanked]\nenabled = false\n")
        lockfile = cargo_projects.write_service(self.scratch / "service", cargo)
        ours = (sys.executable, "-m", "cratehouse", "audit", lockfile, "--data")
        first = audit(*ours, self.scratch / "first", **self.first_release)
        row(f"`audit` of a project of 313 packages by {FIRST_RELEASE}, without fixes", first)
        row("`audit` of it, with fixes", now := audit(*ours, data), first, FIRST_RELEASE)
        theirs = audit("cargo-audit", "audit", "--no-fetch", "--db", advisories, "--file", lockfile, **cargo)
        row("cargo-audit of it, without fixes or yanks", theirs, now, "`audit`")

        cargo_projects.write_projects(self.scratch / "projects", data, cargo, 500)
        projects = ("--projects", self.scratch / "projects")
        # In one order and then in reverse, as in the section `build`.
        costs = [self._afresh("other", "--advisories", advisories, *more) for more in ((), projects, projects, ())]
        row("Mean of two whole builds with advisories", without := mean(costs[0], costs[3]))
        row("Mean of two that also have 500 outdated projects", mean(costs[1], costs[2]), without, "that mean")
        row("Adding those projects to a finished warehouse", self._build(data, *projects), without, "that mean")

    def reports(self) -> None:
        for name, crate in (("registry", ()), ("`serde`", ("serde",))):
            page = self.scratch / "report.html"
            cost = cratehouse("report", *crate, "-o", page, "--data", self.advised)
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
        inputs.publish_next_patch(repository, "serde")
        row("Refresh after a synthetic new release of `serde`", self._build(data), whole, "build from git")

    def dask(self) -> None:
        from distributed import LocalCluster

        whole = self.whole
        with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            cost = self._flow(self.scratch / "dask", self.archive, "--dask", cluster.scheduler_address)
        row("Whole build as a flow run with two Dask workers", Cost(cost.seconds), whole, "whole build")

    def dump(self) -> None:
        """The dump dates the real releases at random, so the date queries can be timed at full size."""
        data = self._copy("dumped")
        path = dump.generate(self.scratch / "db-dump.tar.gz", like=data)
        row(
            "Adding a synthetic dump of 2 million versions",
            self._build(data, "--dump", path),
            self.whole,
            "whole build",
        )
        self._queries(data, DATED, "Synthetic dates: ")

    def peers(self) -> None:
        _ = self.whole
        lines = self.scratch / "sample.jsonl"
        with connect(self.data) as db:
            records = db.execute("SELECT record FROM internal.records WHERE md5_number(crate) % 100 = 0").fetchall()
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

    def tenfold(self) -> None:
        whole, archive = self.whole, self.scratch / "tenfold.tar.zst"
        run(sys.executable, HERE / "tenfold.py", self.data, archive)
        row("Synthetic: ten times the registry", self._build(self.scratch / "tenfold", archive), whole, "whole build")

    def _copy(self, name: str) -> Path:
        _ = self.whole
        data = Path(shutil.copytree(self.data, self.scratch / name, symlinks=True))
        connect(data).close()  # Links the catalog to the copy, which is no part of what is timed.
        return data

    def _build(self, data: Path, *arguments: object, **environment: str) -> Cost:
        return cratehouse("build", "--direct", "--data", data, *arguments, **environment)

    def _afresh(self, name: str, *arguments: object, **environment: str) -> Cost:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return self._build(self.scratch / name, self.archive, *arguments, **environment)

    def _flow(self, data: Path, *arguments: object) -> Cost:
        home = str(self.scratch / "prefect")
        return cratehouse("build", "--data", data, *arguments, PREFECT_HOME=home, PREFECT_API_URL="")

    def _queries(self, data: Path, queries: tuple[str, ...], label: str = "") -> None:
        group_by = self.group_by
        with connect(data) as db:
            for sql in queries:
                row(f"{label}`{sql}`", query(db, sql), group_by, "group-by")


SECTIONS = (
    *("build", "queries", "resolve", "reports", "refresh", "dump"),
    *("dask", "memory", "audit", "peers", "tenfold"),
)

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SECTIONS):
        sys.exit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(sys.argv[1]).resolve(), Path(folder))
        heading()
        for section in sys.argv[2:] or SECTIONS:
            getattr(benchmark, section)()
