"""Turns the rows that SQL has found for one project into its findings, each with a fix, and into its plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from cratehouse.audit import model
from cratehouse.audit.findings import Row
from cratehouse.audit.fixes.commands import Trial
from cratehouse.audit.fixes.fixer import Fixer
from cratehouse.audit.fixes.plan import PlanOptions, plan_for
from cratehouse.audit.fixes.unwanted import Unwanted
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.locked import Locked, Use
from cratehouse.audit.model import Finding, Fix, NotChecked, Plan, ProjectState
from cratehouse.audit.settings import Settings
from cratehouse.common import credentials
from cratehouse.ingest.projects.search import Project
from cratehouse.parsing.audit_settings import Ignore
from cratehouse.resolution import Package, Platform

_SHAPES: dict[str, type[Finding]] = {
    "yanked": Finding,
    "unknown_release": Finding,
    "suspect": model.Suspect,
    "deleted": model.Deleted,
    "checksum_mismatch": model.ChecksumMismatch,
    "source_changed": model.SourceChanged,
    "stale_lockfile": model.StaleLockfile,
}
# No fix is searched for these kinds, because moving to another release is not known to help.
_ADVICE = {
    "unreadable_advisory": "Correct the advisory's file and build again, or read it and ignore it.",
    "unknown_release": "Run `cratehouse build`. If the warehouse still lacks the release, find out where it came from.",
    "source_changed": "Read the code at the new source, or go back to the old one.",
    "stale_lockfile": "Run `cargo update --workspace`, and audit again.",
}
# Every package of a lockfile may be unknown, and whole paths to all of a chain would grow with its square.
_LONGEST_PATHS = {"unknown_release": 32}


@dataclass(frozen=True)
class Choices:
    """The options of `audit` or `fix` that decide what is reported and which fixes are allowed."""

    # A fix brings in no release that is younger.
    min_age: timedelta
    ignores: Sequence[Ignore] = ()
    no_dev: bool = False
    platform: Platform | None = None
    with_fixes: bool = True
    # None if no plan is wanted.
    plan: PlanOptions | None = None

    def wants(self, use: Use) -> bool:
        return use.is_for_target and not (self.no_dev and use.scopes.scope(use.package) == "dev")


@dataclass
class Audited:
    """The result of auditing one project. If the project has an `error`, all other fields are empty."""

    project: Project
    locked: Locked | None = None
    # Each finding by its rank among those of all projects.
    ranked: dict[int, Finding] = field(default_factory=dict)
    not_checked: list[NotChecked] = field(default_factory=list)
    used_ignores: set[Ignore] = field(default_factory=set)
    # Sentences on ignores that do not apply, such as expired ones, and on what the audit had to assume.
    notes: list[str] = field(default_factory=list)
    plan: tuple[Plan, Trial] | None = None

    @property
    def findings(self) -> list[Finding]:
        return worst_first([self])

    @property
    def state(self) -> ProjectState:
        project, locked = self.project, self.locked
        count, has_file = (len(locked.graph.lockfile.dependencies), bool(project.lockfile)) if locked else (None, None)
        return ProjectState(project.name, project.path, count, has_file, project.error)


def worst_first(audited: Sequence[Audited]) -> list[Finding]:
    """Lists the findings of these projects as SQL has ranked them, but with the ignored ones last."""
    ranked = {(finding.ignored, rank): finding for report in audited for rank, finding in report.ranked.items()}
    return [ranked[key] for key in sorted(ranked)]


def audit_project(locked: Locked, rows: Sequence[tuple[Use, Row]], hazards: Hazards, choices: Choices) -> Audited:
    """Makes the findings of a project from its rows of `findings.sql`, each of which comes with its package."""
    project, fixer = locked.project, Fixer(locked, hazards)
    settings = Settings(locked.resolver, project, choices.ignores, hazards.now.date())
    audited, goals = Audited(project, locked, used_ignores=settings.used, notes=settings.notes), dict[int, Unwanted]()
    reasons = {use.package: row["reason"] for use, row in rows if row["kind"] == "not_checked"}
    for use, row in (found for found in rows if found[1]["kind"] != "not_checked"):
        finding, kind = _finding(locked, use, row), row["kind"]
        settings.apply(finding, use, row)
        if not (finding.is_hostile or kind == "stale_lockfile" or (choices.wants(use) and _concerns(use, row))):
            continue
        audited.ranked[row["rank"]] = finding
        if kind == "stale_lockfile" and locked.staleness:
            finding.fix = fixer.refresh()
        elif kind not in _ADVICE and choices.with_fixes:
            goals[row["rank"]] = unwanted = Unwanted.of(locked, hazards, use.package, row)
            finding.fix = fixer.fix(unwanted)
    for rank, unwanted in goals.items():
        if (finding := audited.ranked[rank]).fix.kind in ("none", "blocked"):
            finding.fix = fixer.borrowed(unwanted) or finding.fix
    if choices.plan:
        findings = [(finding, goals.get(rank)) for rank, finding in audited.ranked.items() if not finding.ignored]
        audited.plan = plan_for(fixer, findings, choices.plan)

    for use in filter(choices.wants, locked.uses):
        crate, version, source = package = use.package
        if reason := reasons.get(package) if package in use.lockfile.crates else _origin(locked, package):
            shown = source and credentials.redact(source)
            audited.not_checked.append(NotChecked(crate, version, shown, reason, project.name))
    audited.not_checked += (NotChecked(name, version, None, why, project.name) for name, version, why in locked.gaps())
    was_solved = not project.lockfile or locked.staleness or any(found.fix.commands for found in audited.findings)
    if was_solved and project.workspace.needs_a_compilers_version and not project.workspace.toolchain:
        audited.notes.append(
            f"{project.name} has no `rust-version` and no numeric rust-toolchain.toml, so Cargo prefers the releases "
            "that the installed rustc can build. We assumed that it can build all of them."
        )
    return audited


def stale_lockfile(locked: Locked) -> Iterator[tuple[Use, Row]]:
    """Yields the finding that the lockfile is out of date, if it is, with one of the project's own packages."""
    workspace, lockfile = locked.project.workspace, locked.graph.lockfile
    if reason := locked.staleness:
        member = min(workspace.members, key=lambda member: member.folder != workspace.folder)
        own = Package(member.name, member.version, None)
    elif lockfile.unlisted:
        # The lockfile was cut short or badly merged, and without the manifests we cannot tell what Cargo would add.
        own, reference = min(lockfile.unlisted, key=lambda unlisted: unlisted[0].is_published)
        reason = f"{own} needs {reference}, which it does not list"
    else:
        return
    fields = {"kind": "stale_lockfile", "reason": reason, "scope": "normal", "path": [str(own)], "line": None}
    yield locked.uses[0]._replace(package=own), fields


