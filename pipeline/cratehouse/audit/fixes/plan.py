"""One plan for all the findings of a project. It brings in no new finding, and nothing that is too young."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from cratehouse.audit.fixes.fixer import Fixer, Searches, commands_of
from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.fixes.limits import Harm
from cratehouse.audit.fixes.search import Search
from cratehouse.audit.fixes.tidying import tidied
from cratehouse.audit.fixes.trials import REFRESH, Raises, Trial, place_of
from cratehouse.audit.model import Finding, ManifestChange, Move, Plan
from cratehouse.audit.moves import moves_between
from cratehouse.resolution import Lockfile

_UPDATES = (Search.by_update, Search.by_updating_all)


@dataclass(frozen=True)
class Planner:
    fixer: Fixer
    # The lockfile as it is written, which is empty where there is none.
    written: Lockfile
    # The findings, the worst first, each with the releases that have it. A stale lockfile's has none.
    findings: list[tuple[Finding, Unwanted | None]]

    def trial(self, with_manifests: bool) -> Trial:
        trial = self._raised() if with_manifests else None
        trial = trial or self._refreshed()
        for unwanted in self._fixable():
            trial = self._cleared(trial, unwanted) or trial
        return trial

    def plan(self, trial: Trial, project: str, path: str) -> Plan:
        closes, remains = self._outcomes(trial)
        old, changes = self._requirements(), self.fixer.changes(trial.raises)
        edits = [
            ManifestChange(each.file, each.table, each.dependency, old[place], each.version)
            for place in trial.raises
            if (each := changes.get(place))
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

    def _outcomes(self, trial: Trial) -> tuple[list[Finding], list[Finding]]:
        """Those that close, and those that remain. Where two copies of a crate become one, one of the two closes."""
        closes, remains, counted = list[Finding](), list[Finding](), set[object]()
        for finding, unwanted in (each for each in self.findings if not each[0].ignored_by):
            affected = unwanted.within(trial.lockfile) if unwanted else []
            unmoved = [each for each in affected if each.version == finding.version]
            left = ((finding.kind, finding.advisory, each) for each in unmoved or affected)
            counted.add(still_open := next((each for each in left if each not in counted), None))
            (remains if still_open or not (unwanted or finding.fix.kind == "update") else closes).append(finding)
        return closes, remains

    def _fixable(self) -> list[Unwanted]:
        wanted = (
            unwanted
            for finding, unwanted in self.findings
            if finding.fix.kind in ("update", "manifest") and not finding.ignored_by
        )
        return list(filter(None, wanted))

    def _refreshed(self) -> Trial:
        """What Cargo adds to a stale lockfile, or to none, must not be too young either."""
        start = self.fixer.start
        limits = replace(self.fixer.limits, minds_rust=False, accepted=frozenset(Harm), met={})
        is_young = any(Harm.TOO_YOUNG in each for each in start.new_since(self.written, limits).harms.values())
        if is_young and not start.commands:
            start = replace(start, commands=(REFRESH,))
        return (is_young and tidied(self.written, start, limits)) or self.fixer.start

    def _cleared(self, trial: Trial, unwanted: Unwanted) -> Trial | None:
        return (
            Searches(trial, unwanted, self.fixer.limits).first(_UPDATES) if unwanted.within(trial.lockfile) else trial
        )

    def _raised(self) -> Trial | None:
        """The edits are all made before the first command, so they are chosen first."""
        start, trial = self.fixer.start, None
        for unwanted in self._fixable():
            if self._cleared(trial or start, unwanted):
                continue
            searches = Searches(start, unwanted, self.fixer.limits)
            if alone := searches.first([Search.by_manifest]):
                joined = self._with(trial.raises if trial else {}, alone.raises, unwanted)
                trial = joined if joined and self._cleared(joined, unwanted) else trial
        return trial

    def _with(self, earlier: Raises, versions: Raises, unwanted: Unwanted) -> Trial | None:
        """Each raised requirement keeps its operator, and gets the lowest release that it allows."""
        start, resolver, old = self.fixer.start, self.fixer.start.resolver, self._requirements()
        raises = dict(earlier)
        for place, version in versions.items():
            if resolver.version_key(version) > resolver.version_key(_version_in(raises.get(place, ""))):
                raises[place] = "".join(re.findall(r"^[=~^](?=[^,]*$)", old[place].strip())) + version
        if not (trial := start.raised(raises)):
            return None
        crates = {place: change.dependency for place, change in self.fixer.changes(raises).items()}
        lowest = [each for place, req in raises.items() for each in resolver.candidates(crates[place], req)[:1]]
        limits = replace(self.fixer.limits, accepted=frozenset([Harm.NEWER_RUST]), met={})
        return tidied(start.lockfile, Search(start, unwanted, limits).nearest(trial, lowest), limits)

    def _requirements(self) -> Mapping[object, str]:
        own = self.fixer.start.graph.own
        return {
            place_of(package, each): each.req for package, manifest in own.items() for each in manifest.declarations
        }


def _version_in(req: str) -> str:
    return req.lstrip("=~^")
