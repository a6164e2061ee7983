"""Audits a build's projects, and writes the `project_*` tables into its snapshot."""

from collections.abc import Collection
from datetime import datetime, timedelta

import polars as pl

from cratehouse.audit.hazards import Hazards
from cratehouse.audit.output.rows import AUDITED, audited_rows
from cratehouse.audit.renamed import under_todays_ids
from cratehouse.audit.reuse import Fingerprints
from cratehouse.audit.unwatched import unwatched_among
from cratehouse.common.database import Connection
from cratehouse.ingest.index.history import append
from cratehouse.ingest.projects.history import only_in, open_findings, published_rows, with_history
from cratehouse.ingest.projects.locations import ReadProjects
from cratehouse.resolution import Partitions
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema.projects import (
    AUDITS,
    FINDING,
    PROJECT_EDGES,
    PROJECT_EVENTS,
    PROJECT_FINDINGS,
    PROJECT_PACKAGES,
    PROJECT_PLANS,
    PROJECTS,
)
from cratehouse.warehouse.staging import Written, whole_table

_KEPT_IF_UNREAD = (PROJECT_PACKAGES, PROJECT_EDGES, PROJECT_FINDINGS, PROJECT_PLANS)


def write_tables(
    db: Connection,
    staged: Partitions,
    read: ReadProjects,
    min_age: int,
    published: Snapshot | None,
    changed: Collection[str] | None,
    now: datetime,
) -> tuple[Written, int, pl.DataFrame]:
    """Also returns the number of projects that had to be audited, and the new events.

    `changed` has the crates that differ from the `published` snapshot's. It is None if no earlier audit can hold.
    """
    before = {table.name: published_rows(table, published) for table in AUDITED}
    rows, stale = [table.empty() for table in AUDITED], read.locations
    if read.locations:
        hazards = Hazards(db, now.replace(tzinfo=None), timedelta(days=min_age))
        fingerprints = Fingerprints(db, hazards)
        same = set() if changed is None else fingerprints.unchanged(read.locations, before[AUDITS.name], changed)
        rows = [old.filter(pl.col("project").is_in(same)) if same else old.clear() for old in before.values()]
        if stale := {project: location for project, location in stale.items() if project.name not in same}:
            fresh = audited_rows(db, staged, stale, hazards, fingerprints)
            rows = [pl.concat(both) for both in zip(rows, fresh, strict=True)]
    projects, packages, edges, audits, findings, plans = rows
    unread = projects.filter(pl.col("error").is_not_null()).select("project")
    packages, edges, findings, plans = (
        pl.concat([new, before[table.name].join(unread, on="project", how="semi", maintain_order="left")])
        for table, new in zip(_KEPT_IF_UNREAD, (packages, edges, findings, plans), strict=True)
    )
    # A project that could not be read has NULL in these, and keeps what was known.
    kept = ["package_count", "locked"]
    projects = projects.join(before[PROJECTS.name].select("project", *kept), on="project", how="left", suffix="_before")
    projects = projects.with_columns(pl.coalesce(name, f"{name}_before") for name in kept)
    findings = findings.unique(list(FINDING), keep="first", maintain_order=True)
    was_open = under_todays_ids(db, open_findings(published), findings)
    ended = only_in(was_open, findings).join(unread, on="project", how="anti", maintain_order="left")
    # A lockfile that was cut short names packages that it does not list.
    damaged = [each.name for each in read.locations if each.lockfile and each.lockfile.unlisted]
    unwatched = unwatched_among(ended, db, before[PROJECTS.name], projects, packages, damaged)
    findings, events = with_history(findings, was_open, ended, unwatched, now.replace(tzinfo=None))

    snapshot = staged.snapshot
    PROJECTS.write(projects.sort("project"), snapshot)
    PROJECT_PACKAGES.write(packages.sort("project", "crate", "version", "source"), snapshot)
    PROJECT_EDGES.write(edges.unique().sort(PROJECT_EDGES.key), snapshot)
    PROJECT_FINDINGS.write(findings.sort("project", maintain_order=True), snapshot)
    PROJECT_PLANS.write(plans.sort("project"), snapshot)
    AUDITS.write(audits.sort("project"), snapshot)
    written = {table.name: whole_table(True) for table in AUDITED}
    return written | {PROJECT_EVENTS.name: append(PROJECT_EVENTS, events, published, snapshot)}, len(stale), events