def _finding(locked: Locked, use: Use, row: Row) -> Finding:
    package, kind = use.package, row["kind"]
    shape = _SHAPES.get(kind, model.AdvisoryFinding)
    fields: Row = {
        "crate": package.crate,
        "version": package.version,
        "path": row.get("path") or list(map(str, use.scopes.path(package, _LONGEST_PATHS.get(kind)))),
        "project": locked.project.name,
        "scope": use.scopes.scope(package) or "",
        "line": locked.graph.lockfile.lines.get(package),
        "fix": Fix(kind="unknown", summary=_ADVICE.get(kind, "No fix was asked for."), certain=False),
    }
    return shape(**fields | {name: row[name] for name in shape.__struct_fields__ if name in row})


def _concerns(use: Use, row: Row) -> bool:
    """Tells whether an advisory that is limited to some systems or architectures applies under `--target`."""
    os, arch, platforms = row.get("affected_os"), row.get("affected_arch"), use.scopes.platforms(use.package)
    return not platforms or any(
        each.os in (os or [each.os]) and each.arch in (arch or [each.arch]) for each in platforms
    )


def _origin(locked: Locked, package: Package) -> str:
    """Says where a package comes from that is no release of the warehouse, and so was not checked."""
    if package.is_published or (package.source or "").startswith("git+"):
        return "from another registry" if package.is_published else "from git"
    graph, workspace = locked.graph, locked.project.workspace
    is_patch = any(patch.crate == package.crate for patch in (*workspace.patches, *workspace.replacements))
    is_member = package in graph.members or package in locked.start.graph.members
    is_fork = not is_member and (is_patch or package in graph.lockfile.replacements)
    return "a fork at a path, in the place of the registry's crate" if is_fork else model.LOCAL
