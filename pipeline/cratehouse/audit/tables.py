"""The user's projects as an input of a build: audits them, and writes the `project_*` tables of the new snapshot."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
import polars as pl

from cratehouse.audit.fixes.plan import PlanOptions
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.project import Audited, Choices
from cratehouse.audit.run import audit_projects
from cratehouse.common import shipped
from cratehouse.common.database import Connection, query_on
from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.index.history import append
from cratehouse.ingest.inputs import SideInput
from cratehouse.ingest.projects.history import waits_on_time, with_history
from cratehouse.ingest.projects.locations import read_projects
from cratehouse.ingest.projects.trees import Commit
from cratehouse.resolution import Partitions, Resolver
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import BuildFailure, Settings
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.projects import (
    PROJECT_EDGES,
    PROJECT_EVENTS,
    PROJECT_FINDINGS,
    PROJECT_PACKAGES,
    PROJECT_PLANS,
    PROJECT_TABLES,
    PROJECTS,
)
from cratehouse.warehouse.staging import Staging

_KEPT_IF_UNREAD = [table.name for table in (PROJECT_PACKAGES, PROJECT_EDGES, PROJECT_FINDINGS, PROJECT_PLANS)]


class WatchedProjects(SideInput):
    """All projects that `--projects` leads to. Their tables also depend on the index and on the advisories."""

    option = "projects"
    tables = PROJECT_TABLES

    def __init__(self, data: DataFolder, staging: Staging, settings: Settings, min_age: int, now: datetime) -> None:
        super().__init__(data, staging)
        self.settings, self.min_age, self.now = settings, timedelta(days=min_age), now.replace(tzinfo=None)
        # The newest commit of each git URL, or why it could not be fetched. The flow fills this in before `fetch`.
        self.commits: dict[str, Commit | CratehouseError] = {}

    def fetch(self) -> str:
        named, excluded = self.settings.get("projects", []), self.settings.get("exclude", [])
        before, findings = map(self.staging.published_rows, (PROJECTS, PROJECT_FINDINGS))
        self.found, fingerprint = read_projects(named, excluded, self.data, before, self.commits)
        if waits_on_time(findings) or any(project.depends_on_the_date for project in self.found):
            return f"{fingerprint} {self.now:%Y-%m-%d}"
        return fingerprint

    def write_tables(self, db: Connection) -> str:
        staging, rows = self.staging, {table.name: table.empty() for table in PROJECT_TABLES}
        if self.found:
            resolver = Resolver(db, Partitions(staging.snapshot, staging.boundaries))
            hazards, choices = Hazards(db, self.now, self.min_age), Choices(self.min_age, plan=PlanOptions())
            audited, packages = audit_projects(db, resolver, hazards, list(self.found), choices)
            packages = query_on(db, shipped.query("projects/project_packages"), packages=packages)
            rows |= _rows(audited, list(self.found.values())) | {"project_packages": pl.DataFrame(packages)}
        rows = with_history(db, staging, self.found, rows, self.now)
        append(PROJECT_EVENTS, events := rows.pop("project_events"), staging)
        for name, frame in rows.items():
            TABLES[name].write(frame.sort("project", maintain_order=True), staging.snapshot)
        if len(unread := rows["projects"].drop_nulls("error")):
            self._keep_last_good(unread)
        return f"{len(self.found):,} projects audited, {len(events):,} findings changed"

    def _keep_last_good(self, unread: pl.DataFrame) -> None:
        """Records a failure for each project that could not be read, and keeps its rows from the last snapshot.

        One that a search has found and that has never been read is no failure, since it is most likely a test's
        fixture. A value of `--projects` under which no project could be read is one.
        """
        read = {location for project, location in self.found.items() if not project.error}
        errors = {location: str(project.error) for project, location in self.found.items() if location not in read}
        self.staging.keep_last_good([BuildFailure(name, "projects", "", error) for name, error in errors.items()], [])
        searched = {project.name for project in self.found if project.found_at}
        failures = [
            BuildFailure(name, "project", "", error)
            for name, error, count in unread.select("project", "error", "package_count").rows()
            if count is not None or name not in searched
        ]
        self.staging.keep_last_good(failures, _KEPT_IF_UNREAD, "project", part=1)


def _rows(audited: Sequence[Audited], locations: Sequence[str]) -> dict[str, pl.DataFrame]:
    """Returns the rows that come from Python: the projects, their edges, their findings with fixes, and their plans."""
    projects, findings, plans, edges = [], [], [], []
    for report, location in zip(audited, locations, strict=True):
        projects.append(msgspec.structs.asdict(report.state) | {"location": location})
        findings += [msgspec.structs.asdict(finding) | {"ignored": finding.ignored} for finding in report.findings]
        if report.plan and (plan := report.plan[0]).commands:
            counts = {"closes": plan.closed_count, "remains": len(plan.remains), "certain": not plan.doubt}
            plans.append(msgspec.structs.asdict(plan) | counts)
        for parent, children in report.locked.graph.lockfile.dependencies.items() if report.locked else ():
            edges += [(report.project.name, *parent[:2], *child[:2]) for child in children]
    # `read_json` takes only the fields that are columns, and fills a missing column with NULL.
    listed = (PROJECTS, projects), (PROJECT_FINDINGS, findings), (PROJECT_PLANS, plans)
    frames = {table.name: pl.read_json(msgspec.json.encode(rows), schema=table.columns) for table, rows in listed}
    return frames | {"project_edges": pl.DataFrame(edges, PROJECT_EDGES.columns, orient="row").unique().sort(pl.all())}
