"""Narrows a lockfile to what a build for one target compiles, as Cargo's resolver 2 does.

It walks the locked graph again from the root's features. A dependency whose `target` does not apply is skipped, and
`a?/b` enables nothing by itself. Build dependencies are compiled for the host, with features of their own. The index
does not say which crates are proc macros, so those count as compiled for the target.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from cratehouse.common.database import Connection
from cratehouse.resolution.release_rows import rows_of
from cratehouse.resolution.requests import PackageId, Release
from cratehouse.resolution.results import Edge, Resolution
from cratehouse.resolution.targets import Platform


class Unit(NamedTuple):
    """One compilation of a package. A package that is both a normal and a build dependency has two."""

    package: PackageId
    for_host: bool = False


@dataclass
class Compiled:
    features: set[str] = field(default_factory=set)
    # Each with the kind of the dependency that leads to it.
    dependencies: set[tuple[str, Unit]] = field(default_factory=set)


def target_build(
    db: Connection, resolution: Resolution, root: Release, target: Platform, host: Platform
) -> dict[Unit, Compiled]:
    """The root's unit comes first."""
    walk = _Walk(db, resolution, target, host)
    walk.ask(Unit(resolution.packages[0].id), [*root.features, *["default"] * root.default_features])
    while walk.pending:
        walk.activate(*walk.pending.pop())
    return walk.units


class _Walk:
    def __init__(self, db: Connection, resolution: Resolution, target: Platform, host: Platform) -> None:
        self.target, self.host = target, host
        packages = [package.id for package in resolution.packages]
        self.enables = {
            (package, feature): values
            for package, feature, values in rows_of(db, "features", "feature, enables", packages)
        }
        self.asked_by = {
            (package, position): [*features, *["default"] * defaults]
            for package, position, features, defaults in rows_of(
                db, "dependencies", "position, features, default_features", packages
            )
        }
        self.edges: dict[PackageId, list[Edge]] = defaultdict(list)
        for edge in resolution.edges:
            self.edges[edge.package].append(edge)
        self.units: dict[Unit, Compiled] = {}
        # Values of a feature table to activate in a unit. None stands for the unit's required dependencies.
        self.pending: list[tuple[Unit, str | None]] = []
        self.done: set[tuple[Unit, str | None]] = set()
        # By unit and alias: the features that `a?/b` asks for, should `a` come to be enabled.
        self.deferred: dict[tuple[Unit, str], list[str]] = defaultdict(list)

    def ask(self, unit: Unit, values: list[str]) -> None:
        self.units.setdefault(unit, Compiled())
        self.pending += [(unit, value) for value in (None, *values)]

    def activate(self, unit: Unit, value: str | None) -> None:
        if (unit, value) in self.done:
            return
        self.done.add((unit, value))
        if value is None:
            for edge in self._applying(unit):
                if not edge.optional:
                    self._follow(unit, edge, [])
        elif "/" in value:
            alias, _, feature = value.partition("/")
            self._activate_in_dependency(unit, alias.removesuffix("?"), feature, weak=alias.endswith("?"))
        elif value.startswith("dep:"):
            alias = value.removeprefix("dep:")
            for edge in self._applying(unit, alias):
                self._follow(unit, edge, self.deferred[unit, alias])
        elif (unit.package, value) in self.enables:
            self.units[unit].features.add(value)
            self.ask(unit, self.enables[unit.package, value])

    def _activate_in_dependency(self, unit: Unit, alias: str, feature: str, weak: bool) -> None:
        for edge in self._applying(unit, alias):
            if edge.optional and weak and (unit, f"dep:{alias}") not in self.done:
                self.deferred[unit, alias].append(feature)
                continue
            if edge.optional and not weak:
                # This also enables the feature named like the dependency, if there is one.
                self.ask(unit, [f"dep:{alias}", alias])
            self._follow(unit, edge, [feature])

    def _applying(self, unit: Unit, alias: str | None = None) -> list[Edge]:
        return [
            edge
            for edge in self.edges[unit.package]
            if alias in (None, edge.alias)
            and (self.host if unit.for_host or edge.kind == "build" else self.target).matches(edge.target)
        ]

    def _follow(self, unit: Unit, edge: Edge, more_features: list[str]) -> None:
        dependency = Unit(edge.dependency, unit.for_host or edge.kind == "build")
        self.units[unit].dependencies.add((edge.kind, dependency))
        self.ask(dependency, self.asked_by[edge.package, edge.position] + more_features)
