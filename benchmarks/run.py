"""Measures Cratehouse on the reference data, side by side with its yardsticks. The table goes to standard output.

python benchmarks/run.py REFERENCE_DIR [SECTION...]
"""

import os
import shutil
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import duckdb

import bucket
import cargo_projects
import dump
import hours
import inputs
import last_release
import long_history
import osv
import own_models
from cratehouse import connect
from inputs import COMPILE
from measuring import Cost, cratehouse, heading, mean, median, query, row, run, timed
from queries import (
    ABOUT_ONE_CRATE,
    ABOUT_THE_REGISTRY,
    ANALYSIS,
    DATED,
    PLAIN_RESOLVE,
    REVERSE,
    WITH_A_THOUSAND_DEPENDENTS,
)

HERE = Path(__file__).resolve().parent
LAST_HOUR = 74  # commits
RANDOM_RELEASES = """
    SELECT crate AS name, version AS vers FROM versions WHERE NOT yanked AND invalid_reason IS NULL
    ORDER BY md5(crate || version) LIMIT {}"""
OLD_RELEASES = f"""
    FROM ({RANDOM_RELEASES.format(100)}) ANTI JOIN crates ON crate = name AND default_version = vers
    ORDER BY md5(name || vers) LIMIT 20"""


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
    def advised(self) -> Path:
        """Two whole builds differ by more than advisories cost, so they are added to a finished one."""
        data = self._copy("advised")
        cost = self._build(data, "--advisories", self.reference / "advisory-db")
        row("Adding the advisories", cost, self.whole, "whole build")
        return data

    @cached_property
    def cargo(self) -> dict[str, str]:
        return cargo_projects.cargo_environment(self.scratch / "cargo", self.reference / "index")

    @cached_property
    def projects(self) -> Path:
        _ = self.whole
        cargo_projects.write_projects(self.scratch / "projects", self.data, self.cargo, 500)
        return self.scratch / "projects"

    def build(self) -> None:
        """The builds run in one order and then in reverse, so that a drift in the machine's speed cancels out."""
        whole = self.whole
        with connect(self.data) as db:
            popular = db.execute("SELECT crate FROM crates ORDER BY dependent_count DESC LIMIT 100").fetchall()
        private = inputs.private_registry(self.scratch / "private", [crate for (crate,) in popular])
        with_private = (private, "--registry", f"sparse+https://registry.example/index/={private}")
        both = mean(self._afresh("other", *with_private), self._afresh("other", *with_private))
        row("Mean of two whole builds", plain := mean(whole, self._afresh("other")))
        row("Mean of two with a synthetic private registry of 500 crates", both, plain, "that mean")

    def first(self) -> None:
        whole, cache = self.whole, str(self.scratch / "new-cache")
        cost = cratehouse("build", "--direct", "--data", self.scratch / "first", self.archive, XDG_CACHE_HOME=cache)
        row("The first build of a new installation", cost, whole, "whole build")

    def queries(self) -> None:
        self._queries(self.advised, ABOUT_ONE_CRATE + ABOUT_THE_REGISTRY)
        with duckdb.connect(self.advised / "warehouse.duckdb", read_only=True) as db:
            [(crate,)] = db.execute(WITH_A_THOUSAND_DEPENDENTS).fetchall()
            for sql in (question.format(crate) for question in REVERSE):
                row(f"`{sql}`", query(db, sql), self.group_by, "group-by")
            row(f"In plain DuckDB, `{PLAIN_RESOLVE}`", query(db, PLAIN_RESOLVE), self.group_by, "group-by")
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
            old = db.execute(OLD_RELEASES).fetchall()

        def resolve_in_a_new_connection(releases: list[tuple[str, str]]) -> None:
            with connect(self.data) as db:
                for release in releases:
                    db.execute("FROM resolve(?, ?)", release).fetchall()

        cargo = timed(lambda: [cargo_graph(self.reference / "index", *release) for release in old])
        row("`cargo generate-lockfile` for 20 random releases that are no default versions", cargo)
        row("One `resolve` for each, in one new connection", timed(resolve_in_a_new_connection, old), cargo, "Cargo")
        apart = timed(lambda: [resolve_in_a_new_connection([release]) for release in old])
        row("The same with a new connection for each", apart, cargo, "Cargo")
        many = f"SELECT count(*) FROM ({RANDOM_RELEASES.format(20_000)}) AS asked, resolve(asked.name, asked.vers)"
        row("20,000 random releases in one query", cratehouse("sql", many, "--data", self.data))
        row("Compiling the solver", run(sys.executable, "-c", COMPILE, XDG_CACHE_HOME=str(self.scratch / "cache")))

    def audit(self) -> None:
        """Needs Cargo and cargo-audit."""
        data, advisories = self.advised, self.reference / "advisory-db"
        lockfile = cargo_projects.write_service(self.scratch / "service", self.cargo)
        row("`audit` of a project of 313 packages, with fixes", now := self._on_project("audit", lockfile))
        row("cargo-audit of it, without fixes or yanks", self._cargo_audit(lockfile), now, "`audit`")

        projects = ("--projects", self.projects)
        # In one order and then in reverse, as in the section `build`.
        costs = [self._afresh("other", "--advisories", advisories, *more) for more in ((), projects, projects, ())]
        row("Mean of two whole builds with advisories", without := mean(costs[0], costs[3]))
        row("Mean of two that also have 500 outdated projects", mean(costs[1], costs[2]), without, "that mean")
        row("Adding those projects to a finished warehouse", self._build(data, *projects), without, "that mean")

    def plans(self) -> None:
        """Needs Cargo, cargo-audit, and a checkout of nushell in the reference folder."""
        nushell = self.reference / "nushell" / "Cargo.toml"
        row("`audit` of nushell", audit := self._on_project("audit", nushell))
        row(
            "cargo-audit of it, without fixes or yanks",
            self._cargo_audit(nushell.with_suffix(".lock")),
            audit,
            "`audit`",
        )
        row("`fix` of nushell", self._on_project("fix", nushell), audit, "`audit`")
        row("`fix --manifests` of nushell", self._on_project("fix", nushell, "--manifests"), audit, "`audit`")
        small, large = self.scratch / "small-project", self.scratch / "large-project"
        count = cargo_projects.write_project_of_size(small, self.data, self.cargo, 100)
        row(f"`fix` of an outdated project of {count:,} packages", cost := self._on_project("fix", small))
        count = cargo_projects.write_project_of_size(large, self.data, self.cargo, 10 * count)
        row(f"`fix` of one of {count:,} packages", self._on_project("fix", large), cost, "the smaller")

        flat = self.scratch / "flat"
        index, records, projects = inputs.flat_projects(flat, 400, 4_000)
        self._build(flat / "data", index, "--advisories", records)
        few, many = (self._on_project("audit", project, data=flat / "data") for project in projects)
        row("`audit` of a synthetic project of 400 direct dependencies, with 10 findings", few)
        row("`audit` of one of 4,000, with 100 findings", many, few, "the smaller")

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
        whole, _ = self._build_and_refresh(repository, data)
        row("Whole build from git", whole)
        row("Refresh with nothing changed", direct := self._build(data), whole, "build from git")
        for run_number in ("first", "second"):
            flow = self._flow(data)
            row(f"What Prefect adds to that with no server, {run_number} run", Cost(flow.seconds - direct.seconds))
        inputs.publish_next_patch(repository, "serde")
        row("Refresh after a synthetic new release of `serde`", self._build(data), whole, "build from git")

    def hours(self) -> None:
        run(sys.executable, "-c", COMPILE)
        hours.measure(self.reference, self.scratch / "hours")

    def release(self) -> None:
        """Needs the project's git history."""
        last_release.measure(self.reference, self.scratch / "release")

    def watching(self) -> None:
        """Needs Cargo."""
        watched = ("--advisories", self.reference / "advisory-db", "--projects", self.projects)
        whole, refresh = self._build_and_refresh(self.scratch / "watched.git", self.scratch / "watched", *watched)
        row("Whole build from git, with the advisories and 500 outdated projects", whole)
        row(f"Its refresh after the last hour ({LAST_HOUR} commits)", refresh, whole, "that build")

    def flow(self) -> None:
        """The builds run in one order and then in reverse, as in the section `build`."""
        # Prefect reads its home when it is imported.
        os.environ["PREFECT_HOME"] = str(self.scratch / "prefect")
        from cratehouse.orchestration.server import configured_or_own

        run(sys.executable, "-c", COMPILE)
        costs, arguments = [], (self.archive, "--advisories", self.reference / "advisory-db")
        with configured_or_own(port=0) as server:
            if server:
                server.wait_until_started()
            for how in (["--direct"], [], [], ["--direct"]):
                shutil.rmtree(data := self.scratch / "other", ignore_errors=True)
                costs.append(cratehouse("build", *how, "--data", data, *arguments))
        row("Mean of two whole builds with advisories", direct := mean(costs[0], costs[3]))
        row("Mean of two as flow runs on a running server", mean(costs[1], costs[2]), direct, "that mean")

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
        self._build(data, "--advisories", self.reference / "advisory-db")
        self._queries(data, DATED + ANALYSIS, "Synthetic dates: ")

    def models(self) -> None:
        """Needs Cargo."""
        run(sys.executable, "-c", COMPILE)
        own_models.measure(self.reference, self.scratch / "models", LAST_HOUR)

    def tenth(self) -> None:
        (models := self.scratch / "tenth-models").mkdir()
        (models / "every_lockfile.sql").write_text(own_models.lockfiles_of("hash(crate, version) % 10 = 0"))
        cost = self._build(self._copy("tenth"), "--models", models)
        row("Adding a table model that resolves a tenth of all releases", cost, self.whole, "whole build")

    def incremental(self) -> None:
        run(sys.executable, "-c", COMPILE)
        own_models.measure_increments(self.scratch / "incremental")

    def since(self) -> None:
        run(sys.executable, "-c", COMPILE)
        long_history.measure(self.scratch / "since")

    def bucket(self) -> None:
        """Needs MinIO, and in CRATEHOUSE_HTTPFS_DUCKDB a DuckDB shell that has `httpfs`."""
        run(sys.executable, "-c", COMPILE)
        bucket.measure(self.reference, self.scratch / "bucket", LAST_HOUR)

    def osv(self) -> None:
        data = self._copy("osv")
        archive = osv.generate(self.scratch / "all.zip", self.reference / "osv")
        cost = self._build(data, "--advisories", archive)
        row(f"Adding {osv.RECORDS:,} OSV records, of which RustSec's are real", cost, self.whole, "whole build")
        self._queries(data, ("FROM similar_names()", "FROM similar_names('serde')"))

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

    def _on_project(self, *arguments: object, data: Path | None = None) -> Cost:
        return _with_findings(sys.executable, "-m", "cratehouse", *arguments, "--data", data or self.advised)

    def _cargo_audit(self, lockfile: Path) -> Cost:
        cargo, advisories = self.cargo, self.reference / "advisory-db"
        # With the yank check on, cargo-audit would ask crates.io.
        (self.scratch / "cargo" / "audit.toml").write_text("[yanked]\nenabled = false\n")
        return _with_findings("cargo-audit", "audit", "--no-fetch", "--db", advisories, "--file", lockfile, **cargo)

    def _copy(self, name: str) -> Path:
        _ = self.whole
        data = Path(shutil.copytree(self.data, self.scratch / name, symlinks=True))
        connect(data).close()  # Links the catalog to the copy, which is no part of what is timed.
        return data

    def _build(self, data: Path, *arguments: object) -> Cost:
        return cratehouse("build", "--direct", "--data", data, *arguments)

    def _build_and_refresh(self, repository: Path, data: Path, *arguments: object) -> tuple[Cost, Cost]:
        """Builds from a clone that lacks the last hour's commits, and then refreshes with them."""
        run(sys.executable, "-c", COMPILE)
        with inputs.clone_behind(self.reference / "index.git", repository, LAST_HOUR):
            whole = self._build(data, repository, *arguments)
        return whole, self._build(data)

    def _afresh(self, name: str, *arguments: object) -> Cost:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return self._build(self.scratch / name, self.archive, *arguments)

    def _flow(self, data: Path, *arguments: object) -> Cost:
        home = str(self.scratch / "prefect")
        return cratehouse("build", "--data", data, *arguments, PREFECT_HOME=home, PREFECT_API_URL="")

    def _queries(self, data: Path, queries: tuple[str, ...], label: str = "") -> None:
        group_by = self.group_by
        with connect(data) as db:
            for sql in queries:
                row(f"{label}`{sql}`", query(db, sql), group_by, "group-by")


def _with_findings(*command: object, **environment: str) -> Cost:
    """Exit code 1 means a vulnerability, and is no error."""
    return median(lambda: run("sh", "-c", '"$@" > /dev/null; test $? -le 1', "sh", *command, **environment))


SECTIONS = (
    *("build", "first", "queries", "resolve", "reports", "refresh", "hours", "watching", "dump", "bucket"),
    *("flow", "dask", "memory", "audit", "plans", "models", "incremental", "since", "osv", "peers", "tenfold"),
    *("tenth", "release"),
)

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SECTIONS):
        sys.exit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(sys.argv[1]).resolve(), Path(folder))
        heading()
        for section in sys.argv[2:] or SECTIONS:
            getattr(benchmark, section)()
