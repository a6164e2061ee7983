"""A lockfile, or one target's build, as the tree that `cratehouse resolve` shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances
from cratehouse.resolution import Build, Lockfile, Package, Resolver


class Unit(NamedTuple):
    """One compilation of a package, in the order in which they are listed. The crate is spelled as in the warehouse."""

    crate: str
    version_key: str
    for_host: bool
    version: str


# The units that each leads to, with the kind of the dependency.
_Links = dict[Unit, set[tuple[str, Unit]]]


@dataclass(frozen=True)
class Tree:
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

        for package, links in () if build else lockfile.links.items():
            add(
                package,
                False,
                lockfile.features[package],
                [(each.kind, child) for each in links for child in links[each]],
            )
        for for_host, compiled in ((False, build.for_target), (True, build.for_host)) if build else ():
            for package, (features, edges) in compiled.items():
                add(package, for_host, features, [(edge.declaration.kind, edge.child) for edge in edges])
        return tree

    def lines(self) -> Iterator[str]:
        """As `cargo tree` draws it."""
        return self._draw(list(self.links)[:1], self.links)

    def inverted_lines(self, crate: str, version: str | None) -> Iterator[str]:
        """As `cargo tree --invert` draws it."""
        return self._draw(self._named(crate, version), self._dependents())

    def leading_to(self, crate: str, version: str | None) -> Self:
        """The part of the graph through which the root reaches the crate."""
        kept = _depths(self._named(crate, version), self._dependents())
        links = {unit: {link for link in some if link[1] in kept} for unit, some in self.links.items() if unit in kept}
        return type(self)(links, self.features, self.is_build)

    def packages(self) -> list[dict[str, Any]]:
        """One object per package, by depth and name."""
        depths = _depths(list(self.links)[:1], self.links)
        by_package: dict[tuple[str, str], list[Unit]] = defaultdict(list)
        for unit in sorted(depths, key=lambda unit: (depths[unit], unit)):
            by_package[unit.crate, unit.version].append(unit)
        objects = []
        for (crate, version), units in by_package.items():
            features = {unit.for_host: self.features[unit] for unit in units}
            needed = {f"{other.crate} {other.version}" for unit in units for _, other in self.links[unit]}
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

    def _draw(self, tops: list[Unit], links: _Links) -> Iterator[str]:
        drawn: set[Unit] = set()
        for number, top in enumerate(tops):
            yield from [""] * (number > 0)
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

    def _branches(self, start: str, links: set[tuple[str, Unit]]) -> Iterator[tuple[str, str, Unit | str]]:
        for kind in ("normal", "build"):
            units = sorted((unit for each, unit in links if each == kind))
            if units and kind == "build":
                yield start, "", "[build-dependencies]"
            for unit in units:
                branch, below = ("└── ", "    ") if unit == units[-1] else ("├── ", "│   ")
                yield start + branch, start + below, unit

    def _label(self, unit: Unit) -> str:
        features = ",".join(self.features[unit]) if self.is_build else ""
        return f"{unit.crate} v{unit.version} {features}".rstrip()


def _depths(starts: list[Unit], links: _Links) -> dict[Unit, int]:
    return distances(starts, {unit: [other for _, other in some] for unit, some in links.items()})
