"""Which packages keep an unwanted release in a lockfile, and which of their releases would not."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from cratehouse.audit.fixes.limits import Limits
from cratehouse.audit.fixes.trials import Trial
from cratehouse.audit.hazards import Hazards
from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution import Edge, Features, Lockfile, Package, Release

# A chain of requirements is followed this far. The solver has the last word anyway.
_DEEPEST = 60
# Of a package's better releases, this many of the nearest are tried, and then the highest.
_NEAREST_TRIED = 3


@dataclass(frozen=True)
class Unwanted:
    crate: str
    versions: frozenset[str]
    # Other locked versions among them. They are findings of their own, and may stay.
    tolerated: frozenset[str] = frozenset()
    # The key of the version that a fix must not go below. It is empty where a downgrade is the only way.
    floor: str = ""
    # Releases from before the flaw came into their range. The next `cargo update` would leave one for an affected one.
    early: frozenset[str] = frozenset()

    def within(self, lockfile: Lockfile) -> list[Package]:
        return [
            each
            for each in lockfile.packages_of(self.crate)
            if each.version in self.versions and each.version not in self.tolerated
        ]

    def comes_in(self, before: Lockfile, after: Lockfile) -> bool:
        return not set(self.within(after)) <= set(self.within(before))

    def rules_out(self, release: Release) -> bool:
        return release.crate == self.crate and (release.version in self.versions or release.key < self.floor)

    def best_first(self, releases: list[Release], locked_key: str, hazards: Hazards) -> list[Release]:
        """The best is stable, has no vulnerability, and is the nearest above the locked. They come in version order."""
        above = [each for each in releases if each.key > locked_key]
        return sorted(
            above + [each for each in reversed(releases) if each.key < locked_key],
            key=lambda each: (
                each.is_prerelease,
                each.version in hazards.vulnerable.get(each.crate, ()),
                each.key < locked_key,
                each.crate == self.crate and each.version in self.early,
            ),
        )


class Holders:
    def __init__(self, trial: Trial, unwanted: Unwanted, limits: Limits, crates: frozenset[str] = frozenset()) -> None:
        """Looks at the crates above the unwanted packages, and at `crates`. Any other is taken not to lead to one."""
        self.graph, self.lockfile, self.resolver = trial.graph, trial.lockfile, trial.resolver
        self.unwanted, self.limits, self.targets = unwanted, limits, unwanted.within(trial.lockfile)
        self.above = self.lockfile.above(self.targets)
        self.incoming = self.graph.edges_into(self.above)
        self.crates = crates.union(filter(None, map(self.lockfile.crates.get, self.above)))
        self._free: dict[tuple[int, Features], bool] = {}
        self._held: dict[tuple[str, str, Features], bool] = {}
        # What can move, the highest in the graph last.
        self.movable: list[Package] = []
        # The requirements that no release declares, and that allow nothing better.
        self.stuck: list[Edge] = []
        # Each package that cannot move, with its edge to the one below it that it holds back.
        self.holding: dict[Package, Edge | None] = dict.fromkeys(self.targets)
        self._climb()

    def others(self, package: Package, req: str | None = None) -> list[Release]:
        """The releases that it may move to, from the lowest up. Only an unwanted package may move down."""
        key, is_target = self.resolver.version_key(package.version), package in self.targets
        candidates = self.resolver.candidates(self.lockfile.crates[package], req)
        return [each for each in candidates if each.key > key or (is_target and each.key < key)]

    def later(self, package: Package) -> list[Release]:
        """Only a pre-release is pointed to a pre-release."""
        key = self.resolver.version_key(package.version)
        return [each for each in self.others(package) if each.key > key and not (each.is_prerelease and "~" in key)]

    def asked_of(self, package: Package) -> Features:
        return frozenset(name for edge in self.incoming[package] for name in edge.features)

    def moves_of(self, package: Package) -> Iterator[Release]:
        """The best releases that all its parents allow. There is none if they need different ones."""
        common = self.others(package)
        for req in {edge.declaration.req for edge in self.incoming[package]}:
            allowed = {each.number for each in self.others(package, req)}
            common = [each for each in common if each.number in allowed]
        asked = [self.asked_of(package), *{edge.features for edge in self.incoming[package]}]
        yield from (
            nearest := list(islice(self.usable(self.best_first(common, package), package, *asked), _NEAREST_TRIED))
        )
        # The nearest releases may conflict with another package, where the highest does not.
        yield from (
            each
            for each in islice(self.usable(reversed(common), package, *asked), bool(nearest))
            if each not in nearest
        )

    def best_first(self, releases: list[Release], locked: Package) -> list[Release]:
        return self.unwanted.best_first(releases, self.resolver.version_key(locked.version), self.limits.hazards)

    def usable(self, releases: Iterable[Release], locked: Package, *asked: Features) -> Iterator[Release]:
        """Those that are free under each set of features, and do no harm in the place of `locked`."""
        return (
            each
            for each in releases
            if all(self.is_free(each, some) for some in asked) and self.limits.allow(each, [locked])
        )

    def is_free(self, release: Release, features: Features, depth: int = 0) -> bool:
        """Whether it has these features, and Cargo would lock it without an unwanted release."""
        if (is_free := self._free.get(key := (release.number, features))) is not None:
            return is_free
        is_free = not self.unwanted.rules_out(release) and not (manifest := self.resolver.manifest(release)).lacks(
            features
        )
        if is_free and depth < _DEEPEST and not self.crates.isdisjoint(manifest.crates):
            needs = manifest.activate(features).needs
            is_free = not any(
                each.crate in self.crates and self._is_held(each, asked, depth + 1) for each, asked in needs
            )
        self._free[key] = is_free
        return is_free

    def _climb(self) -> None:
        pending = list(self.targets)
        for package in pending:
            holding = [edge for edge in self.incoming[package] if not self._allows_better(edge)]
            if not holding:
                self.movable.append(package)
            for edge in holding:
                if edge.parent not in self.lockfile.crates:
                    self.stuck.append(edge)
                elif edge.parent not in self.holding:
                    self.holding[edge.parent] = edge
                    pending.append(edge.parent)

    def _allows_better(self, edge: Edge) -> bool:
        # The highest is the most likely to be free.
        return any(self.usable(reversed(self.others(edge.child, edge.declaration.req)), edge.child, edge.features))

    def _is_held(self, declaration: Declaration, features: Features, depth: int) -> bool:
        """Cargo takes the highest release that has the features. Only the unwanted crate is worth holding lower."""
        if (key := (declaration.crate, declaration.req, features)) not in self._held:
            # A cycle holds nothing back by itself.
            self._held[key] = False
            is_held = True
            for each in reversed(self.resolver.candidates(declaration.crate, declaration.req)):
                if self.is_free(each, features, depth):
                    is_held = False
                    break
                if declaration.crate != self.unwanted.crate and not self.resolver.manifest(each).lacks(features):
                    break
            self._held[key] = is_held
        return self._held[key]
