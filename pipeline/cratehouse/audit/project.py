"""Audits one project."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from cratehouse.audit.base import source_changes
from cratehouse.audit.checks import Checks, Problem
from cratehouse.audit.fixes.causes import unsolvable
from cratehouse.audit.fixes.fixer import Fixer
from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.fixes.plan import Planner
from cratehouse.audit.fixes.trials import REFRESH, UpdateTrial
from cratehouse.audit.model import Finding, Fix, NotChecked, ProjectState, StaleLockfile
from cratehouse.audit.ranking import places_of_the_worst
from cratehouse.audit.settings import Settings
from cratehouse.audit.staleness import staleness_of
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.search import Project
from cratehouse.parsing.audit_settings import Ignore
from cratehouse.resolution import Failure, Graph, Lockfile, Package, Platform, Resolver, Scopes

_NOT_ASKED = Fix(kind="unknown", summary="No fix was asked for.", certain=False)
_LOCK_AGAIN = Fix(kind="unknown", summary="Run `cargo update --workspace`, and audit again.", certain=False)
# Every package of a lockfile may be unknown, and whole paths to all of a chain would grow with its square.
_LONGEST_PATH_TO_AN_UNKNOWN = 32


@dataclass(frozen=True)
class Choices:
    """The options of `audit` or `fix` that decide what is reported and which fixes are allowed."""

    # A fix brings in no release that is younger.
    min_age: timedelta
    ignores: Sequence[Ignore] = ()
    no_dev: bool = False
    platform: Platform | None = None
    with_fixes: bool = True


@dataclass(frozen=True)
class Locked:
    """A project's lockfile, together with the project as Cargo would build it."""

    # The lockfile on disk. For a project without one, what Cargo would lock.
    lockfile: Lockfile
    # That lockfile, with the requirement behind each of its edges.
    graph: Graph
    # What Cargo would build from, and where the search for each fix starts: `graph` with guessed requirements for the
    # packages whose manifests cannot be read. A stale lockfile is refreshed first, by the trial's only command.
    start: UpdateTrial
    # Why the lockfile is stale, if it is.
    staleness: str | None = None
    # Why we could not work out what Cargo would lock.
    trouble: str | None = None
    # The advice for every finding, if the manifests have no solution.
    advice: Fix | None = None

    @classmethod
    def of(cls, resolver: Resolver, project: Project, lockfile: Lockfile | None) -> "Locked":
        """Works out a project's dependency graph, and whether its lockfile is stale.

        `lockfile` must already have its packages matched with the warehouse's crates, by `Resolver.identify`. If it is
        None, the project's dependencies are resolved from its manifests.
        """
        if not lockfile:
            if isinstance(solved := resolver.lock_workspace(project.workspace), Failure):
                raise CratehouseError(solved.reason)
            return cls(resolver.with_checksums(solved.lockfile), solved, UpdateTrial(resolver, solved))
        graph = resolver.graph(lockfile, project.workspace)
        guessed = resolver.with_guesses(graph)
        locked = cls(lockfile, graph, UpdateTrial(resolver, guessed, on_disk=guessed))
        if not project.workspace.is_whole:
            return locked
        try:
            fresh = resolver.update(on_disk := resolver.with_todays_versions(guessed), [])
        except CratehouseError as error:
            return replace(locked, trouble=str(error))
        if isinstance(fresh, Failure):
            reason = f"the manifests have no solution in the warehouse: {fresh.reason}"
            return replace(locked, staleness=reason, trouble=fresh.reason, advice=unsolvable(fresh))
        if not (staleness := staleness_of(resolver, guessed, fresh)):
            return locked
        fresh = replace(fresh, lockfile=resolver.with_checksums(fresh.lockfile))
        return cls(lockfile, graph, UpdateTrial(resolver, fresh, {}, (REFRESH,), on_disk), staleness)


