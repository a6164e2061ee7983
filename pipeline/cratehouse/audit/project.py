"""Audits one project."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from cratehouse.audit.checks import Checks, Problem
from cratehouse.audit.fixes.causes import unsolvable
from cratehouse.audit.fixes.fixer import Fixer
from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.fixes.plan import Planner
from cratehouse.audit.fixes.trials import REFRESH, Trial
from cratehouse.audit.model import Finding, Fix, NotChecked, ProjectState, StaleLockfile
from cratehouse.audit.staleness import Staleness, staleness_of
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.search import Project
from cratehouse.parsing.ignores import Ignore
from cratehouse.resolution import Failure, Graph, Lockfile, Package, Platform, Resolver, Scopes

_NOT_ASKED = Fix(kind="unknown", summary="No fix was asked for.", certain=False)


@dataclass(frozen=True)
class Choices:
    """What the options of a command say."""

    # A fix brings in no release that is younger.
    min_age: timedelta
    ignores: Sequence[Ignore] = ()
    no_dev: bool = False
    platform: Platform | None = None
    with_fixes: bool = True


@dataclass(frozen=True)
class Locked:
    """A project's lockfile, and what Cargo would build from."""

    # Where the project has none, this is what Cargo would lock.
    lockfile: Lockfile
    graph: Graph
    # The same with guesses, or else what Cargo would lock in the place of a stale lockfile.
    current: Graph
    staleness: Staleness | None = None
    # Why we could not tell whether it is stale.
    trouble: CratehouseError | None = None

    @classmethod
    def of(cls, resolver: Resolver, project: Project, lockfile: Lockfile | None) -> "Locked":
        """`lockfile` is the project's, once it is identified."""
        if not lockfile:
            if isinstance(solved := resolver.lock_workspace(project.workspace), Failure):
                raise CratehouseError(solved.reason)
            return cls(resolver.with_checksums(solved.lockfile), solved, solved)
        graph = resolver.graph(lockfile, project.workspace)
        guessed = resolver.with_guesses(graph)
        try:
            staleness = staleness_of(resolver, guessed) if project.workspace.is_whole else None
        except CratehouseError as error:
            return cls(lockfile, graph, guessed, trouble=error)
        if staleness and not isinstance(fresh := staleness.fresh, Failure):
            return cls(lockfile, graph, replace(fresh, lockfile=resolver.with_checksums(fresh.lockfile)), staleness)
        return cls(lockfile, graph, guessed, staleness)

    @property
    def is_refreshed(self) -> bool:
        return bool(self.staleness and not isinstance(self.staleness.fresh, Failure))


@dataclass(frozen=True)
class Audited:
    """A project with an `error` has nothing else."""

    project: Project
    lockfile: Lockfile | None = None
    scopes: Scopes | None = None
    not_checked: list[NotChecked] = field(default_factory=list)
    used_ignores: set[Ignore] = field(default_factory=set)
    planner: Planner | None = None

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding, _ in self.planner.findings] if self.planner else []

    @property
    def state(self) -> ProjectState:
        project, lockfile = self.project, self.lockfile
        count, locked = (len(lockfile.dependencies), project.lockfile is not None) if lockfile else (None, None)
        return ProjectState(project.name, project.path, count, locked, project.error)


@dataclass(frozen=True)
class _Use:
    """How a project uses one package."""

    package: Package
    # The project's lockfile if that has the package, or else what Cargo would lock.
    lockfile: Lockfile
    scopes: Scopes
    # False where `--no-dev` or `--target` leaves it out.
    is_wanted: bool
    is_fork: bool

    def is_reported(self, problem: Problem, platform: Platform | None) -> bool:
        concerns_us = not platform or any(map(problem.concerns, self.scopes.platforms(self.package)))
        return problem.is_hostile or (self.is_wanted and concerns_us)


def audit_project(project: Project, locked: Locked, checks: Checks, choices: Choices) -> Audited:
    resolver, written, scopes = checks.resolver, locked.lockfile, Scopes(locked.graph)
    fixer = Fixer(_start(resolver, project, locked), checks.hazards)
    planner = Planner(fixer, written if project.lockfile else Lockfile({}), [])
    audited = Audited(project, written, scopes, planner=planner)
    ignores = [*choices.ignores, *(each for file in project.ignore_files for each in file.ignores)]
    for use in _uses(resolver, project, locked, scopes, choices):
        package = use.package
        if use.is_wanted and (gaps := "; ".join(checks.gaps(use.lockfile, package, use.is_fork))):
            source = package.source and credentials.redact(package.source)
            audited.not_checked.append(NotChecked(package.crate, package.version, source, gaps, project.name))
        for problem in checks.problems(use.lockfile, package):
            covering = [each for each in ignores if _covers(resolver, each, package, problem)]
            audited.used_ignores.update(covering)
            if not use.is_reported(problem, choices.platform):
                continue
            crate = use.lockfile.crates[package]
            unwanted = checks.unwanted(problem, package, crate, [written, locked.current.lockfile])
            finding = problem.shape(
                crate=package.crate,
                version=package.version,
                path=list(map(str, use.scopes.path(package))),
                project=project.name,
                scope=use.scopes.scope(package) or "",
                fix=_fix(fixer, locked, package, unwanted, checks.lacking(problem, unwanted))
                if choices.with_fixes
                else _NOT_ASKED,
                line=written.lines.get(package),
                ignored_by=covering[0].origin if covering else None,
                ignore_reason=covering[0].reason if covering else None,
                **checks.details(problem, unwanted, package),
            )
            planner.findings.append((finding, unwanted))
    for finding, releases in planner.findings:
        if releases and finding.fix.kind in ("none", "blocked"):
            finding.fix = fixer.borrowed(releases) or finding.fix
    if locked.staleness:
        planner.findings.append((_stale(project, locked.staleness, fixer), None))
    planner.findings.sort(key=lambda each: each[0].rank)
    audited.not_checked.extend(_unlisted(project, locked))
    return audited


