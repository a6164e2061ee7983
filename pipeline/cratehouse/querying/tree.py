"""Draws a lockfile, or one target's build, as the tree that `cratehouse resolve` shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances
from cratehouse.resolution import Build, Lockfile, Package, Resolver


class Unit(NamedTuple):
    """A package as compiled for the target or for the host. The order of the fields is the sort order."""

    crate: str
    version_key: str
    for_host: bool
    version: str


# For each unit, its dependencies as pairs of a kind and a unit.
_Links = dict[Unit, set[tuple[str, Unit]]]
# A crate, and its version if the user named one.
_Named = tuple[str, str | None]


@dataclass(frozen=True)
class DependencyTree:
    """The dependency graph of a lockfile or of one target's build, ready to be drawn or listed."""

    # The root comes first.
    links: _Links
    features: dict[Unit, list[str]]
    is_build: bool

    @classmethod
    def of(cls, resolver: Resolver, lockfile: Lockfile, build: Build | None = None) -> Self:
        tree = cls({}, {}, bool(build))

        def unit(package: Package, for_host: bool) -> Unit:
            return Unit(lockfile.crates[package], resolver.version_key(package.version), for_host, package.version)

        def add(package: Package, for_host: bool, features: Iterable[str], edges: list[tuple[str, Package]]) -> None:
            links = {(kind, unit(child, for_host or (tree.is_build and kind == "build"))) for kind, child in edges}
            tree.links[unit(package, for_host)], tree.features[unit(package, for_host)] = links, sorted(features)

        if build:
            for for_host, compiled in ((False, build.for_target), (True, build.for_host)):
                for package, (features, edges) in compiled.items():
                    add(package, for_host, features, [(edge.declaration.kind, edge.child) for edge in edges])
        else:
            for package, links in lockfile.links.items():
                children = [(declaration.kind, child) for declaration in links for child in links[declaration]]
                add(package, False, lockfile.features[package], children)
        return tree

    def lines(self, why: _Named | None) -> Iterator[str]:
        """Draws the tree as `cargo tree` does, or with `why` what depends on that crate, as its `--invert` does."""
        tops, links = self._view(why)
        drawn: set[Unit] = set()
        for number, top in enumerate(tops):
            if number:
                yield ""
            # Each entry is the start of a line, the start of the lines below it, and a unit or a heading.
            pending: list[tuple[str, str, Unit | str]] = [("", "", top)]
            while pending:
                start, below, unit = pending.pop()
                if isinstance(unit, str):
                    yield start + unit
                elif unit in drawn and links[unit]:
                    yield f"{start}{self._label(unit)} (*)"
                else:
                    drawn.add(unit)
                    yield start + self._label(unit)
                    pending += reversed(list(self._branches(below, links[unit])))

    def packages(self, why: _Named | None = None) -> list[dict[str, Any]]:
        """Lists the packages for `resolve --format json` by depth and name. With `why`, only those that lead to it."""
        depths, shown = _depths(*self._view(None)), _depths(*self._view(why))
        by_package: dict[tuple[str, str], list[Unit]] = defaultdict(list)
        for unit in sorted(shown, key=lambda unit: (depths[unit], unit)):
            by_package[unit.crate, unit.version].append(unit)
        objects = []
        for (crate, version), units in by_package.items():
            features = {unit.for_host: self.features[unit] for unit in units}
            needed = {
                f"{dependency.crate} {dependency.version}"
                for unit in units
                for _, dependency in self.links[unit]
                if dependency in shown
            }
            scope = {"scope": "normal" if False in features else "build", "build_features": features.get(True)}
            objects.append(
                {
                    "crate": crate,
                    "version": version,
                    "depth": depths[units[0]],
                    "features": features[min(features)],
                    "dependencies": sorted(needed),
                    **(scope if self.is_build else {}),
                }
            )
        return objects

    def _view(self, why: _Named | None) -> tuple[list[Unit], _Links]:
        """Returns the packages at the top of the drawn tree, and the children of each package in it.

        Normally the resolved release is at the top, above its dependencies. With `why`, that crate is, above its
        dependents.
        """
        return (self._named(*why), self._dependents()) if why else (list(self.links)[:1], self.links)

    def _named(self, crate: str, version: str | None) -> list[Unit]:
        held = sorted(unit for unit in self.links if unit.crate == crate)
        if named := [unit for unit in held if version in (None, unit.version)]:
            return named
        others = ", ".join(dict.fromkeys(unit.version for unit in held))
        raise CratehouseError(
            f"The {'build' if self.is_build else 'lockfile'} does not hold `{crate}{f'@{version}' if version else ''}`."
            + (f" It holds {others}." if others else "")
        )

    def _dependents(self) -> _Links:
        dependents: _Links = {unit: set() for unit in self.links}
        for unit, links in self.links.items():
            for kind, dependency in links:
                dependents[dependency].add((kind, unit))
        return dependents

    def _branches(self, start: str, links: set[tuple[str, Unit]]) -> Iterator[tuple[str, str, Unit | str]]:
        for kind in ("normal", "build"):
            units = sorted((unit for link_kind, unit in links if link_kind == kind))
            if units and kind == "build":
                yield start, "", "[build-dependencies]"
            for unit in units:
                branch, below = ("└── ", "    ") if unit == units[-1] else ("├── ", "│   ")
                yield start + branch, start + below, unit

    def _label(self, unit: Unit) -> str:
        features = ",".join(self.features[unit]) if self.is_build else ""
        return f"{unit.crate} v{unit.version} {features}".rstrip()


def _depths(starts: list[Unit], links: _Links) -> dict[Unit, int]:
    return distances(starts, {unit: [neighbour for _, neighbour in edges] for unit, edges in links.items()})
