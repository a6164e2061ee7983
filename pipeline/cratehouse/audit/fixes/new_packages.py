"""Finds the packages that a change brings into a lockfile, the harm they do, and harmless lower releases."""

from collections.abc import Iterator
from functools import cache

from cratehouse.audit.fixes.limits import Harm, Limits
from cratehouse.audit.moves import moves_among
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Features, Graph, Lockfile, Package, Release

# A fix for a project on a very old Rust can bring in a hundred packages that need a newer one.
_MOST_NAMED = 3


class NewPackages:
    """The packages that the lockfile `after` has and `before` lacks, each with any reasons not to lock it.

    Such a reason is an advisory, for example. Nothing here depends on the finding to be fixed or on which reasons are
    tolerated, so all searches for a project's fixes share this object.
    """

    def __init__(self, before: Lockfile, after: Graph, limits: Limits) -> None:
        self._before, self._after, self._limits, self._resolver = before, after, limits, limits.resolver
        self._releases = {
            package: release
            for package, crate in after.lockfile.crates.items()
            if package not in before.dependencies
            for release in self._resolver.candidates(crate)
            if release.version == package.version
        }
        # The harmful ones among the new packages, each with a sentence for each harm. Parents come first.
        self.harms: dict[Package, dict[Harm, str]] = {
            package: harms
            for package, release in self._releases.items()
            if (harms := limits.harms(release, self._replaced(release)))
        }
        self.lower = cache(self._lower)

    def notes(self) -> Iterator[str]:
        """Yields a warning for each drawback of a newly locked package, such as an advisory that affects it.

        Of the packages that need a newer Rust, only the few that need the newest are named.
        """
        for harms in self.harms.values():
            yield from (text for harm, text in harms.items() if harm is not Harm.NEWER_RUST)
        newer = [package for package, harms in self.harms.items() if Harm.NEWER_RUST in harms]
        newer.sort(key=lambda package: self._releases[package].rust_version or (), reverse=True)
        yield from (self.harms[package][Harm.NEWER_RUST] for package in newer[:_MOST_NAMED])
        if len(newer) > _MOST_NAMED:
            yield f"In all, {len(newer)} of the new packages need a newer Rust."

    def above(self, package: Package) -> Iterator[Package]:
        """Yields a newly locked package, and then the newly locked ones that depend on it, the most direct first."""
        return (ancestor for ancestor in self._after.lockfile.above([package]) if ancestor in self._releases)

    def _lower(self, package: Package, harmful: Package) -> list[Release]:
        """Lists the lower releases that could replace `package` and have no drawback, from the highest down.

        `harmful` is a newly locked package with a drawback, such as an advisory. `package` is either that package or
        one that depends on it, directly or not.
        """
        resolver, current, to_avoid = self._resolver, self._releases[package], self._releases[harmful]
        replaced = self._replaced(current)
        alike = (old for old in replaced if compatible_range(old.version) == compatible_range(package.version))
        floor = max((key for old in alike if (key := resolver.version_key(old.version)) < current.key), default="")
        options = [
            release for release in reversed(resolver.candidates(current.crate)) if floor <= release.key < current.key
        ]
        edges = self._after.edges_into(self._after.lockfile.above([package]))[package] if options else []
        allowed = set(resolver.candidates(current.crate, *{edge.declaration.req for edge in edges}))
        asked, before_harmful = frozenset().union(*(edge.features for edge in edges)), self._replaced(to_avoid)
        return [
            release
            for release in options
            if release in allowed and not self._limits.harms(release, replaced)
            if not any(resolver.manifest(release).lacks(edge.features) for edge in edges)
            if not self._forces_harm(release, asked, to_avoid.crate, before_harmful)
        ]

    def _forces_harm(self, parent: Release, asked: Features, crate: str, replaced: list[Package]) -> bool:
        """Tells whether `parent` has a requirement on `crate` that only releases with a drawback satisfy.

        A drawback is a new advisory, needing a newer Rust, or being too recently published.
        """
        needs = self._resolver.manifest(parent).activate(asked).needs
        allowed = (self._resolver.candidates(crate, need.req) for need, _ in needs if need.crate == crate)
        return any(all(self._limits.harms(release, replaced) for release in releases) for releases in allowed)

    def _replaced(self, release: Release) -> list[Package]:
        """Lists the packages of the old lockfile that a newly locked release takes the place of.

        Where two new versions of a crate replace one old version, only one of them counts as its successor. Otherwise
        both would be excused for an advisory that the old one had, although there is now one more affected copy.
        """
        old, now = (set(lockfile.packages_of(release.crate)) for lockfile in (self._before, self._after.lockfile))
        if len(now - old) < 2:
            return list(old - now)
        moves = moves_among(self._resolver, old, now)
        return [move.old for move in moves if move.old and move.new and move.new.version == release.version]