@dataclass(frozen=True)
class Audited:
    """The result of auditing one project. If the project has an `error`, all other fields are empty."""

    project: Project
    lockfile: Lockfile | None = None
    scopes: Scopes | None = None
    not_checked: list[NotChecked] = field(default_factory=list)
    used_ignores: set[Ignore] = field(default_factory=set)
    planner: Planner | None = None
    # The packages of its lockfile. If that is stale, also those that Cargo would lock in its place.
    packages: list[Package] = field(default_factory=list)
    # Sentences on ignores that do not apply, such as expired ones, and on what the audit had to assume.
    notes: list[str] = field(default_factory=list)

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
    """One package of a project, with the way in which the project uses it."""

    package: Package
    # The project's lockfile if that has the package, or else what Cargo would lock.
    lockfile: Lockfile
    scopes: Scopes
    # False where `--no-dev` or `--target` leaves it out.
    is_wanted: bool
    # Whether it is a copy at a path that takes the place of a registry's crate.
    is_fork: bool

    def is_reported(self, problem: Problem, platform: Platform | None) -> bool:
        concerns_us = not platform or any(map(problem.concerns, self.scopes.platforms(self.package)))
        return problem.is_hostile or (self.is_wanted and concerns_us)


def audit_project(
    project: Project, locked: Locked, checks: Checks, choices: Choices, in_base: Sequence[Package] = ()
) -> Audited:
    """Finds what is wrong with each package of a project, and a fix for each finding.

    `in_base` has the project's packages at the commit that `--base` names.
    """
    resolver, written, scopes = checks.resolver, locked.lockfile, Scopes(locked.graph)
    fixer = Fixer(locked.start, checks.hazards)
    settings = Settings(resolver, project, choices.ignores, checks.hazards.now.date())
    uses, findings = list(_uses(resolver, project, locked, scopes, choices)), list[tuple[Finding, Unwanted | None]]()
    packages = [use.package for use in uses]
    from_elsewhere = source_changes(in_base, packages)
    for use in uses:
        package = use.package
        for problem in (*checks.problems(use.lockfile, package), *from_elsewhere.get(package, ())):
            ignore = settings.ignoring(use.lockfile, package, problem)
            if not use.is_reported(problem, choices.platform):
                continue
            fix, unwanted, details = problem.advice or _NOT_ASKED, None, problem.fields
            if not problem.advice:
                crate = use.lockfile.crates[package]
                unwanted = checks.unwanted(problem, package, crate, [written, locked.start.lockfile])
                details = checks.details(problem, unwanted, package)
                if choices.with_fixes:
                    fix = locked.advice or fixer.fix(package, unwanted, checks.lacking(problem, unwanted))
            longest = _LONGEST_PATH_TO_AN_UNKNOWN if problem.fields["kind"] == "unknown_release" else None
            finding = problem.shape(
                crate=package.crate,
                version=package.version,
                path=list(map(str, use.scopes.path(package, longest))),
                project=project.name,
                scope=use.scopes.scope(package) or "",
                fix=fix,
                line=written.lines.get(package),
                ignored_by=ignore.origin if ignore else None,
                ignore_reason=ignore.reason if ignore else None,
                denied_by=settings.denying(use.lockfile, package, problem),
                **details,
            )
            findings.append((finding, unwanted))
    for finding, releases in findings:
        if releases and finding.fix.kind in ("none", "blocked"):
            finding.fix = fixer.borrowed(releases) or finding.fix
    findings += ((stale, None) for stale in _stale(project, locked, fixer))
    findings = [findings[at] for at in places_of_the_worst(checks.db, [finding for finding, _ in findings])]
    was_solved = not project.lockfile or locked.staleness or any(finding.fix.commands for finding, _ in findings)
    return Audited(
        project,
        written,
        scopes,
        [*_gaps(project, uses, checks), *_unlisted(project, locked)],
        settings.used,
        Planner(fixer, written if project.lockfile else Lockfile({}), findings),
        packages,
        [*settings.notes, *(_assumptions(project) if was_solved else ())],
    )


def _assumptions(project: Project) -> Iterator[str]:
    if project.workspace.needs_a_compilers_version and not project.workspace.toolchain:
        yield (
            f"{project.name} has no `rust-version` and no numeric rust-toolchain.toml, so Cargo prefers the releases "
            "that the installed rustc can build. We assumed that it can build all of them."
        )


