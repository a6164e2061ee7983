"""Finds the packages whose requirements keep a release in a lockfile although a fix must remove it.

It also finds the other releases of those packages whose requirements would let it go.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from cratehouse.audit.fixes.limits import Limits
from cratehouse.audit.fixes.trials import UpdateTrial
from cratehouse.audit.hazards import Hazards
from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution import Edge, Features, Lockfile, Package, Release

# A chain of requirements is followed this far. The solver has the last word anyway.
_DEEPEST = 60
# Of a package's better releases, this many of the nearest are tried, and then the highest.
_NEAREST_TRIED = 3


@dataclass(frozen=True)
class Unwanted:
    """The versions of one crate that a fix must get out of a lockfile."""

    crate: str
    versions: frozenset[str]
    # The crate's other locked versions. If they are affected they are findings of their own, so they may stay.
    tolerated: frozenset[str] = frozenset()
    # The key of the version that a fix must not go below. It is empty where a downgrade is the only way.
    floor: str = ""
    # Safe releases that have an affected release above them in their compatible range. They are a poor fix, since
    # the next `cargo update` would move to the affected release.
    early: frozenset[str] = frozenset()

    def within(self, lockfile: Lockfile) -> list[Package]:
        """Lists the packages of a lockfile that a fix must remove: those at `versions`, except the `tolerated` ones."""
        return [
            package
            for package in lockfile.packages_of(self.crate)
            if package.version in self.versions and package.version not in self.tolerated
        ]

    def comes_in(self, before: Lockfile, after: Lockfile) -> bool:
        """Tells whether `after` locks a version that a fix must remove, which `before` does not lock."""
        return not set(self.within(after)) <= set(self.within(before))

    def rules_out(self, release: Release) -> bool:
        """Tells whether a fix must not use a release: it is one of the versions to remove, or a needless downgrade."""
        return release.crate == self.crate and (release.version in self.versions or release.key < self.floor)

    def best_first(self, releases: list[Release], locked_key: str, hazards: Hazards) -> list[Release]:
        """Sorts releases, which are given in version order, by how good a replacement for the locked one they are.

        The best is stable, has no vulnerability, and is the nearest above the locked version.
        """
        above = [release for release in releases if release.key > locked_key]
        return sorted(
            above + [release for release in reversed(releases) if release.key < locked_key],
            key=lambda release: (
                release.is_prerelease,
                release.version in hazards.vulnerable.get(release.crate, ()),
                release.key < locked_key,
                release.crate == self.crate and release.version in self.early,
            ),
        )


class Holders:
    """Finds which packages' requirements keep an unwanted release in a lockfile, and which packages can be updated.

    A release is unwanted if a fix must remove it, for example because an advisory affects it.
    """

    def __init__(
        self, trial: UpdateTrial, unwanted: Unwanted, limits: Limits, crates: frozenset[str] = frozenset()
    ) -> None:
        """Walks from the unwanted packages up through their dependents, and records which must or can be updated.

        When other releases are judged, only some dependencies are followed: those on `crates`, on the unwanted crate,
        and on the crates that lead to it in the lockfile.
        """
        self.graph, self.lockfile, self.resolver = trial.graph, trial.lockfile, trial.resolver
        self.unwanted, self.limits, self.targets = unwanted, limits, unwanted.within(trial.lockfile)
        self.above = self.lockfile.above(self.targets)
        self.incoming = self.graph.edges_into(self.above)
        self.crates = crates.union(filter(None, map(self.lockfile.crates.get, self.above)))
        self._free: dict[tuple[int, Features], bool] = {}
        self._held: dict[tuple[str, str, Features], bool] = {}
        # The packages whose parents allow a better release. The one nearest to the project comes last.
        self.movable: list[Package] = []
        # The requirements that allow no better release, and belong to a path or git package, which cannot be updated.
        self.stuck: list[Edge] = []
        # Each package that has to move, with its edge to the dependency that it holds back. None for an unwanted one.
        self.holding: dict[Package, Edge | None] = dict.fromkeys(self.targets)
        self._climb()

    def others(self, package: Package, *reqs: str) -> list[Release]:
        """Lists the releases that match `reqs` and could replace a locked package, from the lowest up.

        Versions below the locked one are included only if the package is itself one that the fix must remove.
        """
        key, is_target = self.resolver.version_key(package.version), package in self.targets
        candidates = self.resolver.candidates(self.lockfile.crates[package], *reqs)
        return [release for release in candidates if release.key > key or (is_target and release.key < key)]

    def later(self, package: Package) -> list[Release]:
        """Lists the higher releases that a package may move to. A stable version never moves to a pre-release."""
        key = self.resolver.version_key(package.version)
        return [
            release
            for release in self.others(package)
            if release.key > key and not (release.is_prerelease and "~" in key)
        ]

    def asked_of(self, package: Package) -> Features:
        """Returns all the features that the package's parents ask of it."""
        return frozenset(name for edge in self.incoming[package] for name in edge.features)

    def moves_of(self, package: Package) -> Iterator[Release]:
        """Yields the few best releases to update a package to, among those that all its parents allow."""
        common = self.others(package, *{edge.declaration.req for edge in self.incoming[package]})
        asked = [self.asked_of(package), *{edge.features for edge in self.incoming[package]}]
        nearest = list(islice(self.usable(self.best_first(common, package), package, *asked), _NEAREST_TRIED))
        yield from nearest
        # The nearest releases may conflict with another package, where the highest does not.
        if nearest and (highest := next(self.usable(reversed(common), package, *asked))) not in nearest:
            yield highest

    def best_first(self, releases: list[Release], locked: Package) -> list[Release]:
        return self.unwanted.best_first(releases, self.resolver.version_key(locked.version), self.limits.hazards)

    def usable(self, releases: Iterable[Release], locked: Package, *asked: Features) -> Iterator[Release]:
        """Yields those of `releases` that a fix may lock in place of `locked`.

        Such a release has each set of features in `asked`, and brings in none of the releases that the fix must remove.
        It also has no drawback that the search forbids, such as a new advisory.
        """
        return (
            release
            for release in releases
            if all(self.is_free(release, features) for features in asked) and self.limits.allow(release, [locked])
        )

    def is_free(self, release: Release, features: Features, depth: int = 0) -> bool:
        """Tells whether a release has these features, and locking it brings in no release that a fix must remove."""
        if (is_free := self._free.get(key := (release.number, features))) is not None:
            return is_free
        is_free = not self.unwanted.rules_out(release) and not (manifest := self.resolver.manifest(release)).lacks(
            features
        )
        if is_free and depth < _DEEPEST and not self.crates.isdisjoint(manifest.crates):
            needs = manifest.activate(features).needs
            is_free = not any(
                need.crate in self.crates and self._is_held(need, asked, depth + 1) for need, asked in needs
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
        """Tells whether a requirement would make Cargo lock, directly or not, a release that the fix must remove.

        Cargo takes the highest release that has the features, so only that one is looked at. For a requirement on the
        affected crate itself, lower releases count too, since a fix can pin one.
        """
        if (key := (declaration.crate, declaration.req, features)) not in self._held:
            # A cycle holds nothing back by itself.
            self._held[key] = False
            is_held = True
            for release in reversed(self.resolver.candidates(declaration.crate, declaration.req)):
                if self.is_free(release, features, depth):
                    is_held = False
                    break
                if declaration.crate != self.unwanted.crate and not self.resolver.manifest(release).lacks(features):
                    break
            self._held[key] = is_held
        return self._held[key]
