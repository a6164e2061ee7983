"""Audits projects, and gives the result as rows of the `project_*` tables."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl

from cratehouse.audit.checks import Checks
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.project import Choices
from cratehouse.audit.reuse import Fingerprints
from cratehouse.audit.run import audit_projects
from cratehouse.common import credentials, shipped
from cratehouse.common.database import Connection
from cratehouse.common.terminal import progress
from cratehouse.ingest.projects.search import Project
from cratehouse.resolution import Partitions, Resolver
from cratehouse.warehouse.schema.projects import (
    AUDITS,
    PROJECT_EDGES,
    PROJECT_FINDINGS,
    PROJECT_PACKAGES,
    PROJECT_PLANS,
    PROJECTS,
)

Row = tuple[object, ...]
AUDITED = (PROJECTS, PROJECT_PACKAGES, PROJECT_EDGES, AUDITS, PROJECT_FINDINGS, PROJECT_PLANS)


def audited_rows(
    db: Connection, staged: Partitions, locations: Mapping[Project, str], hazards: Hazards, fingerprints: Fingerprints
) -> list[pl.DataFrame]:
    """Audits the projects, and returns the results as one DataFrame for each table.

    The tables hold the projects, their packages, their dependency edges, the hashes of the audits' inputs, the findings
    and the fix plans, in that order.
    """
    projects, packages, edges, audits = list[Row](), list[Row](), list[Row](), list[Row]()
    findings, plans = list[dict[str, Any]](), list[dict[str, Any]]()
    resolver = Resolver(db, staged)
    with progress("projects", len(locations)) as advance:
        audited = audit_projects(Checks(db, resolver, hazards), list(locations), Choices(min_age=hazards.min_age))
        for result, location in zip(audited, locations.values(), strict=True):
            projects.append((*msgspec.structs.astuple(result.state), location))
            findings += (msgspec.to_builtins(finding) | {"ignored": finding.ignored} for finding in result.findings)
            if (
                result.planner
                and (plan := result.planner.plan(result.planner.trial(False), result.project.name, "")).commands
            ):
                counts = {"closes": len(plan.closes), "remains": len(plan.remains), "certain": not plan.doubt}
                plans.append(msgspec.structs.asdict(plan) | counts)
            if result.lockfile and result.scopes:
                name, depths = result.project.name, result.scopes.depths()
                for package, children in result.lockfile.dependencies.items():
                    crate, version, source = package
                    place = depths[package], result.scopes.scope(package), result.lockfile.crates.get(package)
                    packages.append((name, crate, version, source and credentials.redact(source), *place))
                    edges += [(name, crate, version, child.crate, child.version) for child in children]
                consulted = sorted(
                    resolver.take_consulted() | {package.crate for package in result.lockfile.dependencies}
                )
                audits.append((name, fingerprints.of(result.project, location, consulted), consulted))
            advance(1)
    packages = db.execute(shipped.query("audit/project_packages"), {"packages": json.dumps(packages)}).fetchall()
    # `read_json` takes only the fields that are columns, and fills a missing column with NULL.
    frames = [(PROJECTS, projects), (PROJECT_PACKAGES, packages), (PROJECT_EDGES, edges), (AUDITS, audits)]
    return [
        *(pl.DataFrame(rows, table.columns, orient="row") for table, rows in frames),
        *(
            pl.read_json(msgspec.json.encode(rows), schema=table.columns)
            for table, rows in ((PROJECT_FINDINGS, findings), (PROJECT_PLANS, plans))
        ),
    ]
