"""Audits a build's projects, and writes the `project_*` tables into its snapshot."""

from datetime import datetime

import polars as pl

from cratehouse.audit.batches import Staged, rows_of_all
from cratehouse.common.database import Connection, scalar
from cratehouse.common.terminal import log
from cratehouse.ingest.index.history import append
from cratehouse.ingest.projects.history import published_rows, with_history
from cratehouse.ingest.projects.locations import ReadProjects
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema.projects import (
    FINDING,
    PROJECT_EDGES,
    PROJECT_EVENTS,
    PROJECT_FINDINGS,
    PROJECT_PACKAGES,
    PROJECTS,
)
from cratehouse.warehouse.staging import Written, whole_table

# An advisory that is missing only because nothing could be read has not stopped applying.
_UNKNOWN_ADVISORIES = """
    SELECT advisory, crate FROM (SELECT unnest($advisories::TEXT[]) AS advisory, unnest($crates::TEXT[]) AS crate)
    ANTI JOIN advisories USING (advisory)
    WHERE crate IN (SELECT crate FROM internal.unreadable_advisories) OR NOT EXISTS (FROM advisories)
"""


def write_tables(
    db: Connection, staged: Staged, read: ReadProjects, published: Snapshot | None, now: datetime
) -> tuple[Written, pl.DataFrame]:
    """Also returns the new events."""
    tables = (PROJECTS, PROJECT_PACKAGES, PROJECT_EDGES, PROJECT_FINDINGS)
    before = [published_rows(table, published) for table in tables]
    if read.locations and not scalar(db, "SELECT count(*) FROM advisories"):
        log.warning("No advisories are loaded, so the projects are not checked for any. Add --advisories.")
    projects, *fresh = rows_of_all(db, staged, read.locations)
    unread = projects.filter(pl.col("error").is_not_null()).select("project")
    packages, edges, findings = (
        pl.concat([new, old.join(unread, on="project", how="semi", maintain_order="left")])
        for new, old in zip(fresh, before[1:], strict=True)
    )
    # A project that could not be read has NULL in these, and keeps what was known.
    kept = ["package_count", "locked"]
    projects = projects.join(before[0].select("project", *kept), on="project", how="left", suffix="_before")
    projects = projects.with_columns(pl.coalesce(name, f"{name}_before") for name in kept)
    findings = pl.concat([findings, _undecided(db, before[3], packages)])
    findings = findings.unique(list(FINDING), keep="first", maintain_order=True)
    findings, events = with_history(findings, unread, published, now.replace(tzinfo=None))

    snapshot = staged.staging.snapshot
    PROJECTS.write(projects.sort("project"), snapshot)
    PROJECT_PACKAGES.write(packages.sort("project", "crate", "version", "source"), snapshot)
    PROJECT_EDGES.write(edges.unique().sort(PROJECT_EDGES.key), snapshot)
    PROJECT_FINDINGS.write(findings.sort("project", maintain_order=True), snapshot)
    written = {table.name: whole_table(True) for table in tables}
    return written | {PROJECT_EVENTS.name: append(PROJECT_EVENTS, events, published, snapshot)}, events


def _undecided(db: Connection, before: pl.DataFrame, packages: pl.DataFrame) -> pl.DataFrame:
    """The earlier findings that stay open, because their package is still locked and their advisory cannot be read."""
    named = before.select("advisory", "crate").drop_nulls().unique()
    if named.is_empty():
        return before.clear()
    parameters = {"advisories": named["advisory"].to_list(), "crates": named["crate"].to_list()}
    unknown = [advisory for advisory, _ in db.execute(_UNKNOWN_ADVISORIES, parameters).fetchall()]
    return before.filter(pl.col("advisory").is_in(unknown)).join(
        packages, on=["project", "crate", "version"], how="semi", maintain_order="left"
    )
