"""Audits projects. `cratehouse audit`, `cratehouse fix` and the `project_*` tables of a build all come from here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from cratehouse.audit.base import mark_those_in_base, projects_at_base
from cratehouse.audit.checks import Checks
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.model import Audit, PackageChange, UnusedIgnore
from cratehouse.audit.moves import moves_between
from cratehouse.audit.project import Audited, Choices, Locked, audit_project
from cratehouse.audit.ranking import worst_first
from cratehouse.common import credentials
from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.search import Project
from cratehouse.querying.ages import Ages
from cratehouse.resolution import Lockfile, Resolver
from cratehouse.warehouse.stale_inputs import stale_inputs

_OF_UNKNOWN_CRATES = """
    SELECT count(*), min(path)
    FROM internal.unreadable_advisories ANTI JOIN advisories USING (advisory)
    WHERE crate IS NULL
"""


def audit(
    db: Connection,
    projects: Sequence[Project],
    choices: Choices,
    ages: Ages,
    max_age: timedelta,
    base: str | None = None,
) -> tuple[Audit, list[Audited]]:
    """`base` is a commit of the projects' repository."""
    advisory_count = scalar(db, "SELECT count(DISTINCT flaw) FROM advisories")
    if not advisory_count:
        raise CratehouseError(
            "The warehouse has no advisories, so nothing was checked. Run `cratehouse build --advisories PATH|URL`."
        )
    result = Audit(
        scalar(db, "SELECT internal.snapshot_id()"),
        advisory_count,
        0,
        stale_advisories=stale_inputs(db).get("advisories"),
        base=base,
        index_read_at=ages.index_read_at,
        advisories_read_at=ages.advisories_read_at,
        out_of_date=ages.remarks,
        too_old=ages.refusal(max_age),
    )
    resolver, hazards = Resolver(db), Hazards(db, datetime.now(UTC).replace(tzinfo=None), choices.min_age)
    earlier = projects_at_base(projects, base) if base else {}
    in_base = audit_projects(db, resolver, hazards, [*earlier.values()], replace(choices, with_fixes=False))
    then = dict(zip(earlier, in_base, strict=True)) if earlier else {}
    audited = list(audit_projects(db, resolver, hazards, projects, choices, then))
    for each in audited:
        result.projects.append(each.state)
        result.package_count += each.state.package_count or 0
        result.not_checked += each.not_checked
        if base and each.lockfile:
            before = then.get(each.project) or Audited(each.project)
            mark_those_in_base(each.findings, before.findings)
            for crate, old, new in moves_between(resolver, before.lockfile or Lockfile({}), each.lockfile):
                if new:
                    source = new.source and credentials.redact(new.source)
                    result.changes.append(
                        PackageChange(crate, old and old.version, new.version, each.project.name, source)
                    )
    for finding in worst_first(db, [finding for each in audited for finding in each.findings]):
        result.add(finding)
    result.unused_ignores = _unused_ignores(audited, choices)
    result.notes = [*dict.fromkeys(note for each in audited for note in each.notes), *_notes(db, projects)]
    return result, audited


def audit_projects(
    db: Connection,
    resolver: Resolver,
    hazards: Hazards,
    projects: Sequence[Project],
    choices: Choices,
    in_base: Mapping[Project, Audited] = {},
) -> Iterator[Audited]:
    """In the order of `projects`. One that fails has an `error`, and stops no other."""
    parsed = {project: project.lockfile for project in projects if project.lockfile and not project.error}
    lockfiles = dict(zip(parsed, resolver.identify(list(parsed.values())), strict=True))
    checks = Checks(db, resolver, hazards)
    checks.look_up(lockfiles.values())
    resolver.prepare_updates(
        {
            each: [
                package
                for package in each.crates
                if any(not problem.advice for problem in checks.problems(each, package))
            ]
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
        yield audit_project(project, locked, checks, choices, in_base[project].packages if project in in_base else ())


def _refusal(resolver: Resolver, project: Project, lockfile: Lockfile | None) -> str | None:
    """The faults that only the catalog's rules for versions can show."""
    for package in lockfile.crates if lockfile else ():
        if not resolver.version_key(package.version):
            return f"{project.path} gives {package.crate} the version `{package.version}`, which Cargo would refuse."
    for file in project.settings:
        specs = (spec for each in file.ignores for spec in (each.yanked, *each.allowed_dependents) if spec)
        for req in (each.req for each in specs if each.req and not resolver.is_requirement(each.req)):
            return f"{file.path} has `{req}`, which is no version requirement."
    return None


def _unused_ignores(audited: Sequence[Audited], choices: Choices) -> list[UnusedIgnore]:
    """A file may serve several projects. One that serves all of a user's projects is bound to have spare entries."""
    used: dict[UnusedIgnore, bool] = {}
    for each in audited:
        files = (file for file in each.project.settings if not file.is_shared)
        lists = [(file.path, file.ignores, file.denies_unused_ignores) for file in files]
        for origin, ignores, is_denied in [("--ignore", choices.ignores, False), *lists]:
            for ignore in ignores:
                key = UnusedIgnore(str(ignore), origin, is_denied)
                # It may be meant for a project that could not be read.
                used[key] = used.get(key, False) or ignore in each.used_ignores or bool(each.project.error)
    return [key for key, is_used in used.items() if not is_used]


def _notes(db: Connection, projects: Sequence[Project]) -> Iterator[str]:
    count, first = db.execute(_OF_UNKNOWN_CRATES).fetchall()[0]
    if count:
        others = f" and {count - 1:,} more" * (count > 1)
        yield f"Nothing was checked against {first}{others}, which cannot be read and may be about any crate."
    if passed_over := [each for project in projects for each in project.passed_over]:
        yield f"Passed over: {', '.join(passed_over)}."
    files = {file.path: file.other_checks for project in projects for file in project.settings if file.other_checks}
    if files:
        checks = ", ".join(f"[{name}]" for name in sorted({name for some in files.values() for name in some}))
        others = f" and {len(files) - 1:,} more" * (len(files) > 1)
        yield f"We do not check {checks} of {next(iter(files))}{others}. cargo-deny does."