def _gaps(project: Project, uses: Sequence[_Use], checks: Checks) -> Iterator[NotChecked]:
    for use in uses:
        crate, version, source = use.package
        if use.is_wanted and (gaps := "; ".join(checks.gaps(use.lockfile, use.package, use.is_fork))):
            yield NotChecked(crate, version, source and credentials.redact(source), gaps, project.name)


def _uses(resolver: Resolver, project: Project, locked: Locked, scopes: Scopes, choices: Choices) -> Iterator[_Use]:
    """Yields each package of the project once, with its scope: how the project uses it, such as only for `dev`.

    If the lockfile is stale, this includes the packages that Cargo would lock instead, and their scopes take
    precedence.
    """
    graphs = [(locked.graph, locked.lockfile, scopes)]
    if locked.start.commands:
        fresh = resolver.graph(locked.start.lockfile, project.workspace)
        graphs.insert(0, (fresh, fresh.lockfile, Scopes(fresh)))
    seen: set[Package] = set()
    for graph, lockfile, everywhere in graphs:
        narrowed = Scopes(graph, choices.platform) if choices.platform else everywhere
        for package in (locked_package for locked_package in lockfile.dependencies if locked_package not in seen):
            seen.add(package)
            chosen = narrowed if narrowed.scope(package) else everywhere
            is_wanted = chosen is narrowed and not (choices.no_dev and chosen.scope(package) == "dev")
            holder = locked.lockfile if package in locked.lockfile.dependencies else lockfile
            yield _Use(package, holder, chosen, is_wanted, _is_fork(graph, package))


def _stale(project: Project, locked: Locked, fixer: Fixer) -> Iterator[StaleLockfile]:
    """Yields the finding that the lockfile is out of date, if it is."""
    if reason := locked.staleness:
        members = project.workspace.members
        member = next((member for member in members if member.folder == project.workspace.folder), members[0])
        own, fix = Package(member.name, member.version, None), locked.advice or fixer.described(locked.start)
    elif locked.lockfile.unlisted:
        # The lockfile was cut short or badly merged, and without the manifests we cannot tell what Cargo would add.
        own, reference = min(locked.lockfile.unlisted, key=lambda unlisted: unlisted[0].is_published)
        fix, reason = _LOCK_AGAIN, f"{own} needs {reference}, which it does not list"
    else:
        return
    yield StaleLockfile(
        crate=own.crate,
        version=own.version,
        path=[str(own)],
        project=project.name,
        scope="normal",
        fix=fix,
        kind="stale_lockfile",
        reason=reason,
    )


def _unlisted(project: Project, locked: Locked) -> Iterator[NotChecked]:
    """Yields what could not be checked in a project, apart from its locked packages.

    Examples are a manifest that cannot be read, and a dependency or a patch that the lockfile does not list.
    """
    if project.workspace_error:
        reason = f"the lockfile may be out of date, and every scope counts as `normal`. {project.workspace_error}"
        yield NotChecked("Cargo.toml", "", None, reason.removesuffix("."), project.name)
    for parent, reference in locked.lockfile.unlisted:
        name, version, *_ = [*reference.split(" "), ""]
        yield NotChecked(name, version, None, f"{parent} needs it, but the lockfile does not list it", project.name)
    for member, need in locked.start.graph.unlocked_needs() if project.workspace.is_whole else ():
        yield NotChecked(
            need.crate, "", None, f"{member} needs it, but it is not from crates.io and nothing locks it", project.name
        )
    for patch in project.workspace.patches if not project.lockfile else ():
        if not locked.start.graph.outside_package(patch):
            yield NotChecked(
                patch.crate, "", None, "a patch that nothing locks, so the registry's crate was taken", project.name
            )
    if locked.trouble:
        yield NotChecked(
            "Cargo.lock", "", None, f"what Cargo would lock could not be worked out: {locked.trouble}", project.name
        )


def _is_fork(graph: Graph, package: Package) -> bool:
    """Tells whether a package replaces a registry's crate by `[patch]` or `[replace]`, and is no workspace member."""
    names = {patch.crate for patch in (*graph.workspace.patches, *graph.workspace.replacements)}
    return package not in graph.members and (package.crate in names or package in graph.lockfile.replacements)
