"""Finds the packages that take the place of a registry's releases when a project is resolved."""

from collections.abc import Collection
from typing import NamedTuple

from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Package, compatible_range
from cratehouse.resolution.builds.graph import Graph
from cratehouse.resolution.engine.locks import Patch


class StandIns(NamedTuple):
    """A project's `[patch]` and `[replace]` packages, and its locked releases that the warehouse lacks."""

    patches: list[Package]
    replacements: list[Package]
    # Cargo knows these releases, and we know only the edges that the lockfile gives them.
    lacking: list[Package]

    @classmethod
    def of(cls, graph: Graph) -> "StandIns":
        lockfile, workspace = graph.lockfile, graph.workspace
        patches, replacements = (
            [package for declaration in declarations if (package := graph.outside_package(declaration))]
            for declarations in (workspace.patches, workspace.replacements)
        )
        if not workspace.members:
            # Without a manifest, a package that a release depends on and that is from no registry must be a patch.
            needed = (
                package for package in graph.own if any(map(lockfile.crates.get, lockfile.parents.get(package, ())))
            )
            patches = [package for package in needed if package not in lockfile.crates]
        return cls(patches, replacements, [package for package in lockfile.crates if package in graph.own])

    def for_solver(self, graph: Graph, exclusive: Collection[Package]) -> list[Patch]:
        """Gives the solver the `[patch]` and `[replace]` packages, and the locked releases that the warehouse lacks.

        Each becomes a `Patch`, and they are sorted from the lowest version up. A `[patch]` package that is not in
        `exclusive` may share a lockfile with a semver-compatible release from the registry. None of the others may.
        """
        loader, found = graph.manifests.loader, []
        for package in (*self.patches, *self.replacements, *self.lacking):
            crate = graph.lockfile.crates.get(package) or loader.registries.crate_in(OFFICIAL, package.crate)
            loader.load([crate])
            alike = (
                release
                for release in loader.arrays.candidates(crate)
                if compatible_range(release.version) == compatible_range(package.version)
            )
            shared = (
                next((release.compatible_range for release in alike), 0)
                if package in exclusive or package not in self.patches
                else 0
            )
            key = loader.key(package.version)
            name, text, prerelease = loader.arrays.number_texts(
                [crate, key, None if "~" in key else key.partition("-")[0]]
            ).tolist()
            found.append((key, Patch(graph.manifest(package).release, name, text, prerelease, shared)))
        return [patch for _, patch in sorted(found)]
