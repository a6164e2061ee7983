"""Compares the projects' findings with those that were open after the last build, by the SQL in `queries/projects/`."""

from collections.abc import Iterable
from datetime import datetime

import polars as pl

from cratehouse.common import shipped
from cratehouse.common.database import Connection, query_on
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at
from cratehouse.ingest.projects.search import Project
from cratehouse.warehouse.schema.projects import PROJECT_EVENTS, PROJECTS
from cratehouse.warehouse.staging import Staging


def waits_on_time(findings: pl.DataFrame) -> bool:
    """Whether the mere passing of time will change one of these findings or its fix.

    That is so if a release is suspect while it is recent, or if a fix must wait until a release is old enough.
    """
    waits = (pl.col("kind") == "suspect") | (pl.col("fix").struct.field("kind") == "wait")
    return not findings.filter(waits).is_empty()


def with_history(
    db: Connection, staging: Staging, found: Iterable[Project], rows: dict[str, pl.DataFrame], now: datetime
) -> dict[str, pl.DataFrame]:
    """Completes this build's `rows` of the `project_*` tables with what the published snapshot knows.

    The findings get `first_seen_at`, the events are this build's, and an unreadable project keeps its last counts.
    """

    def run(name: str, parameters: dict[str, object], **tables: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(query_on(db, shipped.query(f"projects/{name}"), parameters, **tables))

    before, events, kept = *map(staging.published_rows, (PROJECTS, PROJECT_EVENTS)), ["package_count", "locked"]
    if rows["projects"].is_empty() and events.is_empty():
        return rows
    projects = rows["projects"].join(before.select("project", *kept), on="project", how="left", suffix="_before")
    findings, packages = rows["project_findings"].with_row_index("position"), rows["project_packages"]
    was_open = run("open_findings", {}, earlier_events=events.with_row_index("position"), findings=findings)
    parameters: dict[str, object] = {
        "now": now,
        # A lockfile that was cut short names packages that it does not list.
        "damaged": [project.name for project in found if project.lockfile and project.lockfile.unlisted],
        "proxies": [
            source
            for source in packages["source"].drop_nulls().unique()
            if not source.startswith("git+") and registry_at(source.removeprefix("registry+")) != OFFICIAL
        ],
    }
    tables = {"findings": findings, "was_open": was_open}
    return rows | {
        "projects": projects.with_columns(pl.coalesce(name, f"{name}_before") for name in kept),
        "project_findings": run("project_findings", {"now": now}, **tables),
        "project_events": run(
            "project_events", parameters, projects_now=projects, projects_before=before, packages=packages, **tables
        ),
    }
