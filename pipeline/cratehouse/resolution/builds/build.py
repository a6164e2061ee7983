"""Narrows a lockfile to what a build compiles, as Cargo's resolver 2 does.

It walks the locked graph again from the requested features. A dependency whose `target` does not apply is skipped, and
`a?/b` enables nothing by itself. Build-dependencies are compiled for the host, with features of their own. The index
does not say which crates are proc macros, so those count as compiled for the target.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cratehouse.parsing.lockfile import Package
from cratehouse.resolution.builds.graph import Edge, Graph, Walk
from cratehouse.resolution.builds.platforms import Platforms
from cratehouse.resolution.model import Features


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
        cls,
        graph: Graph,
        roots: Sequence[tuple[Package, Features]],
        platforms: Platforms,
        with_dev: bool = False,
        also: Mapping[Package, Features] = {},
    ) -> "Build":
        """Works out what a build of `roots` with their features compiles.

        `also` has features that are on in a package whatever this build asks of it, as under Cargo's resolver 1.
        """

        def counts(edge: Edge) -> bool:
            return with_dev or edge.declaration.kind != "dev"

        def compiled(walk: Walk, platforms: Platforms) -> dict[Package, Compiled]:
            activations = {
                package: graph.manifest(package).activate(asked, platforms) for package, asked in walk.features.items()
            }
            return {
                package: Compiled(features, list(filter(counts, graph.edges(package, needs))))
                for package, (features, needs) in activations.items()
            }

        walk = graph.walk(roots, platforms, lambda edge: edge.declaration.kind != "build" and counts(edge), also=also)
        for_target, on_host = compiled(walk, platforms), Platforms(platforms.host, platforms.host)
        tools = [
            (edge.child, edge.features)
            for unit in for_target.values()
            for edge in unit.edges
            if edge.declaration.kind == "build"
        ]
        return cls(for_target, compiled(graph.walk(tools, on_host, counts, also=also), on_host))
