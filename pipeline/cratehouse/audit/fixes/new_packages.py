"""The packages that a change brings into a lockfile, the harm that they do, and their lower releases that do none."""

from collections.abc import Iterator

from cratehouse.audit.fixes.limits import Harm, Limits
from cratehouse.audit.moves import moves_among
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Features, Graph, Lockfile, Package, Release

# A fix for a project on a very old Rust can bring in a hundred packages that need a newer one.
_MOST_NAMED = 3


class NewPackages:
    """Nothing here depends on a finding or on the harms that `limits` accept, so the searches of a project share it."""

    def __init__(self, before: Lockfile, after: Graph, limits: Limits) -> None:
        self._before, self._after, self._limits, self._resolver = before, after, limits, limits.resolver
        self._releases = {
            package: release
            for package, crate in after.lockfile.crates.items()
            if package not in before.dependencies and (release := self._resolver.candidate(crate, package.version))
        }
        # Those of each package that does any. Parents come before their dependencies.
        self.harms: dict[Package, dict[Harm, str]] = {
            package: some
            for package, release in self._releases.items()
            if (some := limits.harms(release, self._replaced(release)))
        }
        self._lower: dict[tuple[Package, Package], list[Release]] = {}

    def notes(self) -> Iterator[str]:
        """A sentence for each harm. Of many packages that need a newer Rust, those that need the newest are named."""
        for harms in self.harms.values():
            yield from (text for harm, text in harms.items() if harm is not Harm.NEWER_RUST)
        newer = [package for package, harms in self.harms.items() if Harm.NEWER_RUST in harms]
        newer.sort(key=lambda package: self._releases[package].rust_version or (), reverse=True)
        yield from (self.harms[package][Harm.NEWER_RUST] for package in newer[:_MOST_NAMED])
        if len(newer) > _MOST_NAMED:
            yield f"In all, {len(newer)} of the new packages need a newer Rust."

    def above(self, package: Package) -> Iterator[Package]:
        """The package and the new ones that lead to it, the nearest first."""
        return (each for each in self._after.lockfile.above([package]) if each in self._releases)

    def lower(self, package: Package, harmful: Package) -> list[Release]:
        """The harmless releases that could take its place, from the highest down. It is or leads to `harmful`."""
        if (package, harmful) not in self._lower:
            self._lower[package, harmful] = self._find_lower(package, self._releases[harmful])
        return self._lower[package, harmful]

    def _find_lower(self, package: Package, harmful: Release) -> list[Release]:
        resolver, current = self._resolver, self._releases[package]
        replaced = self._replaced(current)
        alike = (each for each in replaced if compatible_range(each.version) == compatible_range(package.version))
        floor = max((key for each in alike if (key := resolver.version_key(each.version)) < current.key), default="")
        options = [each for each in reversed(resolver.candidates(current.crate)) if floor <= each.key < current.key]
        edges = self._after.edges_into(self._after.lockfile.above([package]))[package] if options else []
        for req in {edge.declaration.req for edge in edges}:
            allowed = {each.number for each in resolver.candidates(current.crate, req)}
            options = [each for each in options if each.number in allowed]
        asked, before_harmful = frozenset().union(*(edge.features for edge in edges)), self._replaced(harmful)
        return [
            each
            for each in options
            if not self._limits.harms(each, replaced)
            if not any(resolver.manifest(each).lacks(edge.features) for edge in edges)
            if not self._forces_harm(each, asked, harmful.crate, before_harmful)
        ]

    def _forces_harm(self, parent: Release, asked: Features, crate: str, replaced: list[Package]) -> bool:
        """Whether it would only trade the harmful release of `crate` for another one."""
        needs = self._resolver.manifest(parent).activate(asked).needs
        allowed = (self._resolver.candidates(crate, need.req) for need, _ in needs if need.crate == crate)
        return any(all(self._limits.harms(each, replaced) for each in releases) for releases in allowed)

    def _replaced(self, release: Release) -> list[Package]:
        """Where two packages take the place of one, one of them is new. Else a flaw could double unnoticed."""
        old, now = (set(each.packages_of(release.crate)) for each in (self._before, self._after.lockfile))
        if len(now - old) < 2:
            return list(old - now)
        moves = moves_among(self._resolver, old, now)
        return [each.old for each in moves if each.old and each.new and each.new.version == release.version]
