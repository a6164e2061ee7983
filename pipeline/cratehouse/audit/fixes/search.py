"""Tries the smallest changes first: the package, then its parents, then the project's own requirements."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from cratehouse.audit.edges import Edge
from cratehouse.audit.findings import Change, Fix
from cratehouse.audit.fixes.holders import Holders, Unwanted, best_first, holders_in
from cratehouse.audit.fixes.trials import Raises, Trial, with_guesses
from cratehouse.audit.graph import Graph
from cratehouse.audit.solving import locked_of
from cratehouse.ingest.projects.workspace import Workspace
from cratehouse.parsing.lockfile import Package
from cratehouse.resolution.declarations import Release

_MOST_COMMANDS = 16
_MOST_RAISES = 8


class Fixer:
    """For the findings of one project."""

    def __init__(self, graph: Graph, workspace: Workspace) -> None:
        self.graph, self.workspace, self.releases = graph, workspace, graph.releases

    @cached_property
    def start(self) -> Trial:
        graph = with_guesses(self.graph)
        return Trial(graph, locked_of(graph), self.workspace)

    @cached_property
    def lacks_releases(self) -> bool:
        return not all(map(self.graph.release, self.graph.crates))

    def fix(self, package: Package, versions: frozenset[str]) -> Fix:
        """`versions` are those of the package's crate that have the same finding."""
        crate = self.graph.crates[package]
        others = frozenset(each.version for each in self.graph.packages_of(crate)) - {package.version}
        unwanted = Unwanted(crate, versions | {package.version}, others)
        unclean = replace(unwanted, versions=unwanted.versions | self.releases.vulnerable[crate])
        goals = list(dict.fromkeys([unclean, unwanted]))
        holders = holders_in(self.start, unwanted)
        fix = self._update(goals, holders) or self._manifest(goals, holders) or self._no_change(package, holders)
        is_guessed = any(
            each not in self.graph.own and not self.graph.release(each) for each in holders.above - {package}
        )
        fix.certain = fix.certain and not is_guessed and not self.workspace.patches
        return fix

    def _update(self, goals: list[Unwanted], holders: Holders) -> Fix | None:
        for goal in goals:
            trial, _ = _clear(self.start, goal)
            if trial:
                return self._described(trial, holders.unwanted, {})
        if holders.stuck:
            return None
        if self.lacks_releases and (best := next(holders.moves_of(package := holders.movable[-1]), None)):
            # The solver cannot do without the releases that the warehouse lacks, so the command goes untried.
            command = self.start.command((package, best.version))
            return Fix(kind="update", summary=shlex.join(command), commands=[list(command)], certain=False)
        trial = _clear_at_once(self.start, holders.unwanted)
        return self._described(trial, holders.unwanted, {}) if trial else None

    def _manifest(self, goals: list[Unwanted], holders: Holders) -> Fix | None:
        for goal in goals:
            if found := _raise(self.start, goal):
                return self._described(found[0], holders.unwanted, found[1])
        # Cargo may find a way that the requirements alone do not show, as when it has to backtrack.
        trial = None if self.lacks_releases else self.start.updated()
        if trial and not holders.unwanted.within(trial):
            return self._described(trial, holders.unwanted, {})
        return None

    def _no_change(self, package: Package, holders: Holders) -> Fix:
        if not any(holders.is_free(each, frozenset()) for each in reversed(_later(holders, package))):
            return Fix(kind="none", summary=f"No later release of {package.crate} is free of it.")
        blocker, held = _blocker(holders) or (package, package)
        if blocker == held:
            summary = f"No later release of {blocker.crate} that is free of it fits the rest of the project."
        elif blocker in self.start.graph.own:
            summary = f"{blocker} holds {held.crate} back, and the warehouse does not know its other versions."
        else:
            summary = f"{blocker} holds {held.crate} back, and no later release of it that fits the project lets go."
        return Fix(kind="blocked", summary=summary, blocker=blocker.crate, blocker_version=blocker.version)

    def _described(self, trial: Trial, unwanted: Unwanted, raises: Raises) -> Fix:
        # Cargo gives a new dependency its highest release, which need not be a clean one.
        for crate in sorted({trial.graph.crates[package] for package in self._new_vulnerable(trial)}):
            locked = frozenset(package.version for package in self.graph.packages_of(crate))
            cleaner, _ = _clear(trial, Unwanted(crate, self.releases.vulnerable[crate], locked))
            if cleaner and not unwanted.within(cleaner):
                trial = min(trial, cleaner, key=lambda each: len(self._new_vulnerable(each)))
        changes = sorted({Change(own.crate, each.crate, to) for (own, each), to in raises.items()})
        summary = " && ".join(map(shlex.join, trial.commands))
        if changes:
            raised = " and ".join(dict.fromkeys(f"{each.dependency} to {each.version}" for each in changes))
            summary = f"Raise {raised} in Cargo.toml" + (f", then: {summary}" if trial.commands[1:] else "")
        if remaining := self._new_vulnerable(trial):
            summary += f"  # Another vulnerability affects {', '.join(map(str, remaining))}."
        return Fix(
            kind="manifest" if changes else "update",
            summary=summary,
            commands=[list(command) for command in trial.commands],
            dependency=changes[0].dependency if changes else None,
            version=changes[0].version if changes else None,
            changes=changes,
            certain=trial.is_exact and not self.lacks_releases,
        )

    def _new_vulnerable(self, trial: Trial) -> list[Package]:
        crates, vulnerable = trial.graph.crates, self.releases.vulnerable
        new = (each for each, crate in crates.items() if crate in vulnerable and each.version in vulnerable[crate])
        return sorted(each for each in new if each not in self.graph.crates)


