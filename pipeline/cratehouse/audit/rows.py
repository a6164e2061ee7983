"""Audits projects, and gives the result as rows of the `project_*` tables."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import msgspec
import polars as pl

from cratehouse.audit.releases import BY_KEY, Releases
from cratehouse.audit.run import Audited, Filters, audit_projects
from cratehouse.audit.scope import depths
from cratehouse.common import credentials
from cratehouse.common.database import Connection
from cratehouse.common.garbage import collection_paused
from cratehouse.ingest.projects.search import Project
from cratehouse.resolution.scans import Scan
from cratehouse.resolution.sessions import LazySession
from cratehouse.warehouse.schema.projects import PROJECT_EDGES, PROJECT_FINDINGS, PROJECT_PACKAGES, PROJECTS

Row = tuple[object, ...]


@collection_paused()
def audited_rows(
    db: Connection, scan: Scan, locations: Mapping[Project, str], advance: Callable[[int], None]
) -> list[pl.DataFrame]:
    """Those of the projects, their packages, their edges and their findings. `advance` counts the projects done."""
    projects, packages, edges = list[Row](), list[Row](), list[Row]()
    findings: list[dict[str, Any]] = []
    with LazySession.of(db, scan).use() as session:
        releases = Releases(db, session)
        newest, redact = cache(partial(_newest, releases)), cache(credentials.redact)
        audited = audit_projects(releases, list(locations), Filters()) if locations else ()
        for each, location in zip(audited, locations.values(), strict=True):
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
