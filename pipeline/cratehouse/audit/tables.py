"""Audits a build's projects, and writes the `project_*` tables into its snapshot."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from cratehouse.audit.releases import BY_KEY, Releases
from cratehouse.audit.run import Audited, Filters, audit_projects
from cratehouse.audit.scope import depths
from cratehouse.common import credentials
from cratehouse.common.database import Connection, scalar
from cratehouse.common.garbage import collection_paused
from cratehouse.common.terminal import log, progress
from cratehouse.ingest.index.history import append
from cratehouse.ingest.projects.history import published_rows, with_history
from cratehouse.ingest.projects.locations import ReadProjects
from cratehouse.resolution.sessions import LazySession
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

Row = tuple[object, ...]

# An advisory that is missing only because nothing could be read has not stopped applying.
_UNKNOWN_ADVISORIES = """
    SELECT advisory, crate FROM (SELECT unnest($advisories::TEXT[]) AS advisory, unnest($crates::TEXT[]) AS crate)
    ANTI JOIN advisories USING (advisory)
    WHERE crate IN (SELECT crate FROM internal.unreadable_advisories) OR NOT EXISTS (FROM advisories)
"""


def write_tables(
    db: Connection, read: ReadProjects, published: Snapshot | None, snapshot: Path, now: datetime
) -> tuple[Written, pl.DataFrame]:
    """Also returns the new events."""
    tables = (PROJECTS, PROJECT_PACKAGES, PROJECT_EDGES, PROJECT_FINDINGS)
    before = [published_rows(table, published) for table in tables]
    projects, *fresh = _audited_rows(db, read)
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

    PROJECTS.write(projects.sort("project"), snapshot)
    PROJECT_PACKAGES.write(packages.sort("project", "crate", "version", "source"), snapshot)
    PROJECT_EDGES.write(edges.unique().sort(PROJECT_EDGES.key), snapshot)
    PROJECT_FINDINGS.write(findings.sort("project", maintain_order=True), snapshot)
    written = {table.name: whole_table(True) for table in tables}
    return written | {PROJECT_EVENTS.name: append(PROJECT_EVENTS, events, published, snapshot)}, events


@collection_paused()
def _audited_rows(db: Connection, read: ReadProjects) -> list[pl.DataFrame]:
    projects, packages, edges = list[Row](), list[Row](), list[Row]()
    findings: list[dict[str, Any]] = []
    if read.locations and not scalar(db, "SELECT count(*) FROM advisories"):
        log.warning("No advisories are loaded, so the projects are not checked for any. Add --advisories.")
    with LazySession.of(db).use() as session, progress("projects", len(read.locations)) as advance:
        releases = Releases(db, session)
        newest, redact = cache(partial(_newest, releases)), cache(credentials.redact)
        audited = audit_projects(releases, list(read.locations), Filters()) if read.locations else ()
        for each, location in zip(audited, read.locations.values(), strict=True):
            projects.append((*msgspec.structs.astuple(each.state), location))
            findings += _finding_rows(each)
            if graph := each.graph:
                name, depth = each.project.name, depths(graph)
                for package, children in graph.dependencies.items():
                    crate, version, source = package
                    versions, scope = newest(graph.crates.get(package), version), each.steps[package].scope
                    packages.append((name, crate, version, source and redact(source), depth[package], scope, *versions))
                    edges += [(name, crate, version, child.crate, child.version) for child in children]
            advance(1)
    frames = [(PROJECTS, projects), (PROJECT_PACKAGES, packages), (PROJECT_EDGES, edges)]
    return [
        *(pl.DataFrame(rows, table.columns, orient="row") for table, rows in frames),
        pl.read_json(msgspec.json.encode(findings), schema=PROJECT_FINDINGS.columns),
    ]


def _finding_rows(audited: Audited) -> Iterator[dict[str, Any]]:
    for finding in sorted(audited.findings, key=lambda each: each.rank):
        fields = msgspec.to_builtins(finding) | {"ignored": bool(finding.ignored_by), "first_seen_at": None}
        yield {name: fields[name] for name in PROJECT_FINDINGS.columns}


def _newest(releases: Releases, crate: str | None, version: str) -> tuple[str | None, str | None]:
    """In the version's compatible range, and in all."""
    if not (crate and releases.session.loader.releases_of(crate)):
        return None, None
    key, compatible_range = releases.published.key(version) or "", _compatible_range(version)
    candidates = releases.candidates(crate)
    later = [each for each in candidates[bisect_right(candidates, key, key=BY_KEY) :] if not each.is_prerelease]
    # The later ranges follow the version's own.
    end = bisect_left(later, True, key=lambda each: _compatible_range(each.version) != compatible_range)
    return later[end - 1].version if end else version, later[-1].version if later else version


def _compatible_range(version: str) -> list[str]:
    """The numbers up to the first that is not zero. The locked version may be one that the warehouse lacks."""
    numbers = version.partition("+")[0].partition("-")[0].split(".")
    return numbers[: 1 if numbers[0] != "0" else 2 if numbers[1] != "0" else 3]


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