def _clear(
    trial: Trial, unwanted: Unwanted, crates: frozenset[str] = frozenset()
) -> tuple[Trial | None, Holders | None]:
    """Updates one package at a time. Where that fails, gives what held the unwanted release last."""
    holders = None
    for _ in range(_MOST_COMMANDS):
        if not unwanted.within(trial):
            return trial, None
        holders = holders_in(trial, unwanted, holders.crates if holders else crates)
        if holders.stuck or not (moved := next(filter(None, _moved(trial, holders)), None)):
            break
        trial = moved
    return None, holders


def _moved(trial: Trial, holders: Holders) -> Iterator[Trial | None]:
    for package in reversed(holders.movable):
        versions: list[str | None] = [each.version for each in holders.moves_of(package)]
        for precise in versions or [None]:
            moved = trial.updated((package, precise))
            yield moved if moved and package not in moved.graph.crates else None


def _clear_at_once(trial: Trial, unwanted: Unwanted) -> Trial | None:
    """For packages that can only move together: updates all that lead to the unwanted one, or else everything."""
    graph = trial.graph
    above = sorted(package for package in graph.above(unwanted.within(trial)) if package in graph.crates)
    for packages in (above, []):
        moved = trial.updated(*((package, None) for package in packages))
        if moved and (cleared := _clear(moved, unwanted)[0]):
            return cleared
    return None


def _raise(start: Trial, unwanted: Unwanted) -> tuple[Trial, Raises] | None:
    """Raises the requirements that hold the unwanted release, each to the lowest version that lets go of it."""
    chosen: dict[Edge, Release] = {}
    failed: set[tuple[str, int]] = set()
    first = holders_in(start, unwanted)
    edges = list(first.stuck)
    for _ in range(_MOST_RAISES if edges else 0):
        for edge in edges:
            later = _later(first, edge.child) if _is_editable(edge) else []
            untried = (
                each
                for each in best_first(first.releases, later, start.graph.key(edge.child), unwanted)
                if (each.crate, each.compatible_range) not in failed and first.is_free(each, edge.features)
            )
            if not (release := next(untried, None)):
                return None
            chosen[edge] = release
        raises = {(edge.parent, edge.declaration): release.version for edge, release in chosen.items()}
        trial = start.raised(raises)
        cleared, last = _clear(trial, unwanted, first.crates) if trial else (None, None)
        if trial and last and not last.stuck:
            cleared = _clear_at_once(trial, unwanted)
        if cleared:
            return cleared, raises
        if last and not last.crates <= first.crates:
            # The new releases lead to the unwanted one through other crates, so those are looked at too.
            first = holders_in(start, unwanted, last.crates)
            edges = list(dict.fromkeys(edges + first.stuck))
        else:
            still_stuck = {edge.declaration.crate for edge in last.stuck} if last else set()
            blamed = [each for edge, each in chosen.items() if edge.declaration.crate in still_stuck]
            failed |= {(each.crate, each.compatible_range) for each in blamed or chosen.values()}
    return None


def _is_editable(edge: Edge) -> bool:
    return edge.parent.source is None


def _later(holders: Holders, package: Package) -> list[Release]:
    key = holders.graph.key(package)
    return [each for each in _stable(package, holders.others(package)) if each.key > key]


def _stable(locked: Package, releases: list[Release]) -> list[Release]:
    """Only a pre-release is pointed to a pre-release."""
    return [each for each in releases if not each.is_prerelease or "-" in locked.version.partition("+")[0]]


def _blocker(holders: Holders) -> tuple[Package, Package] | None:
    """The package nearest to the unwanted one that has no better release, and the package that it holds back."""
    for package, held in holders.holding.items():
        features = holders.asked_of(package)
        if held and not any(holders.is_free(each, features) for each in _stable(package, holders.others(package))):
            return package, held
    for edge in holders.stuck:
        if not _is_editable(edge):
            return edge.parent, edge.child
    highest = next((edge.child for edge in holders.stuck), None) or next(iter(holders.movable), None)
    return (highest, holders.holding[highest] or highest) if highest else None
