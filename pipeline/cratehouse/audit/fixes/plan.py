"""Makes one plan for all the findings of a project. It brings in no new finding and no release that is too young."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from cratehouse.audit.fixes.fixer import Fixer, Searches, commands_of
from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.fixes.limits import Harm
from cratehouse.audit.fixes.search import FixSearch
from cratehouse.audit.fixes.tidying import tidied
from cratehouse.audit.fixes.trials import REFRESH, Raises, UpdateTrial, place_of
from cratehouse.audit.model import Finding, ManifestChange, Move, Plan
from cratehouse.audit.moves import moves_between
from cratehouse.resolution import Lockfile

_UPDATES = (FixSearch.by_update, FixSearch.by_updating_all)


@dataclass(frozen=True)
class Planner:
    """Combines the fixes of a project's findings into one plan."""

    fixer: Fixer
    # The lockfile as it is written, which is empty where there is none.
    written: Lockfile
    # The findings, the worst first, each with the releases to get rid of. None for a finding that no other release
    # is known to fix, such as a stale lockfile.
    findings: list[tuple[Finding, Unwanted | None]]

    def trial(self, with_manifests: bool) -> UpdateTrial:
        """Simulates the fixes one after another, the worst finding's first, and returns the resulting project.

        Requirements in the project's `Cargo.toml` files are raised only if `with_manifests` is true.
        """
        trial = self._raised() if with_manifests else None
        trial = trial or self._refreshed()
        for unwanted in self._fixable():
            trial = self._cleared(trial, unwanted) or trial
        return trial

    def plan(self, trial: UpdateTrial, project: str, path: str) -> Plan:
        """Describes the edits and commands that were simulated in `trial`, and which findings they close."""
        closes, remains = self._outcomes(trial)
        old, changes = self._requirements(), self.fixer.changes(trial.raises)
        edits = [
            ManifestChange(change.file, change.table, change.dependency, old[place], change.version)
            for place in trial.raises
            if (change := changes.get(place))
        ]
        moves = [
            Move(crate, old and old.version, new and new.version)
            for crate, old, new in moves_between(trial.resolver, self.written, trial.lockfile)
        ]
        if not trial.commands and self.written.dependencies:
            return Plan(project, path, [], [], [], closes, remains)
        fresh = self.fixer.start.lockfile
        doubt = trial.doubt_since(self.written if self.written.dependencies else fresh) or trial.doubt_since(fresh)
        notes = list(self.fixer.notes(trial))
        return Plan(project, path, moves, edits, commands_of(trial), closes, remains, notes, doubt)

    def _outcomes(self, trial: UpdateTrial) -> tuple[list[Finding], list[Finding]]:
        """Splits the findings into those that the simulated changes in `trial` fix, and those that remain.

        Where two affected copies of a crate become one, one of the two findings counts as fixed.
        """
        closes, remains, counted = list[Finding](), list[Finding](), set[object]()
        for finding, unwanted in self.findings:
            if finding.ignored_by:
                continue
            affected = unwanted.within(trial.lockfile) if unwanted else []
            unmoved = [package for package in affected if package.version == finding.version]
            left = ((finding.kind, finding.advisory, package) for package in unmoved or affected)
            counted.add(still_open := next((copy for copy in left if copy not in counted), None))
            (remains if still_open or not (unwanted or finding.fix.kind == "update") else closes).append(finding)
        return closes, remains

    def _fixable(self) -> list[Unwanted]:
        wanted = (
            unwanted
            for finding, unwanted in self.findings
            if finding.fix.kind in ("update", "manifest") and not finding.ignored_by
        )
        return list(filter(None, wanted))

    def _refreshed(self) -> UpdateTrial:
        """Returns the simulated project that the plan's fixes are applied to.

        If the lockfile is stale or absent, Cargo locks new packages. Any of those that were published too recently to
        be trusted are replaced with lower releases, where that is possible.
        """
        start = self.fixer.start
        limits = replace(self.fixer.limits, minds_rust=False, accepted=frozenset(Harm), met={})
        is_young = any(Harm.TOO_YOUNG in harms for harms in start.new_since(self.written, limits).harms.values())
        if is_young and not start.commands:
            start = replace(start, commands=(REFRESH,))
        return (is_young and tidied(self.written, start, limits)) or self.fixer.start

    def _cleared(self, trial: UpdateTrial, unwanted: Unwanted) -> UpdateTrial | None:
        """Simulates further `cargo update` commands on the project `trial`, to remove the `unwanted` releases.

        Returns the resulting project, or None if no updates remove them.
        """
        return (
            Searches(trial, unwanted, self.fixer.limits).first(_UPDATES) if unwanted.within(trial.lockfile) else trial
        )

    def _raised(self) -> UpdateTrial | None:
        """Returns the simulated project with its requirements raised for the findings that no `cargo update` can fix.

        Returns None if no requirement is raised. They are chosen before any update, because all manifests are edited
        before the first command runs.
        """
        start, trial = self.fixer.start, None
        for unwanted in self._fixable():
            if self._cleared(trial or start, unwanted):
                continue
            searches = Searches(start, unwanted, self.fixer.limits)
            if alone := searches.first([FixSearch.by_manifest]):
                joined = self._with(trial.raises if trial else {}, alone.raises, unwanted)
                trial = joined if joined and self._cleared(joined, unwanted) else trial
        return trial

    def _with(self, earlier: Raises, versions: Raises, unwanted: Unwanted) -> UpdateTrial | None:
        """Simulates raising more requirements in the project's manifests, on top of the `earlier` edits.

        `versions` has the new version for each requirement. Each keeps its operator, such as `~`, and is locked at the
        lowest release that it allows, where that works. Returns None if Cargo would fail or lock a release that a fix
        must avoid.
        """
        start, resolver, old = self.fixer.start, self.fixer.start.resolver, self._requirements()
        raises = dict(earlier)
        for place, version in versions.items():
            if resolver.version_key(version) > resolver.version_key(_version_in(raises.get(place, ""))):
                operator = re.match(r"[=~^](?=[^,]*$)", old[place].strip())
                raises[place] = operator[0] + version if operator else version
        if not (trial := start.raised(raises)):
            return None
        crates = {place: change.dependency for place, change in self.fixer.changes(raises).items()}
        lowest = [release for place, req in raises.items() for release in resolver.candidates(crates[place], req)[:1]]
        limits = replace(self.fixer.limits, accepted=frozenset([Harm.NEWER_RUST]), met={})
        return tidied(start.lockfile, FixSearch(start, unwanted, limits).nearest(trial, lowest), limits)

    def _requirements(self) -> Mapping[object, str]:
        own = self.fixer.start.graph.own
        return {
            place_of(package, declaration): declaration.req
            for package, manifest in own.items()
            for declaration in manifest.declarations
        }


def _version_in(req: str) -> str:
    return req.lstrip("=~^")
