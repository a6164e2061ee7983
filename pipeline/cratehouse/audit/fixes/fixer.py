"""Finds the least harmful fix for one finding, and describes it."""

import posixpath
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cratehouse.audit.fixes.causes import no_fix
from cratehouse.audit.fixes.holders import Unwanted
from cratehouse.audit.fixes.limits import Harm, Limits
from cratehouse.audit.fixes.search import FixSearch
from cratehouse.audit.fixes.trials import REFRESH, Raises, UpdateTrial, place_of
from cratehouse.audit.hazards import Hazards
from cratehouse.audit.model import Change, Fix
from cratehouse.audit.moves import downgrades
from cratehouse.parsing.manifest import Place
from cratehouse.resolution import Package

Way = Callable[[FixSearch], UpdateTrial | None]
# The ways to search for a fix, from the smallest change to the widest.
WAYS: tuple[Way, ...] = (FixSearch.by_update, FixSearch.by_manifest, FixSearch.by_updating_all)


class Fixer:
    """Finds the fixes for the findings of one project. `start` is the project as Cargo would build it now."""

    def __init__(self, start: UpdateTrial, hazards: Hazards) -> None:
        self.start, self.limits = start, Limits(start.resolver, hazards, start.graph.workspace)
        # All findings share this trial, because it remembers the commands that were tried on it.
        self._later = start.later()
        self._found: list[UpdateTrial] = []

    def fix(self, package: Package, unwanted: Unwanted, lacking: str | None) -> Fix:
        """Returns the fix that gets the `unwanted` releases out of the lockfile, or the reason that there is none.

        `lacking` is a patched version that the advisory names and the warehouse does not hold.
        """
        if package not in self.start.lockfile.dependencies and not unwanted.within(self.start.lockfile):
            return self.described(self.start)
        searches = Searches(self.start, unwanted, self.limits)
        if trial := searches.first(WAYS, [Harm.NEW_FINDING]):
            self._found.append(trial)
            return self.described(trial)
        # The solver skips releases below Cargo's minimum publish age, so no search has noticed that one would help.
        has_ages = any(self.limits.workspace.min_publish_ages.values())
        later = Searches(self._later, unwanted, self.limits) if has_ages else searches
        if (has_ages or Harm.TOO_YOUNG in searches.met) and (
            trial := later.first(WAYS, [Harm.NEW_FINDING], Harm.TOO_YOUNG)
        ):
            harms = trial.new_since(self.start.lockfile, self.limits).harms.values()
            young = [of_package[Harm.TOO_YOUNG] for of_package in harms if Harm.TOO_YOUNG in of_package]
            return Fix(kind="wait", summary=" ".join(["Wait.", *young])) if young else self.described(trial)
        return no_fix(searches.accepting(), next(iter(unwanted.within(self.start.lockfile))), lacking)

    def borrowed(self, unwanted: Unwanted) -> Fix | None:
        """Returns the fix of an earlier finding, if that also removes the `unwanted` releases.

        For example, downgrading a hijacked crate also removes the malicious crate that it brought in.
        """
        return next((self.described(trial) for trial in self._found if not unwanted.within(trial.lockfile)), None)

    def described(self, trial: UpdateTrial) -> Fix:
        """Describes the manifest edits and Cargo commands that were simulated in `trial` as a `Fix` for the user."""
        changes = sorted(self.changes(trial.raises).values(), key=lambda change: (change.package, change.dependency))
        summary = " && ".join(map(shlex.join, trial.commands))
        if changes:
            raised = " and ".join(dict.fromkeys(f"{change.dependency} to {change.version}" for change in changes))
            files = " and ".join(dict.fromkeys(change.file or "Cargo.toml" for change in changes))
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

    def notes(self, trial: UpdateTrial) -> Iterator[str]:
        """Yields warnings for the user about a fix, such as that it is a downgrade or needs a newer Rust."""
        before = self.start.lockfile
        for old, new in downgrades(trial.resolver, before, trial.lockfile):
            yield f"This is a downgrade of {old} to {new.version}."
        yield from trial.new_since(before, self.limits).notes()
        if trial.graph.workspace.vendored:
            yield "The crates are vendored: update with the source replacement off, and then run `cargo vendor`."

    def changes(self, raises: Raises) -> dict[Place, Change]:
        """Describes each raised requirement with its package, its manifest file and its TOML table."""
        graph, found = self.start.graph, dict[Place, Change]()
        for package, manifest in sorted(graph.own.items(), key=lambda item: item[0].sort_key()) if raises else ():
            for declaration in manifest.declarations:
                if (place := place_of(package, declaration)) in raises and place not in found:
                    file = (
                        posixpath.relpath(posixpath.join(place.folder, "Cargo.toml"), graph.workspace.folder)
                        if declaration.place
                        else None
                    )
                    found[place] = Change(
                        package.crate, declaration.crate, raises[place], file, table_name(place.table) or None
                    )
        return found


class Searches:
    """Runs the searches for one finding's fix, first allowing no drawback, and then allowing more.

    A drawback (`Harm`) is, for example, that the fix needs a newer Rust. A search that allows one runs only if a
    stricter search has rejected a release for that reason.
    """

    def __init__(self, start: UpdateTrial, unwanted: Unwanted, limits: Limits) -> None:
        self._start, self._unwanted, self._limits = start, unwanted, replace(limits, met={})
        self._searches: dict[frozenset[Harm], FixSearch] = {}
        self.met = self._limits.met
        start.refusals.clear()

    def accepting(self, *harms: Harm) -> FixSearch:
        """Returns the search for a fix that tolerates exactly these drawbacks, such as needing a newer Rust."""
        if (accepted := frozenset(harms)) not in self._searches:
            self._searches[accepted] = FixSearch(self._start, self._unwanted, replace(self._limits, accepted=accepted))
        return self._searches[accepted]

    def first(self, ways: Sequence[Way], if_need_be: Sequence[Harm] = (), *accepted: Harm) -> UpdateTrial | None:
        """Tries each search method in `ways` until one finds a fix. Returns the fixed project, or None.

        A fix may always have the drawbacks in `accepted`, such as a new advisory. A method that fails is tried again
        with those in `if_need_be` allowed too, if an earlier search has rejected a release for each of them. Needing a
        newer Rust is allowed only after all methods have failed without that.
        """
        for rust in ([], [Harm.NEWER_RUST]):
            for way in ways:
                for more in ([], if_need_be) if if_need_be else ([],):
                    if self.met.keys() >= {*rust, *more} and (trial := way(self.accepting(*accepted, *rust, *more))):
                        return trial
        return None


def commands_of(trial: UpdateTrial) -> list[list[str]]:
    """Lists the Cargo commands of a simulated fix, with consecutive `cargo update --workspace` commands given once.

    The commands run after the manifests were edited, so one such command serves both a stale lockfile and the edits.
    """
    return [
        list(command)
        for place, command in enumerate(trial.commands)
        if not (place and command == REFRESH == trial.commands[place - 1])
    ]


def table_name(keys: tuple[str, ...]) -> str:
    """Spells the keys of a TOML table as in its header, such as `target.'cfg(unix)'.dependencies`."""
    return ".".join(key if key.replace("-", "").replace("_", "").isalnum() else f"'{key}'" for key in keys)
