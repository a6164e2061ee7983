"""Which packages keep an unwanted release in a lockfile, and which of their releases would not."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cratehouse.audit.declared import Features
from cratehouse.audit.edges import Edge
from cratehouse.audit.fixes.trials import Trial
from cratehouse.audit.releases import BY_KEY, Releases
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution.declarations import Release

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
            for package in trial.graph.packages_of(self.crate)
            if package.version in self.versions and package.version not in self.tolerated
        ]


class Holders:
    def __init__(self, trial: Trial, unwanted: Unwanted, crates: frozenset[str]) -> None:
        """Looks at the crates above the unwanted packages, and at `crates`. Any other is taken not to lead to one."""
        self.graph, self.unwanted, self.releases = trial.graph, unwanted, trial.graph.releases
        self.targets = unwanted.within(trial)
        self.above, self.incoming = trial.edges_above(self.targets)
        self.crates = crates.union(filter(None, map(self.graph.crates.get, self.above)))
        answers = self.releases.shared[Holders].setdefault(
            (unwanted.crate, unwanted.versions, self.crates), ({}, {}, {})
        )
        self._free: dict[tuple[int, Features], bool] = answers[0]
        self._held: dict[tuple[str, str, Features], bool] = answers[1]
        self._allowing: dict[tuple[str, str, bool, str, Features], bool] = answers[2]
        # What can move, the highest in the graph last.
        self.movable: list[Package] = []
        # The requirements that no release declares, and that allow nothing better.
        self.stuck: list[Edge] = []
        # Each package that cannot move, with the one below it that it holds back.
        self.holding: dict[Package, Package | None] = dict.fromkeys(self.targets)
        self._climb()

    def others(self, package: Package, among: list[Release] | None = None) -> list[Release]:
        """The releases that it may move to, from the lowest up. Only an unwanted package may move down."""
        key = self.graph.key(package)
        candidates = self.releases.candidates(self.graph.crates[package]) if among is None else among
        lower = candidates[: bisect_left(candidates, key, key=BY_KEY)] if package in self.targets else []
        return lower + candidates[bisect_right(candidates, key, key=BY_KEY) :]

    def asked_of(self, package: Package) -> Features:
        return frozenset(name for edge in self.incoming[package] for name in edge.features)

    def moves_of(self, package: Package) -> Iterator[Release]:
        """The best free release that all its parents allow, and the highest. None if they need different ones."""
        crate, edges = self.graph.crates[package], self.incoming[package]
        common = self.others(package)
        for req in {edge.declaration.req for edge in edges}:
            allowed = {each.number for each in self.releases.matching(crate, req)}
            common = [each for each in common if each.number in allowed]
        asked = dict.fromkeys([self.asked_of(package), *(edge.features for edge in edges)])

        def first_free(releases: Iterable[Release]) -> Release | None:
            return next((each for each in releases if all(self.is_free(each, features) for features in asked)), None)

        if best := first_free(best_first(self.releases, common, self.graph.key(package), self.unwanted)):
            yield best
            # The nearest release may conflict with another package, where the highest does not.
            if (highest := first_free(reversed(common))) and highest != best:
                yield highest

    def is_free(self, release: Release, features: Features, depth: int = 0) -> bool:
        """Whether it has these features, and Cargo would lock it without an unwanted release."""
        if (is_free := self._free.get(key := (release.number, features))) is not None:
            return is_free
        is_free = not (release.crate == self.unwanted.crate and release.version in self.unwanted.versions)
        is_free = is_free and (declared := self.releases.declared(release.number)).has(features)
        if is_free and depth < _DEEPEST and not self.crates.isdisjoint(declared.crates):
            for declaration, asked in declared.needs(features):
                if declaration.crate in self.crates and self._is_held(declaration, asked, depth + 1):
                    is_free = False
                    break
        self._free[key] = is_free
        return is_free

    def _climb(self) -> None:
        pending = list(self.targets)
        for package in pending:
            holding = [edge for edge in self.incoming[package] if not self._allows_better(edge)]
            if not holding:
                self.movable.append(package)
            for edge in holding:
                if edge.parent in self.graph.own:
                    self.stuck.append(edge)
                elif edge.parent not in self.holding:
                    self.holding[edge.parent] = package
                    pending.append(edge.parent)

    def _allows_better(self, edge: Edge) -> bool:
        _, child, declaration, features = edge
        crate = self.graph.crates[child]
        if (key := (crate, child.version, child in self.targets, declaration.req, features)) not in self._allowing:
            others = self.others(child, self.releases.matching(crate, declaration.req))
            # The highest is the most likely to be free.
            self._allowing[key] = any(self.is_free(each, features) for each in reversed(others))
        return self._allowing[key]

    def _is_held(self, declaration: Declaration, features: Features, depth: int) -> bool:
        """Cargo takes the highest release that has the features. Only the unwanted crate is worth holding lower."""
        if (key := (declaration.crate, declaration.req, features)) not in self._held:
            # A cycle holds nothing back by itself.
            self._held[key] = False
            is_held = True
            for each in reversed(self.releases.matching(declaration.crate, declaration.req)):
                if self.is_free(each, features, depth):
                    is_held = False
                    break
                if declaration.crate != self.unwanted.crate and self.releases.declared(each.number).has(features):
                    break
            self._held[key] = is_held
        return self._held[key]


def holders_in(trial: Trial, unwanted: Unwanted, crates: frozenset[str] = frozenset()) -> Holders:
    """Each way of fixing a finding begins by asking this."""
    if (key := (unwanted, crates)) not in trial.holders:
        trial.holders[key] = Holders(trial, unwanted, crates)
    holders: Holders = trial.holders[key]
    return holders


def best_first(releases: Releases, others: list[Release], locked_key: str, unwanted: Unwanted) -> list[Release]:
    """`others` is in version order. The best is stable, has no vulnerability, and is the nearest above the locked."""
    if not others:
        return others
    crate = others[0].crate
    vulnerable = releases.vulnerable[crate]
    # A release from before the flaw was introduced is no place to stay: the next `cargo update` would leave it.
    last_unwanted = {
        each.compatible_range: each.key
        for each in (releases.candidates(crate) if crate == unwanted.crate else ())
        if not each.is_prerelease and each.version in unwanted.versions
    }
    above = [each for each in others if each.key > locked_key]
    return sorted(
        above + [each for each in reversed(others) if each.key < locked_key],
        key=lambda each: (
            each.is_prerelease,
            each.version in vulnerable,
            each.key < locked_key,
            each.key < last_unwanted.get(each.compatible_range, ""),
        ),
    )
