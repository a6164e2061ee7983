"""A lockfile, or one target's build, as the graph that `cratehouse resolve` shows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.release_rows import rows_of
from cratehouse.resolution.requests import PackageId
from cratehouse.resolution.results import Resolution
from cratehouse.resolution.target_build import Compiled, Unit

_Links = dict[Unit, set[tuple[str, Unit]]]


@dataclass(frozen=True)
class Graph:
    # The root comes first.
    units: dict[Unit, Compiled]
    is_build: bool
    version_keys: dict[PackageId, str]

    @classmethod
    def of(cls, db: Connection, resolution: Resolution, build: dict[Unit, Compiled] | None = None) -> Self:
        locked = {Unit(package.id): Compiled(set(package.features)) for package in resolution.packages}
        for edge in resolution.edges:
            locked[Unit(edge.package)].dependencies.add((edge.kind, Unit(edge.dependency)))
        keys = rows_of(db, "versions", "coalesce(version_key, '')", [unit.package for unit in locked])
        return cls(build or locked, bool(build), dict(keys))

    def tree(self) -> Iterator[str]:
        """As `cargo tree` draws it."""
        return self._draw(list(self.units)[:1], {unit: each.dependencies for unit, each in self.units.items()})

    def inverted_tree(self, crate: str, version: str | None) -> Iterator[str]:
        """As `cargo tree --invert` draws it."""
        return self._draw(self._named(crate, version), self._dependents())

    def leading_to(self, crate: str, version: str | None) -> Self:
        """The part of the graph through which the root reaches the crate."""
        kept = _depths(self._named(crate, version), self._dependents())
        units = {
            unit: Compiled(each.features, {link for link in each.dependencies if link[1] in kept})
            for unit, each in self.units.items()
            if unit in kept
        }
        return type(self)(units, self.is_build, self.version_keys)

    def packages(self) -> list[dict[str, Any]]:
        """One object per package, by depth and name."""
        depths = _depths(list(self.units)[:1], {unit: each.dependencies for unit, each in self.units.items()})
        by_package: dict[PackageId, list[Unit]] = defaultdict(list)
        for unit in sorted(depths, key=lambda unit: (depths[unit], self._order(unit))):
            by_package[unit.package].append(unit)
        objects = []
        for package, units in by_package.items():
            features = {unit.for_host: sorted(self.units[unit].features) for unit in units}
            needed = {link[1].package for unit in units for link in self.units[unit].dependencies}
            scope = {"scope": "normal" if False in features else "build", "build_features": features.get(True)}
            objects.append(
                {
                    "crate": package.crate,
                    "version": package.version,
                    "depth": depths[units[0]],
                    "features": features[min(features)],
                    "dependencies": sorted(f"{each.crate} {each.version}" for each in needed),
                    **(scope if self.is_build else {}),
                }
            )
        return objects

    def _named(self, crate: str, version: str | None) -> list[Unit]:
        held = sorted((unit for unit in self.units if unit.package.crate == crate), key=self._order)
        if named := [unit for unit in held if version in (None, unit.package.version)]:
            return named
        others = ", ".join(dict.fromkeys(unit.package.version for unit in held))
        raise CratehouseError(
            f"The {'build' if self.is_build else 'lockfile'} does not hold `{crate}{f'@{version}' if version else ''}`."
            + (f" It holds {others}." if others else "")
        )

    def _dependents(self) -> _Links:
        dependents: _Links = {unit: set() for unit in self.units}
        for unit, compiled in self.units.items():
            for kind, dependency in compiled.dependencies:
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
            units = sorted((unit for each, unit in links if each == kind), key=self._order)
            if units and kind == "build":
                yield start, "", "[build-dependencies]"
            for unit in units:
                branch, below = ("└── ", "    ") if unit == units[-1] else ("├── ", "│   ")
                yield start + branch, start + below, unit

    def _label(self, unit: Unit) -> str:
        features = ",".join(sorted(self.units[unit].features)) if self.is_build else ""
        return f"{unit.package.crate} v{unit.package.version} {features}".rstrip()

    def _order(self, unit: Unit) -> tuple[str, str, bool]:
        return unit.package.crate, self.version_keys[unit.package], unit.for_host


def _depths(starts: list[Unit], links: _Links) -> dict[Unit, int]:
    depths: dict[Unit, int] = {}
    level, depth = set(starts), 0
    while level:
        depths |= dict.fromkeys(level, depth)
        level, depth = {unit for each in level for _, unit in links[each] if unit not in depths}, depth + 1
    return depths
