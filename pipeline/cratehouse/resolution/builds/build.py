"""Tells what a build of a lockfile compiles. It hands the lockfile to `kernel/builds.py`, which has the rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cratehouse.parsing.lockfile import Package
from cratehouse.resolution.builds.graph import Edge, Graph
from cratehouse.resolution.engine.activation import Locked
from cratehouse.resolution.model import Features
from cratehouse.resolution.platforms import Platforms


class Compiled(NamedTuple):
    """A package in a build: the features that are on, and the dependencies that it is compiled with."""

    features: Features
    edges: list[Edge]


@dataclass(frozen=True)
class Build:
    """The packages that a build compiles, for the target and for the host.

    A package that is both a normal and a build-dependency is compiled twice, and is in both.
    """

    for_target: dict[Package, Compiled]
    for_host: dict[Package, Compiled]

    @classmethod
    def of(
        cls, graph: Graph, roots: Mapping[Package, Features], platforms: Platforms, with_dev: bool = False
    ) -> "Build":
        """Works out what a build of `roots` with their features compiles."""
        packages = list(graph.lockfile.dependencies)
        places = {package: place for place, package in enumerate(packages, 1)}
        edges, lockfile = [], []
        for package in packages:
            manifest = graph.manifest(package)
            numbers = manifest.declaration_numbers
            edges.append(sorted(graph.edges(package), key=lambda edge: numbers.get(edge.declaration, 0)))
            links = [(numbers.get(edge.declaration, 0), places[edge.child]) for edge in edges[-1]]
            lockfile.append(Locked(manifest.release, roots.get(package), links))
        sides = graph.manifests.activator.build(lockfile, platforms, with_dev, graph.workspace.resolver == "1")
        for_target, for_host = (
            {
                packages[index]: Compiled(features, [edges[index][link] for link in links])
                for index, (features, links) in units.items()
            }
            for units in sides
        )
        return cls(for_target, for_host)
