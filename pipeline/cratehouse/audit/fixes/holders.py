"""Which packages keep an unwanted release in a lockfile, and which of their releases would not."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from cratehouse.audit.declared import Features
from cratehouse.audit.fixes.trials import Trial
from cratehouse.audit.graph import Edge
from cratehouse.audit.releases import Release, Releases
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration

# A chain of requirements is followed this far. The solver has the last word anyway.
_DEEPEST = 60


@dataclass(frozen=True)
class Unwanted:
    crate: str
    versions: frozenset[str]
    # Other locked versions among them. They are findings of their own, and may stay.
    tolerated: frozenset[str] = frozenset()

    def within(self, trial: Trial) -> list[Package]:
        return [
            package
            for package, crate in trial.graph.crates.items()
            if crate == self.crate and package.version in self.versions and package.version not in self.tolerated
        ]


class Move(NamedTuple):
    package: Package
    # The releases that every parent allows, the best first. Empty if the parents need different ones.
    releases: list[Release]


class Holders:
    def __init__(self, trial: Trial, unwanted: Unwanted, crates: Iterable[str] = ()) -> None:
        """Looks at the crates above the unwanted packages, and at `crates`. Any other is taken not to lead to one."""
        self.trial, self.unwanted, self.releases = trial, unwanted, trial.graph.releases
        graph, self.targets = trial.graph, unwanted.within(trial)
        self.above = graph.above(self.targets)
        self.crates = {*crates, *(graph.crates[package] for package in self.above if package in graph.crates)}
        self.releases.load_declarations(self.crates)
        self.incoming = trial.edges_above(self.targets)
        self._held, self._better = self.releases.worked_out[unwanted.crate, unwanted.versions, frozenset(self.crates)]
        # What can move, the highest in the graph last.
        self.moves: list[Move] = []
        # The requirements that no release declares, and that allow nothing better.
        self.stuck: list[Edge] = []
        # Each package that cannot move, with the one below it that it holds back.
        self.holding: dict[Package, Package | None] = dict.fromkeys(self.targets)
        self._climb()

    def better(self, package: Package, features: Features) -> list[Release]:
        """Its crate's releases that are free of the unwanted ones, the best first. Only those may move down."""
        crate, may_move_down = self.trial.graph.crates[package], package in self.targets
        if (asked := (crate, package.version, may_move_down, features)) not in self._better:
            key, releases = self.releases.key(package.version) or "", self.releases.of(crate).values()
            others = (each for each in releases if each.is_candidate and (each.key > key or may_move_down))
            free = [each for each in others if self._is_free(each, features)]
            self._better[asked] = best_first(self.releases, free, key, self.unwanted)
        return self._better[asked]

    def _climb(self) -> None:
        pending = list(self.targets)
        for package in pending:
            edges = self.incoming[package]
            better = [self._allowed(edge) for edge in edges]
            if all(better):
                features = frozenset(name for edge in edges for name in edge.features)
                common = [
                    each for each in self.better(package, features) if all(each.version in some for some in better)
                ]
                self.moves.append(Move(package, common))
            for edge in (edge for edge, some in zip(edges, better, strict=True) if not some):
                if edge.parent in self.trial.graph.own:
                    self.stuck.append(edge)
                elif edge.parent not in self.holding:
                    self.holding[edge.parent] = package
                    pending.append(edge.parent)

    def _allowed(self, edge: Edge) -> set[str]:
        """The better versions of the edge's child that its requirement allows."""
        bounds = self.releases.bounds(edge.declaration.req)
        return {each.version for each in self.better(edge.child, edge.features) if bounds and bounds.hold(each.key)}

    def _is_free(self, release: Release, features: Features, depth: int = 0) -> bool:
        if release.crate == self.unwanted.crate and release.version in self.unwanted.versions:
            return False
        declared = self.releases.declared(release.crate, release.version)
        if not declared.has(features):
            return False
        return self.crates.isdisjoint(declared.crates) or not any(
            self._is_held(declaration, asked, depth + 1)
            for declaration, asked in declared.needs(features)
            if declaration.crate in self.crates and depth < _DEEPEST
        )

    def _is_held(self, declaration: Declaration, features: Features, depth: int) -> bool:
        """Cargo takes the highest release that has the features. Only the unwanted crate is worth holding lower."""
        if (key := (declaration.crate, declaration.req, features)) not in self._held:
            # A cycle holds nothing back by itself.
            self._held[key] = False
            usable = (
                each
                for each in reversed(self.releases.candidates(declaration.crate, declaration.req))
                if self.releases.declared(each.crate, each.version).has(features)
            )
            tried = usable if declaration.crate == self.unwanted.crate else filter(None, [next(usable, None)])
            self._held[key] = not any(self._is_free(each, features, depth) for each in tried)
        return self._held[key]


def best_first(releases: Releases, free: list[Release], locked_key: str, unwanted: Unwanted) -> list[Release]:
    """`free` is in version order. The best is stable, has no vulnerability, and is the nearest above the locked one."""
    if not free:
        return free
    crate = free[0].crate
    # A release from before the flaw was introduced is no place to stay: the next `cargo update` would leave it.
    last_unwanted = {
        each.compatible_range: each.key
        for each in (releases.of(crate).values() if crate == unwanted.crate else ())
        if each.is_candidate and not each.is_prerelease and each.version in unwanted.versions
    }
    nearest = [each for each in free if each.key > locked_key] + [each for each in free[::-1] if each.key < locked_key]
    return sorted(
        nearest,
        key=lambda each: (
            each.is_prerelease,
            each.version in releases.vulnerable[crate],
            each.key < locked_key,
            each.key < last_unwanted.get(each.compatible_range, ""),
        ),
    )
