"""Audits projects. `cratehouse audit`, `cratehouse fix` and the `project_*` tables of a build all come from here."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from cratehouse.audit.base import mark_those_in_base, source_changes
from cratehouse.audit.findings import Entry, found_in, table_of
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.locked import Locked
from cratehouse.audit.model import Audit, PackageChange, UnusedIgnore
from cratehouse.audit.project import Audited, Choices, audit_project, stale_lockfile, worst_first
from cratehouse.common import credentials, shipped
from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import progress
from cratehouse.ingest.projects.earlier import projects_at_base
from cratehouse.ingest.projects.search import Project
from cratehouse.ingest.projects.unreadable import sum_up
from cratehouse.querying.ages import ages_of
from cratehouse.resolution import Lockfile, Resolver
from cratehouse.warehouse.layout import NamedData


def audit(
    db: Connection,
    projects: Sequence[Project],
    choices: Choices,
    data: NamedData,
    max_age: timedelta,
    base: str | None = None,
) -> tuple[Audit, list[Audited]]:
    """Audits projects for a command. Returns the combined result, and the result of each project.

    `data` is the warehouse that `db` has open. With `base`, a git
    reference, the findings that a project already had at that commit are marked.
    """
    advisory_count = scalar(db, "SELECT count(DISTINCT flaw) FROM advisories")
    if not advisory_count:
        raise CratehouseError(
            "The warehouse has no advisories, so nothing was checked. Run `cratehouse build --advisories PATH|URL`."
        )
    ages = ages_of(db, data)
    result = Audit(
        scalar(db, "SELECT internal.snapshot_id()"),
        advisory_count,
        0,
        stale_advisories=ages.stale_advisories,
        base=base,
        index_read_at=ages.index_read_at,
        advisories_read_at=ages.advisories_read_at,
        out_of_date=ages.remarks,
        too_old=ages.refusal(max_age),
    )
    resolver, hazards = Resolver(db), Hazards(db, datetime.now(UTC).replace(tzinfo=None), choices.min_age)
    then = {}
    if earlier := base and projects_at_base(projects, base):
        in_base, _ = audit_projects(db, resolver, hazards, [*earlier.values()], replace(choices, with_fixes=False))
        then = dict(zip(earlier, in_base, strict=True))
    audited, _ = audit_projects(db, resolver, hazards, projects, choices, then)
    for report in audited:
        result.projects.append(report.state)
        result.package_count += report.state.package_count or 0
        result.not_checked += report.not_checked
        if base and report.locked:
            before = then.get(report.project) or Audited(report.project)
            mark_those_in_base(report.findings, before.findings)
            packages = before.locked.graph.lockfile.dependencies if before.locked else {}
            for crate, old, new in resolver.moves(packages, report.locked.graph.lockfile.dependencies):
                if new:
                    source = new.source and credentials.redact(new.source)
                    result.changes.append(
                        PackageChange(crate, old and old.version, new.version, report.project.name, source)
                    )
    for finding in worst_first(audited):
        getattr(result, finding.list_name).append(finding)
    result.unused_ignores = _unused_ignores(audited, choices)
    result.notes = [*dict.fromkeys(note for report in audited for note in report.notes), *_notes(db, projects)]
    read = [report.project for report in audited]
    named = (project.error for project in read if not project.found_at)
    result.errors = [*filter(None, [*named, *sum_up(read), result.too_old])]
    return result, audited


def audit_projects(
    db: Connection,
    resolver: Resolver,
    hazards: Hazards,
    projects: Sequence[Project],
    choices: Choices,
    in_base: Mapping[Project, Audited] = {},
) -> tuple[list[Audited], pa.Table]:
    """Returns the audit of each project, and the table of all their packages. A project that fails stops no other."""
    read, entries = _read(resolver, hazards, projects, choices), list[Entry]()
    for locked in (each for each in read if isinstance(each, Locked)):
        before = (base := in_base.get(locked.project)) and base.locked
        own = [*stale_lockfile(locked), *source_changes(before.uses if before else [], locked.uses)]
        entries += [*(Entry(locked, use) for use in locked.uses), *(Entry(locked, *finding) for finding in own)]
    packages, rows = table_of(entries, hazards), defaultdict(list)
    for row in found_in(db, resolver, packages):
        locked, use, fields = entries[row["place"]]
        rows[locked].append((use, row | (fields or {})))
    audited = []
    with progress("projects", len(read)) as advance:
        for each in read:
            audited.append(
                audit_project(each, rows[each], hazards, choices) if isinstance(each, Locked) else Audited(each)
            )
            advance(1)
    return audited, packages


def _read(
    resolver: Resolver, hazards: Hazards, projects: Sequence[Project], choices: Choices
) -> list[Locked | Project]:
    """Works out what Cargo would build in each project. One that fails is returned with its `error`."""
    parsed = {project: project.lockfile for project in projects if project.lockfile and not project.error}
    lockfiles = dict(zip(parsed, resolver.identify(list(parsed.values())), strict=True))
    # Loading takes about as long for many crates as for one, so all that is likely is named at once.
    affected = {
        lockfile: [
            package for package, crate in lockfile.crates.items() if hazards.advisories_of(crate, package.version)
        ]
        for lockfile in lockfiles.values()
    }
    resolver.prepare_updates(affected)
    errors = {project: project.error or _refusal(resolver, project, lockfiles.get(project)) for project in projects}
    graphs = {
        project: resolver.graph(lockfiles[project], project.workspace)
        if project.lockfile
        else resolver.unlocked(project.workspace)
        for project in projects
        if not errors[project]
    }
    read = {}
    for (project, graph), updater in zip(graphs.items(), resolver.updaters([*graphs.values()]), strict=True):
        try:
            read[project] = Locked.of(resolver, project, choices.platform, graph, updater)
        except CratehouseError as error:
            errors[project] = f"{project.path} has no lockfile, and none could be made from the warehouse: {error}"
    return [read.get(project) or replace(project, error=errors[project]) for project in projects]


def _refusal(resolver: Resolver, project: Project, lockfile: Lockfile | None) -> str | None:
    """Returns an error message if a project has an invalid version or requirement in its lockfile or settings.

    The parsers cannot tell this, because the rules for versions are macros of the catalog.
    """
    for package in lockfile.crates if lockfile else ():
        if not resolver.version_key(package.version):
            return f"{project.path} gives {package.crate} the version `{package.version}`, which Cargo would refuse."
    for file in project.settings:
        specs = [spec for ignore in file.ignores for spec in (ignore.yanked, *ignore.allowed_dependents) if spec]
        specs += (spec for ban in file.bans for spec in ban.specs)
        for req in (spec.req for spec in specs if spec.req and not resolver.is_requirement(spec.req)):
            return f"{file.path} has `{req}`, which is no version requirement."
    return None


def _unused_ignores(audited: Sequence[Audited], choices: Choices) -> list[UnusedIgnore]:
    """Lists the ignores that match no finding in any project that they apply to.

    A settings file that serves all of a user's projects is skipped, since it is bound to have spare entries.
    """
    used: dict[UnusedIgnore, bool] = {}
    for report in audited:
        files = (file for file in report.project.settings if not file.is_shared)
        lists = [(file.path, file.ignores, file.denies_unused_ignores) for file in files]
        for origin, ignores, is_denied in [("--ignore", choices.ignores, False), *lists]:
            for ignore in ignores:
                key = UnusedIgnore(str(ignore), origin, is_denied)
                # An ignore of a project that could not be read may well match something.
                used[key] = used.get(key, False) or ignore in report.used_ignores or bool(report.project.error)
    return [key for key, is_used in used.items() if not is_used]


def _notes(db: Connection, projects: Sequence[Project]) -> Iterator[str]:
    """Yields a sentence for each thing that the audit as a whole did not check."""
    count, first = db.execute(shipped.query("audit/advisories_of_unknown_crates")).fetchall()[0]
    if count:
        others = f" and {count - 1:,} more" if count > 1 else ""
        yield f"Nothing was checked against {first}{others}, which cannot be read and may be about any crate."
    if passed_over := [folder for project in projects for folder in project.passed_over]:
        yield f"Passed over: {', '.join(passed_over)}."
    files = {file.path: file.other_checks for project in projects for file in project.settings if file.other_checks}
    if files:
        checks = ", ".join(f"[{name}]" for name in sorted({name for names in files.values() for name in names}))
        others = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
        yield f"We do not check {checks} of {next(iter(files))}{others}. cargo-deny does."
