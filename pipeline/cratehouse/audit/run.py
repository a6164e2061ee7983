"""Audits projects. `cratehouse audit` and the `project_*` tables of a build both come from here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from cratehouse.audit.checks import Checks, Problem
from cratehouse.audit.findings import Audit, Finding, NotChecked, ProjectState
from cratehouse.audit.fixes.search import Fixer
from cratehouse.audit.graph import Graph, graph_of
from cratehouse.audit.identity import identify
from cratehouse.audit.releases import Releases
from cratehouse.audit.scope import Step, path_to, reach
from cratehouse.audit.solving import lock_workspace
from cratehouse.common import credentials
from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.garbage import collection_paused
from cratehouse.ingest.projects.search import Project
from cratehouse.parsing.ignores import Ignore
from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.resolution.sessions import LazySession
from cratehouse.resolution.targets import Platform
from cratehouse.warehouse.stale_inputs import stale_inputs


@dataclass(frozen=True)
class Filters:
    ignores: Sequence[Ignore] = ()
    no_dev: bool = False
    platform: Platform | None = None


@dataclass(frozen=True)
class Audited:
    """A project with an `error` has nothing else."""

    project: Project
    graph: Graph | None = None
    steps: dict[Package, Step] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    not_checked: list[NotChecked] = field(default_factory=list)

    @property
    def state(self) -> ProjectState:
        project, graph = self.project, self.graph
        count, locked = (len(graph.dependencies), project.lockfile is not None) if graph else (None, None)
        return ProjectState(project.name, project.path, count, locked, project.error)


@collection_paused()
def audit(db: Connection, projects: Sequence[Project], filters: Filters) -> Audit:
    advisory_count = scalar(db, "SELECT count(*) FROM advisories")
    if not advisory_count:
        raise CratehouseError(
            "The warehouse has no advisories, so nothing was checked. Run `cratehouse build --advisories PATH|URL`."
        )
    result = Audit(scalar(db, "SELECT internal.snapshot_id()"), advisory_count, 0)
    result.stale_advisories = stale_inputs(db).get("advisories")
    findings = []
    with LazySession.of(db).use() as session:
        for each in audit_projects(Releases(db, session), projects, filters):
            result.projects.append(each.state)
            result.package_count += each.state.package_count or 0
            result.not_checked += each.not_checked
            findings += each.findings
    for finding in sorted(findings, key=lambda each: each.rank):
        result.add(finding)
    return result


def audit_projects(releases: Releases, projects: Sequence[Project], filters: Filters) -> Iterator[Audited]:
    """In the order of `projects`. One that fails has an `error`, and stops no other."""
    lockfiles, errors = {}, {project: project.error for project in projects if project.error}
    for project in (project for project in projects if not project.error):
        try:
            lockfiles[project] = project.lockfile or lock_workspace(releases, project.workspace)
        except CratehouseError as error:
            errors[project] = f"{project.path} has no lockfile, and none could be made from the warehouse: {error}"
    crates = dict(zip(lockfiles, identify(releases.published, list(lockfiles.values())), strict=True))
    releases.published.load_keys(package.version for each in lockfiles.values() for package in each.dependencies)
    checks = Checks(releases, ((crate, each.version) for known in crates.values() for each, crate in known.items()))

    graphs = {
        project: graph_of(releases, lockfile.dependencies, crates[project], project.workspace)
        for project, lockfile in lockfiles.items()
    }
    locked, above, reqs = set(), set(), set()
    for project, graph in graphs.items():
        known, checksums = graph.crates, lockfiles[project].checksums
        flawed = [each for each in known if any(checks.problems(known[each], each.version, checksums.get(each)))]
        above |= {known[package] for package in graph.above(flawed) if package in known}
        locked |= set(known.values())
        reqs |= {declaration.req for declared in graph.own.values() for declaration in declared.declarations}
    releases.session.load_for_updates(locked, above)
    releases.load_reqs(reqs)

    for project in projects:
        if cause := errors.get(project) or _refusal(project, graphs[project]):
            yield Audited(replace(project, error=cause))
        else:
            yield _audited(project, lockfiles[project], graphs.pop(project), checks, filters)


def _refusal(project: Project, graph: Graph) -> str | None:
    """The faults that only the catalog's rules for versions can show."""
    for package in graph.crates:
        if not graph.releases.published.key(package.version):
            return f"{project.path} gives {package.crate} the version `{package.version}`, which Cargo would refuse."
    for ignore in project.ignores:
        if ignore.req and not graph.releases.bounds(ignore.req):
            return f"The {ignore.origin} beside {project.path} has `{ignore.req}`, which is no version requirement."
    return None


def _audited(project: Project, lockfile: Lockfile, graph: Graph, checks: Checks, filters: Filters) -> Audited:
    steps = reach(graph, project.workspace.resolver, filters.platform)
    audited, fixer = Audited(project, graph, steps), Fixer(graph, project.workspace)
    ignores = [*filters.ignores, *project.ignores]
    for package in lockfile.dependencies:
        if package not in steps or (filters.no_dev and steps[package].scope == "dev"):
            continue
        crate, checksum = graph.crates.get(package), lockfile.checksums.get(package)
        if gaps := "; ".join(checks.gaps(package, crate, checksum)):
            source = package.source and credentials.redact(package.source)
            audited.not_checked.append(NotChecked(package.crate, package.version, source, gaps, project.name))
        for problem in checks.problems(crate, package.version, checksum) if crate else ():
            if _applies(problem, filters.platform):
                ignore = next((each for each in ignores if _covers(each, package, problem, graph)), None)
                finding = problem.shape(
                    crate=package.crate,
                    version=package.version,
                    path=list(map(str, path_to(package, steps[package]))),
                    project=project.name,
                    scope=steps[package].scope,
                    fix=fixer.fix(package, problem.versions),
                    line=lockfile.lines.get(package),
                    ignored_by=ignore.origin if ignore else None,
                    ignore_reason=ignore.reason if ignore else None,
                    **checks.details(problem, graph.crates[package], package.version),
                )
                audited.findings.append(finding)
    for parent, reference in lockfile.unlisted:
        name, version, *_ = [*reference.split(" "), ""]
        lack = "the lockfile does not list it" if project.lockfile else "it is not from crates.io and nothing locks it"
        audited.not_checked.append(NotChecked(name, version, None, f"{parent} needs it, but {lack}", project.name))
    return audited


def _applies(problem: Problem, platform: Platform | None) -> bool:
    if not platform:
        return True
    return platform.os in (problem.os or [platform.os]) and platform.arch in (problem.arch or [platform.arch])


def _covers(ignore: Ignore, package: Package, problem: Problem, graph: Graph) -> bool:
    if ignore.advisory:
        names = [problem.fields["advisory"] or "", *problem.fields.get("aliases", ())]
        return ignore.advisory.upper() in map(str.upper, names)
    is_same_version = not ignore.req or graph.releases.matches(ignore.req, graph.key(package))
    return problem.fields["kind"] == "yanked" and ignore.crate == package.crate and is_same_version
