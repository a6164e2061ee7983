"""Makes one plan for the findings of a project. It brings in no new finding and no release that is too young."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from cratehouse.audit.fixes.commands import Trial
from cratehouse.audit.fixes.fixer import Fixer
from cratehouse.audit.fixes.harms import Harm
from cratehouse.audit.fixes.search import Search
from cratehouse.audit.fixes.unwanted import Unwanted
from cratehouse.audit.model import Finding, ManifestChange, Move, Plan
from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.lockfile import compatible_range

# The findings, the worst first, each with the releases to get rid of. None where no other release is known to help.
Findings = Sequence[tuple[Finding, Unwanted | None]]


class PlanOptions(NamedTuple):
    """The options `--manifests` and `--only` of `fix`."""

    with_manifests: bool = False
    only: Sequence[str] = ()


def plan_for(fixer: Fixer, findings: Findings, options: PlanOptions) -> tuple[Plan, Trial]:
    """Returns the plan, and the project as it would be afterwards."""

    def attempt(goals: list[Unwanted]) -> Trial | None:
        search = Search(fixer, goals)
        with suppress(CratehouseError):
            for accepted in ([], [Harm.NEWER_RUST]):
                if trial := search.trial(accepted, search.as_written(accepted)):
                    return trial
            # A requirement is raised only to close a finding, never to keep to the project's Rust.
            if options.with_manifests and (way := search.raised(accepted, keeps_operators=True)):
                return search.trial([], search.as_written([], way.raises)) or search.trial(accepted, way)
        return None

    def may_fit(goal: Unwanted) -> bool:
        # The search for the finding's own fix has asked the solver the same.
        reqs = fixer.relaxed if options.with_manifests else frozenset()
        with suppress(CratehouseError):
            return any(Search(fixer, [goal]).lockfile([Harm.NEWER_RUST], reqs=each) for each in (frozenset(), reqs))
        return False

    fixable = (
        unwanted
        for finding, unwanted in findings
        if unwanted and finding.fix.kind in ("update", "manifest")
        if not options.only or finding.is_among(options.only)
    )
    goals = list(dict.fromkeys([*filter(may_fit, fixable), *_young(fixer)]))
    if not (trial := attempt(goals) if goals else None):
        # The fixes do not all fit together, so the worst findings have their way.
        trial, chosen = fixer.commands.start, list[Unwanted]()
        for goal in goals:
            if better := attempt([*chosen, goal]):
                trial, chosen = better, [*chosen, goal]
    return _described(fixer, trial, findings), trial


def _young(fixer: Fixer) -> Iterator[Unwanted]:
    """Yields the releases that Cargo would lock in place of a stale or absent lockfile, and that are too young."""
    written, start = fixer.locked.updater.locked, fixer.locked.start
    for drawback in fixer.harms.between(written, start):
        if drawback.harm is Harm.TOO_YOUNG and drawback.release:
            yield Unwanted(
                drawback.release.crate, frozenset([drawback.package.version]), frozenset(start.without(written))
            )


def _described(fixer: Fixer, trial: Trial, findings: Findings) -> Plan:
    locked, solution = fixer.locked, trial.solution
    plan = Plan(locked.project.name, locked.project.path)
    moves = locked.resolver.moves(locked.start.without(solution), solution.without(locked.start))
    successors = {old[:2]: new for _, old, new in moves if old}
    for finding, unwanted in findings:
        successor = successors.get((finding.crate, finding.version))
        copies = unwanted.within(solution) if unwanted else []
        still_open = any(copy.version == finding.version or copy == successor for copy in copies)
        (plan.remains if still_open or not (unwanted or finding.fix.kind == "update") else plan.closes).append(finding)
    open_advisories = {finding.advisory for finding in plan.remains} - {None}
    plan.closes_in_part = [finding for finding in plan.closes if finding.advisory in open_advisories]
    plan.closes = [finding for finding in plan.closes if finding.advisory not in open_advisories]
    if not trial.commands and locked.project.lockfile:
        return plan

    written = locked.graph.lockfile
    before = written.dependencies if locked.project.lockfile else {}
    for crate, old, new in locked.resolver.moves(before, solution.lockfile.dependencies):
        plan.changes.append(Move(crate, old and old.version, new and new.version))
    for edge, change in fixer.changes(trial.raises).items():
        is_breaking = compatible_range(change.version.lstrip("=~^")) != compatible_range(edge.child.version)
        fields = change.file, change.table, change.dependency, edge.declaration.req, change.version
        plan.manifest_changes.append(ManifestChange(*fields, is_breaking))
    plan.commands, plan.notes = list(map(list, trial.commands)), list(fixer.notes(solution))
    plan.doubt = locked.updater.doubt(written, solution) or locked.updater.doubt(locked.start.lockfile, solution)
    return plan
