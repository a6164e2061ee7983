"""Audits projects. `cratehouse audit`, `cratehouse fix` and the `project_*` tables of a build all come from here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from cratehouse.audit.base import mark_those_in_base, projects_at_base
from cratehouse.audit.checks import Checks
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.model import Audit, PackageChange, UnusedIgnore
from cratehouse.audit.moves import moves_between
from cratehouse.audit.project import Audited, Choices, Locked, audit_project
from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.search import Project
from cratehouse.resolution import Lockfile, Resolver
from cratehouse.warehouse.stale_inputs import stale_inputs


def audit(
    db: Connection, resolver: Resolver, projects: Sequence[Project], choices: Choices, base: str | None = None
) -> tuple[Audit, list[Audited]]:
    """`base` is a commit of the projects' repository."""
    advisory_count = scalar(db, "SELECT count(DISTINCT flaw) FROM advisories")
    if not advisory_count:
        raise CratehouseError(
            "The warehouse has no advisories, so nothing was checked. Run `cratehouse build --advisories PATH|URL`."
        )
    result = Audit(scalar(db, "SELECT internal.snapshot_id()"), advisory_count, 0, base=base)
    result.stale_advisories = stale_inputs(db).get("advisories")
    hazards = Hazards(db, datetime.now(UTC).replace(tzinfo=None), choices.min_age)
    audited = list(audit_projects(db, resolver, hazards, projects, choices))
    if base:
        earlier = projects_at_base(projects, base)
        then = dict(
            zip(
                earlier,
                audit_projects(db, resolver, hazards, [*earlier.values()], replace(choices, with_fixes=False)),
                strict=True,
            )
        )
        for each in (each for each in audited if each.lockfile):
            before = then.get(each.project) or Audited(each.project)
            mark_those_in_base(each.findings, before.findings)
            moves = moves_between(resolver, before.lockfile or Lockfile({}), each.lockfile or Lockfile({}))
            result.changes += [
                PackageChange(crate, old and old.version, new.version, each.project.name)
                for crate, old, new in moves
                if new
            ]
    for each in audited:
        result.projects.append(each.state)
        result.package_count += each.state.package_count or 0
        result.not_checked += each.not_checked
    for finding in sorted((finding for each in audited for finding in each.findings), key=lambda each: each.rank):
        result.add(finding)
    result.unused_ignores, result.notes = _unused_ignores(audited, choices), list(_notes(projects))
    return result, audited


def audit_projects(
    db: Connection, resolver: Resolver, hazards: Hazards, projects: Sequence[Project], choices: Choices
) -> Iterator[Audited]:
    """In the order of `projects`. One that fails has an `error`, and stops no other."""
    parsed = {project: project.lockfile for project in projects if project.lockfile and not project.error}
    lockfiles = dict(zip(parsed, resolver.identify(list(parsed.values())), strict=True))
    checks = Checks(db, resolver, hazards)
    checks.look_up(lockfiles.values())
    resolver.prepare_updates(
        {
            each: [package for package in each.crates if any(checks.problems(each, package))]
            for each in lockfiles.values()
        }
    )
    for project in projects:
        lockfile = lockfiles.pop(project, None)
        if cause := project.error or _refusal(resolver, project, lockfile):
            yield Audited(replace(project, error=cause))
            continue
        try:
            locked = Locked.of(resolver, project, lockfile)
        except CratehouseError as error:
            yield Audited(
                replace(
                    project, error=f"{project.path} has no lockfile, and none could be made from the warehouse: {error}"
                )
            )
            continue
        checks.look_up([locked.current.lockfile])
        yield audit_project(project, locked, checks, choices)


def _refusal(resolver: Resolver, project: Project, lockfile: Lockfile | None) -> str | None:
    """The faults that only the catalog's rules for versions can show."""
    for package in lockfile.crates if lockfile else ():
        if not resolver.version_key(package.version):
            return f"{project.path} gives {package.crate} the version `{package.version}`, which Cargo would refuse."
    for file in project.ignore_files:
        for req in (each.req for each in file.ignores if each.req and not resolver.is_requirement(each.req)):
            return f"{file.path} has `{req}`, which is no version requirement."
    return None


def _unused_ignores(audited: Sequence[Audited], choices: Choices) -> list[UnusedIgnore]:
    """A file may serve several projects. One that serves all of a user's projects is bound to have spare entries."""
    used: dict[UnusedIgnore, bool] = {}
    for each in audited:
        lists = [(file.path, file.ignores) for file in each.project.ignore_files if not file.is_shared]
        for origin, ignores in [("--ignore", choices.ignores), *lists]:
            for ignore in ignores:
                key = UnusedIgnore(str(ignore), origin)
                # It may be meant for a project that could not be read.
                used[key] = used.get(key, False) or ignore in each.used_ignores or bool(each.project.error)
    return [key for key, is_used in used.items() if not is_used]


def _notes(projects: Sequence[Project]) -> Iterator[str]:
    if passed_over := [each for project in projects for each in project.passed_over]:
        yield f"Passed over: {', '.join(passed_over)}."
    files = {file.path: file.other_checks for project in projects for file in project.ignore_files if file.other_checks}
    if files:
        checks = ", ".join(f"[{name}]" for name in sorted({name for some in files.values() for name in some}))
        others = f" and {len(files) - 1:,} more" * (len(files) > 1)
        yield f"We do not check {checks} of {next(iter(files))}{others}. cargo-deny does."
