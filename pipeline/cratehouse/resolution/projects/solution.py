"""One lockfile of a project, in the solver's numbers. Most are only compared, so their objects are made on demand."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from cratehouse.common.graphs import distances, parents_of
from cratehouse.parsing.lockfile import Lockfile, Package, compatible_range, is_same_source
from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution.builds.graph import Graph
from cratehouse.resolution.builds.manifests import PackageManifest
from cratehouse.resolution.builds.patches import StandIns
from cratehouse.resolution.engine.results import Results
from cratehouse.resolution.model import Features
from cratehouse.resolution.store.arrays import Array


class Numbering(dict[int, Package]):
    """The package that each release number stands for in one project. Locked packages keep their `source`."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.stand_ins = graph, StandIns.of(graph)
        self.numbers = graph.releases | {package: graph.manifest(package).release for package in graph.own}
        # The warehouse's crate of each package that has one.
        self.crates = dict(graph.lockfile.crates)
        super().__init__((number, package) for package, number in self.numbers.items())

    def manifest(self, package: Package) -> PackageManifest:
        graph = self.graph
        return graph.manifest(package) if package in graph.own else graph.manifests.of_release(self.numbers[package])

    def __missing__(self, release: int) -> Package:
        loader = self.graph.manifests.loader
        self[release] = package = loader.package(release)
        self.numbers[package], self.crates[package] = release, loader.arrays.text_of("crate", release)
        return package


class Solution:
    """A lockfile of a project: the one that the solver found in `results`, or else the project's own."""

    def __init__(self, numbering: Numbering, results: Results | None = None, doubt: str | None = None) -> None:
        self._numbering, self._results, self.doubt = numbering, results, doubt
        if results:
            self._order: list[int] = results.release_of_variant.tolist()
        else:
            self.lockfile = numbering.graph.lockfile
            self._order = self.numbers_of(self.lockfile.dependencies)
        self.releases = frozenset(self._order)

    def __contains__(self, package: Package) -> bool:
        return self._numbering.numbers.get(package) in self.releases

    def numbers_of(self, packages: Iterable[Package]) -> list[int]:
        return [self._numbering.numbers[package] for package in packages]

    def without(self, other: "Solution") -> set[Package]:
        """Returns the packages that `other` does not lock."""
        return set(map(self._numbering.__getitem__, self.releases - other.releases))

    def copies(self, crate: str) -> list[Package]:
        """Lists the locked releases of a crate of the warehouse."""
        numbering, loaded = self._numbering, self._numbering.graph.manifests.loader.arrays.releases_of(crate)
        known = self._sorted[bisect_left(self._sorted, loaded.start) : bisect_left(self._sorted, loaded.stop)]
        lacking = [package for package in numbering.stand_ins.lacking if numbering.crates[package] == crate]
        return [*map(numbering.__getitem__, known), *filter(self.__contains__, lacking)]

    def compatible_with(self, package: Package) -> set[int]:
        """Returns the numbers of the releases in a locked package's compatible range, its own included."""
        numbering = self._numbering
        arrays, number = numbering.graph.manifests.loader.arrays, numbering.numbers[package]
        releases = np.array(arrays.releases_of(numbering.crates[package]), np.int64)
        return {
            number,
            *releases[arrays.of_releases("range", releases) == arrays.of_releases("range", [number])].tolist(),
        }

    def above(self, packages: Iterable[Package]) -> set[Package]:
        """Returns these packages, and all that depend on them directly or indirectly."""
        return set(map(self._numbering.__getitem__, distances(self.numbers_of(packages), self._parents)))

    def has_namesake(self, package: Package) -> bool:
        """Tells whether the lockfile lists another package of the same name and version, from another source."""
        numbering = self._numbering
        unused = (*numbering.stand_ins.patches, *numbering.graph.lockfile.unused_patches)
        listed = (*unused, *(numbering[release] for release in self.releases))
        return any(
            other.version == package.version and other.crate == package.crate and other != package for other in listed
        )

    def is_crowded(self, patch: Package) -> bool:
        """Whether the solver has wrongly locked a `[patch]` package beside a compatible release of its crate.

        Cargo allows both only if no dependency on the registry resolves to the patch, as when it is used only by path.
        """
        loader, number = self._numbering.graph.manifests.loader, self._numbering.numbers[patch]
        declarations = np.array([declaration for declaration, child in self._chosen.items() if child == number], int)
        crates = loader.arrays.of_dependencies("crate", loader.arrays.dependencies_of(declarations))
        named = set(map(loader.arrays.text, crates.tolist()))
        # A dependency by path names the patch's own crate, which has no other release.
        copies = (copy for crate in named for copy in self.copies(crate) if copy != patch)
        return any(compatible_range(copy.version) == compatible_range(patch.version) for copy in copies)

    def lacks(self, package: Package, features: Features) -> list[str]:
        """Returns those of `features` that a locked package does not have."""
        return self._numbering.manifest(package).lacks(features)

    def chosen(self, parent: Package, declaration: Declaration) -> Package | None:
        """Returns the package that the solver chose for a declaration of a locked package, if that is turned on."""
        release = self._chosen.get(self._numbering.manifest(parent).declaration_numbers.get(declaration, 0))
        return self._numbering[release] if release else None

    @cached_property
    def numbers(self) -> Array:
        return np.array(self._order, np.int64)

    @cached_property
    def children(self) -> Mapping[int, list[int]]:
        children = (
            self._results.children() if self._results else map(self.numbers_of, self.lockfile.dependencies.values())
        )
        return dict(zip(self._order, children, strict=True))

    @cached_property
    def edge_numbers(self) -> Array:
        """The releases and the edges, in the form of the kernel's `locked_edges`."""
        if self._results:
            parents, children = self._results.edges_by_number()
            edges = parents.astype(np.int64) << 32 | children
        else:
            edges = np.array(
                [parent << 32 | child for parent, some in self.children.items() for child in some], np.int64
            )
        return np.sort(np.concatenate([self.numbers, edges]))

    @cached_property
    def lockfile(self) -> Lockfile:
        numbering, stand_ins = self._numbering, self._numbering.stand_ins
        before, patches = numbering.graph.lockfile, numbering.graph.workspace.patches
        locked = {
            numbering[parent]: [numbering[child] for child in dict.fromkeys(children)]
            for parent, children in self.children.items()
        }
        # An unused patch from git is known only by the line that the lockfile has for it.
        from_git = [package for package in before.unused_patches if any(_names(patch, package) for patch in patches)]
        return Lockfile(
            locked,
            doubt=self.doubt,
            crates={package: numbering.crates[package] for package in locked if package in numbering.crates},
            unused_patches=[patch for patch in dict.fromkeys([*stand_ins.patches, *from_git]) if patch not in locked],
            replacements=[package for package in stand_ins.replacements if package in locked],
            checksums={package: before.checksums[package] for package in locked if package in before.checksums},
        )

    @cached_property
    def graph(self) -> Graph:
        """The lockfile together with the project's manifests as they are written."""
        return replace(self._numbering.graph, lockfile=self.lockfile) if self._results else self._numbering.graph

    @cached_property
    def _sorted(self) -> list[int]:
        return sorted(self._order)

    @cached_property
    def _parents(self) -> Mapping[int, list[int]]:
        return parents_of(self.children)

    @cached_property
    def _chosen(self) -> dict[int, int]:
        assert self._results
        return self._results.chosen()


def _names(patch: Declaration, package: Package) -> bool:
    """Whether an entry of `[patch]` names this package from git or from a registry."""
    return (
        bool(package.source)
        and patch.crate == package.crate
        and is_same_source(patch.source or "", package.source or "")
    )
