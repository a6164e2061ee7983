"""The fix of one finding: the least harmful way that a search finds, in words."""

import posixpath
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cratehouse.audit.fixes.causes import no_fix
from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.fixes.limits import Harm, Limits
from cratehouse.audit.fixes.search import Search
from cratehouse.audit.fixes.trials import REFRESH, Raises, Trial, place_of
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.model import Change, Fix
from cratehouse.audit.moves import is_downgrade, moves_between
from cratehouse.parsing.manifest import Place
from cratehouse.resolution import Package

Way = Callable[[Search], Trial | None]
# From the smallest change to the widest.
WAYS: tuple[Way, ...] = (Search.by_update, Search.by_manifest, Search.by_updating_all)


class Fixer:
    """For the findings of one project. `start` has what Cargo would build from."""

    def __init__(self, start: Trial, hazards: Hazards) -> None:
        self.start, self.limits = start, Limits(start.resolver, hazards, start.graph.workspace)
        # One for all findings, because a trial remembers the commands that were tried on it.
        self._later = start.later()
        self._found: list[Trial] = []

    def fix(self, package: Package, unwanted: Unwanted, lacking: str | None) -> Fix:
        """`lacking` is as for `no_fix`."""
        if package not in self.start.lockfile.dependencies and not unwanted.within(self.start.lockfile):
            return self.described(self.start)
        searches = Searches(self.start, unwanted, self.limits)
        if trial := searches.first(WAYS, [Harm.NEW_FINDING]):
            self._found.append(trial)
            return self.described(trial)
        # The solver passes over what a minimum publish age hides, so no search has met such a release.
        has_ages = any(self.limits.workspace.min_publish_ages.values())
        later = Searches(self._later, unwanted, self.limits) if has_ages else searches
        if (has_ages or Harm.TOO_YOUNG in searches.met) and (
            trial := later.first(WAYS, [Harm.NEW_FINDING], Harm.TOO_YOUNG)
        ):
            harms = trial.new_since(self.start.lockfile, self.limits).harms.values()
            young = [each[Harm.TOO_YOUNG] for each in harms if Harm.TOO_YOUNG in each]
            return Fix(kind="wait", summary=" ".join(["Wait.", *young])) if young else self.described(trial)
        return no_fix(searches.accepting(), next(iter(unwanted.within(self.start.lockfile))), lacking)

    def borrowed(self, unwanted: Unwanted) -> Fix | None:
        """The fix of another finding that takes this one along, as a hijacked crate's downgrade does its payload."""
        return next((self.described(trial) for trial in self._found if not unwanted.within(trial.lockfile)), None)

    def described(self, trial: Trial) -> Fix:
        changes = sorted(self.changes(trial.raises).values(), key=lambda each: (each.package, each.dependency))
        summary = " && ".join(map(shlex.join, trial.commands))
        if changes:
            raised = " and ".join(dict.fromkeys(f"{each.dependency} to {each.version}" for each in changes))
            files = " and ".join(dict.fromkeys(each.file or "Cargo.toml" for each in changes))
            summary = f"Raise {raised} in {files}" + (f", then: {summary}" if set(trial.commands) - {REFRESH} else "")
        notes = " ".join(self.notes(trial))
        return Fix(
            kind="manifest" if changes else "update",
            summary=f"{summary}  # {notes}" if notes else summary,
            commands=commands_of(trial),
            dependency=changes[0].dependency if changes else None,
            version=changes[0].version if changes else None,
            changes=changes,
            certain=not trial.doubt_since(self.start.lockfile),
        )

    def notes(self, trial: Trial) -> Iterator[str]:
        """What a reader must know before making the change."""
        before = self.start.lockfile
        for move in moves_between(trial.resolver, before, trial.lockfile):
            if move.new and is_downgrade(trial.resolver, move):
                yield f"This is a downgrade of {move.old} to {move.new.version}."
        yield from trial.new_since(before, self.limits).notes()
        if trial.graph.workspace.vendored:
            yield "The crates are vendored: update with the source replacement off, and then run `cargo vendor`."

    def changes(self, raises: Raises) -> dict[Place, Change]:
        graph, found = self.start.graph, dict[Place, Change]()
        for package, manifest in sorted(graph.own.items(), key=lambda item: item[0].sort_key()) if raises else ():
            for each in manifest.declarations:
                if (place := place_of(package, each)) in raises and place not in found:
                    file = (
                        posixpath.relpath(posixpath.join(place.folder, "Cargo.toml"), graph.workspace.folder)
                        if each.place
                        else None
                    )
                    found[place] = Change(
                        package.crate, each.crate, raises[place], file, table_name(place.table) or None
                    )
        return found


class Searches:
    """The searches for one finding. One that accepts a harm runs only if that harm has stopped another."""

    def __init__(self, start: Trial, unwanted: Unwanted, limits: Limits) -> None:
        self._start, self._unwanted, self._limits = start, unwanted, replace(limits, met={})
        self._searches: dict[frozenset[Harm], Search] = {}
        self.met = self._limits.met
        start.refusals.clear()

    def accepting(self, *harms: Harm) -> Search:
        if (accepted := frozenset(harms)) not in self._searches:
            self._searches[accepted] = Search(self._start, self._unwanted, replace(self._limits, accepted=accepted))
        return self._searches[accepted]

    def first(self, ways: Sequence[Way], if_need_be: Sequence[Harm] = (), *accepted: Harm) -> Trial | None:
        """Any way that fits the project's Rust comes before one that does not."""
        for rust in ([], [Harm.NEWER_RUST]):
            for way in ways:
                for more in ([], if_need_be)[: 1 + bool(if_need_be)]:
                    if self.met.keys() >= {*rust, *more} and (trial := way(self.accepting(*accepted, *rust, *more))):
                        return trial
        return None


def commands_of(trial: Trial) -> list[list[str]]:
    """They run after the manifests were edited, so one refresh does for a stale lockfile and the edits."""
    return [
        list(each)
        for place, each in enumerate(trial.commands)
        if not (place and each == REFRESH == trial.commands[place - 1])
    ]


def table_name(keys: tuple[str, ...]) -> str:
    return ".".join(key if key.replace("-", "").replace("_", "").isalnum() else f"'{key}'" for key in keys)
