"""What stands in for a registry's releases: patches, replacements, and releases that the warehouse lacks."""

from collections.abc import Collection
from typing import NamedTuple

from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Package, compatible_range
from cratehouse.resolution.builds.graph import Graph
from cratehouse.resolution.engine.locks import Patch


class StandIns(NamedTuple):
    patches: list[Package]
    replacements: list[Package]
    # Cargo knows these releases, and we know only the edges that the lockfile gives them.
    lacking: list[Package]

    @classmethod
    def of(cls, graph: Graph) -> "StandIns":
        lockfile, workspace = graph.lockfile, graph.workspace
        patches, replacements = (
            [package for each in some if (package := graph.outside_package(each))]
            for some in (workspace.patches, workspace.replacements)
        )
        if not workspace.members:
            # Without a manifest, a package that a release depends on and that is from no registry must be a patch.
            needed = (each for each in graph.own if any(map(lockfile.crates.get, lockfile.parents.get(each, ()))))
            patches = [each for each in needed if each not in lockfile.crates]
        return cls(patches, replacements, [each for each in lockfile.crates if each in graph.own])

    def for_solver(self, graph: Graph, exclusive: Collection[Package]) -> list[Patch]:
        """An `exclusive` one allows no release of the registry in its compatible range beside it."""
        loader, found = graph.manifests.loader, []
        for package in (*self.patches, *self.replacements, *self.lacking):
            crate = graph.lockfile.crates.get(package) or loader.crate_in(OFFICIAL, package.crate)
            loader.load([crate])
            alike = (
                each
                for each in loader.arrays.candidates(crate)
                if compatible_range(each.version) == compatible_range(package.version)
            )
            shared = (
                next((each.compatible_range for each in alike), 0)
                if package in exclusive or package not in self.patches
                else 0
            )
            key = loader.key(package.version)
            name, text, prerelease = loader.arrays.number_texts(
                [crate, key, None if "~" in key else key.partition("-")[0]]
            ).tolist()
            found.append((key, Patch(graph.manifest(package).release, name, text, prerelease, shared)))
        return [patch for _, patch in sorted(found)]


def crowded_patches(solved: Graph, patches: Collection[Package]) -> list[Package]:
    """Those that serve a requirement on the registry, although a release in their compatible range is locked too."""
    lockfile = solved.lockfile

    def serves_the_registry(patch: Package) -> bool:
        return any(
            not (each.path or each.elsewhere) and patch in children
            for parent in lockfile.parents.get(patch, ())
            for each, children in solved.links(parent).items()
        )

    names = {each.crate for each in patches}
    ranges = {(each.crate, compatible_range(each.version)) for each in lockfile.crates if each.crate in names}
    return [
        each for each in patches if (each.crate, compatible_range(each.version)) in ranges and serves_the_registry(each)
    ]