def _start(resolver: Resolver, project: Project, locked: Locked) -> Trial:
    """Where the search for each fix begins. A stale lockfile has been refreshed by then."""
    if locked.staleness and locked.is_refreshed:
        return Trial(resolver, locked.current, {}, (REFRESH,), locked.staleness.on_disk)
    return Trial(resolver, locked.current, {}, (), locked.current if project.lockfile else None)


def _uses(resolver: Resolver, project: Project, locked: Locked, scopes: Scopes, choices: Choices) -> Iterator[_Use]:
    """Each package once. One that a stale lockfile shares with what Cargo would lock is judged by the latter."""
    graphs = [(locked.graph, locked.lockfile, scopes)]
    if locked.is_refreshed:
        fresh = resolver.graph(locked.current.lockfile, project.workspace)
        graphs.insert(0, (fresh, fresh.lockfile, Scopes(fresh)))
    seen: set[Package] = set()
    for graph, lockfile, everywhere in graphs:
        narrowed = Scopes(graph, choices.platform) if choices.platform else everywhere
        for package in (each for each in lockfile.dependencies if each not in seen):
            seen.add(package)
            chosen = narrowed if narrowed.scope(package) else everywhere
            is_wanted = chosen is narrowed and not (choices.no_dev and chosen.scope(package) == "dev")
            holder = locked.lockfile if package in locked.lockfile.dependencies else lockfile
            yield _Use(package, holder, chosen, is_wanted, _is_fork(graph, package))


def _fix(fixer: Fixer, locked: Locked, package: Package, unwanted: Unwanted, lacking: str | None) -> Fix:
    if locked.staleness and isinstance(locked.staleness.fresh, Failure):
        return unsolvable(locked.staleness.fresh)
    return fixer.fix(package, unwanted, lacking)


def _stale(project: Project, staleness: Staleness, fixer: Fixer) -> StaleLockfile:
    members = project.workspace.members
    own = next((each for each in members if each.folder == project.workspace.folder), members[0])
    fix = unsolvable(staleness.fresh) if isinstance(staleness.fresh, Failure) else fixer.described(fixer.start)
    return StaleLockfile(
        own.name,
        own.version,
        [f"{own.name} {own.version}"],
        project.name,
        "normal",
        "stale_lockfile",
        None,
        None,
        None,
        fix,
        None,
        None,
        None,
        reason=staleness.reason,
    )


def _unlisted(project: Project, locked: Locked) -> Iterator[NotChecked]:
    for parent, reference in locked.lockfile.unlisted:
        name, version, *_ = [*reference.split(" "), ""]
        yield NotChecked(name, version, None, f"{parent} needs it, but the lockfile does not list it", project.name)
    for member, need in locked.current.unlocked_needs() if project.workspace.is_whole else ():
        yield NotChecked(
            need.crate, "", None, f"{member} needs it, but it is not from crates.io and nothing locks it", project.name
        )
    for patch in project.workspace.patches if not project.lockfile else ():
        if not locked.current.outside_package(patch):
            yield NotChecked(
                patch.crate, "", None, "a patch that nothing locks, so the registry's crate was taken", project.name
            )
    failure = locked.staleness and locked.staleness.fresh
    if cause := locked.trouble or (failure.reason if isinstance(failure, Failure) else None):
        yield NotChecked(
            "Cargo.lock", "", None, f"what Cargo would lock could not be worked out: {cause}", project.name
        )


def _is_fork(graph: Graph, package: Package) -> bool:
    """Whether it stands in for a registry's crate, and is not one of the project's members."""
    names = {each.crate for each in (*graph.workspace.patches, *graph.workspace.replacements)}
    return package not in graph.members and (package.crate in names or package in graph.lockfile.replacements)


def _covers(resolver: Resolver, ignore: Ignore, package: Package, problem: Problem) -> bool:
    if ignore.advisory:
        names = [problem.fields["advisory"] or "", *problem.fields.get("aliases", ())]
        return ignore.advisory.upper() in map(str.upper, names)
    is_same_version = not ignore.req or resolver.matches(ignore.req, package.version)
    return problem.fields["kind"] == "yanked" and ignore.crate == package.crate and is_same_version
