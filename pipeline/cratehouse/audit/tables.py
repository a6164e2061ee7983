"""The user's projects as an input of a build: audits them, and writes the `project_*` tables of the new snapshot."""

from datetime import datetime, timedelta

import polars as pl

from cratehouse.audit.hazards import Hazards
from cratehouse.audit.output.rows import AUDITED, audited_rows
from cratehouse.audit.renamed import under_todays_ids
from cratehouse.audit.reuse import Fingerprints
from cratehouse.audit.unwatched import unwatched_among
from cratehouse.common.database import Connection
from cratehouse.ingest.index.history import append
from cratehouse.ingest.inputs import SideInput
from cratehouse.ingest.projects.history import only_in, open_findings, waits_on_time, with_history
from cratehouse.ingest.projects.locations import read_projects
from cratehouse.resolution import Partitions
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import BuildFailure, Settings
from cratehouse.warehouse.schema.projects import (
    AUDITS,
    FINDING,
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
        # How many projects `write_tables` had to audit. The others' last audits still held.
        self.audited_count = 0

    def fetch(self) -> str:
        named, excluded = self.settings.get("projects", []), self.settings.get("exclude", [])
        self.found, fingerprint = read_projects(named, excluded, self.data, self.staging.published_rows(PROJECTS))
        findings = self.staging.published_rows(PROJECT_FINDINGS)
        if waits_on_time(findings) or any(project.depends_on_the_date for project in self.found):
            return f"{fingerprint} {self.now:%Y-%m-%d}"
        return fingerprint

    def write_tables(self, db: Connection) -> str:
        staging, before = self.staging, self.staging.published_rows(PROJECTS)
        projects, packages, edges, audits, findings, plans = self._audit(db)
        unread = projects.filter(pl.col("error").is_not_null())
        # A project that could not be read has NULL in these, and keeps what was known.
        kept = ["package_count", "locked"]
        projects = projects.join(before.select("project", *kept), on="project", how="left", suffix="_before")
        projects = projects.with_columns(pl.coalesce(name, f"{name}_before") for name in kept)

        findings = findings.unique(list(FINDING), keep="first", maintain_order=True)
        was_open = under_todays_ids(db, open_findings(staging.published_rows(PROJECT_EVENTS)), findings)
        ended = only_in(was_open, findings).join(unread, on="project", how="anti", maintain_order="left")
        # A lockfile that was cut short names packages that it does not list.
        damaged = [project.name for project in self.found if project.lockfile and project.lockfile.unlisted]
        unwatched = unwatched_among(ended, db, before, projects, packages, damaged)
        findings, events = with_history(findings, was_open, ended, unwatched, self.now)

        PROJECTS.write(projects.sort("project"), staging.snapshot)
        PROJECT_PACKAGES.write(packages.sort("project", "crate", "version", "source"), staging.snapshot)
        PROJECT_EDGES.write(edges.unique().sort(PROJECT_EDGES.key), staging.snapshot)
        PROJECT_FINDINGS.write(findings.sort("project", maintain_order=True), staging.snapshot)
        PROJECT_PLANS.write(plans.sort("project"), staging.snapshot)
        AUDITS.write(audits.sort("project"), staging.snapshot)
        append(PROJECT_EVENTS, events, staging)
        if len(unread):
            self._keep_last_good(unread)
        return f"{self.audited_count:,} of {len(self.found):,} projects audited, {len(events):,} findings changed"

    def _audit(self, db: Connection) -> list[pl.DataFrame]:
        """Audits the projects, and returns the rows of each table of results, such as `project_findings`.

        A project keeps its rows from the published snapshot if no input of its last audit has changed.
        """
        staging, rows = self.staging, [table.empty() for table in AUDITED]
        if not (stale := self.found):
            return rows
        hazards = Hazards(db, self.now, self.min_age)
        fingerprints = Fingerprints(db, hazards)
        if staging.reusable:
            same = fingerprints.unchanged(stale, staging.published_rows(AUDITS), staging.changed_crates().to_list())
            rows = [staging.published_rows(table).filter(pl.col("project").is_in(same)) for table in AUDITED]
            stale = {project: location for project, location in stale.items() if project.name not in same}
        if not stale:
            return rows
        self.audited_count = len(stale)
        staged = Partitions(staging.snapshot, staging.boundaries)
        fresh = audited_rows(db, staged, stale, hazards, fingerprints)
        return [pl.concat(both) for both in zip(rows, fresh, strict=True)]

    def _keep_last_good(self, unread: pl.DataFrame) -> None:
        """Records a failure for each project that could not be read, and keeps its rows from the last snapshot.

        A failure is also recorded for each value of `--projects` under which no project could be read.
        """
        read = {location for project, location in self.found.items() if not project.error}
        errors = {location: str(project.error) for project, location in self.found.items() if location not in read}
        self.staging.keep_last_good([BuildFailure(name, "projects", "", error) for name, error in errors.items()], [])
        failures = [
            BuildFailure(name, "project", "", error) for name, error in unread.select("project", "error").rows()
        ]
        self.staging.keep_last_good(failures, _KEPT_IF_UNREAD, "project", part=1)
