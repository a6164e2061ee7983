"""A lockfile joined with its packages' manifests. A lockfile alone has no requirements, kinds or features."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import msgspec

from cratehouse.common.graphs import distances
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Lockfile, Package, is_same_source
from cratehouse.parsing.manifest import Declaration, OwnManifest, Place, Workspace
from cratehouse.resolution.builds.manifests import PackageManifest, PackageManifests
from cratehouse.resolution.model import EVERY_FEATURE, Features
from cratehouse.warehouse.registries import plain_name

# The locked packages that satisfy each declaration of one package.
Links = Mapping[Declaration, Sequence[Package]]


class Edge(NamedTuple):
    """A locked dependency of one package on another, with the declaration that it satisfies."""

    parent: Package
    child: Package
    declaration: Declaration
    # What the parent asks of the child.
    features: Features

    @property
    def place(self) -> Place:
        """Where the requirement is written. One that was guessed from the lockfile gets made-up values."""
        return self.declaration.place or Place(str(self.parent), (), self.declaration.alias)


@dataclass
class Walk:
    """The packages that a walk over a lockfile has reached, with the features asked of each and its dependencies."""

    features: dict[Package, Features] = field(default_factory=dict)
    edges: dict[Package, list[Edge]] = field(default_factory=dict)
    # How often a declaration was on, and the lockfile had no package for it.
    misses: int = 0

    def add_features(self, asked: Iterable[tuple[Package, Features]]) -> list[Package]:
        """Records the features that are asked of some packages, and returns those that are new or gained one."""
        grown = {}
        for package, features in asked:
            if (before := self.features.get(package)) is None or not features <= before:
                self.features[package] = grown[package] = features.union(before or ())
        return list(grown)


@dataclass(frozen=True, eq=False)
class Graph:
    """A lockfile together with the manifest of each of its packages."""

    manifests: PackageManifests
    lockfile: Lockfile
    workspace: Workspace
    # The known manifests of packages that are not releases of the warehouse. The lockfile may lack some of them.
    own: Mapping[Package, OwnManifest]
    members: list[Package]
    # The same manifests as the solver has them. They are given to it when they are first needed.
    loaded: dict[Package, PackageManifest] = field(default_factory=dict)
    _links: dict[Package, Links] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, manifests: PackageManifests, lockfile: Lockfile, workspace: Workspace) -> "Graph":
        """Joins a lockfile with a workspace, by matching the workspace's manifests to the locked path packages."""
        local = defaultdict(list)
        for package in lockfile.dependencies:
            if package.source is None:
                local[package.crate].append(package)
        own, members = {}, []
        current = {
            Package(manifest.name, manifest.version, None) for manifest in (*workspace.members, *workspace.others)
        }
        for is_member, own_manifests in ((True, workspace.members), (False, workspace.others)):
            for manifest in own_manifests:
                # The lockfile may be older than a change of the package's own version.
                namesakes = local[manifest.name]
                found = [package for package in namesakes if package.version == manifest.version]
                found = found or [package for package in namesakes if len(namesakes) == 1 and package not in current]
                for package in found or [Package(manifest.name, manifest.version, None)]:
                    declarations = [
                        declaration for declaration in manifest.declarations if is_member or declaration.kind != "dev"
                    ]
                    own[package] = msgspec.structs.replace(manifest, declarations=declarations)
                    if is_member:
                        members.append(package)
        return cls(manifests, lockfile, workspace, own, members)

    def declaring(self, own: Mapping[Package, OwnManifest]) -> "Graph":
        """Returns a graph of the same lockfile in which the project's own packages have the manifests `own`."""
        return replace(self, own=own, loaded={})

    @cached_property
    def roots(self) -> list[Package]:
        """The workspace's members that are in the lockfile, and any other package that nothing depends on."""
        locked, parents = self.lockfile.dependencies, self.lockfile.parents
        members = [member for member in self.members if member in locked]
        return list(dict.fromkeys([*members, *(package for package in locked if package not in parents)]))

    @cached_property
    def releases(self) -> dict[Package, int]:
        """The solver's release number for each locked package that the warehouse holds."""
        loader, crates = self.manifests.loader, self.lockfile.crates
        loader.load(crates.values())
        return {
            package: number for package, crate in crates.items() if (number := loader.release(crate, package.version))
        }

    def depths(self) -> dict[Package, int]:
        """Returns each package's distance from the project's own. Those of a cycle that nothing leads to have 0."""
        return dict.fromkeys(self.lockfile.dependencies, 0) | distances(self.roots, self.lockfile.dependencies)

    def manifest(self, package: Package) -> PackageManifest:
        if package not in self.own:
            return self.manifests.of_release(self.releases.get(package, 0))
        if not self.loaded:
            self.load_own([self])
        return self.loaded[package]

    @staticmethod
    def load_own(graphs: Sequence["Graph"]) -> None:
        """Gives the solver the manifests of these projects' own packages. That takes as long for one as for many."""
        if graphs:
            found = graphs[0].manifests.of_own([(graph.own, graph._target) for graph in graphs])
            for graph, manifests in zip(graphs, found, strict=True):
                graph.loaded.update(manifests)

    def outside_package(self, declaration: Declaration) -> Package | None:
        """Returns the package that a path or git dependency points at, or None if we have no manifest for it."""
        if declaration.path and (package := self._by_folder.get(declaration.path)):
            return package
        namesakes = [
            package for package in self.own if package.crate == declaration.crate and self.own[package].is_guessed
        ]
        return (
            next(iter(self._satisfying(declaration, namesakes)), None)
            if declaration.path or declaration.elsewhere
            else None
        )

    def unlocked_needs(self) -> list[tuple[Package, Declaration]]:
        """Returns the members' dependencies on packages that neither the lockfile nor the warehouse has."""
        return [
            (member, need)
            for member in self.members
            for need in self.own[member].declarations
            if not self._target(member, need)
        ]

    def links(self, package: Package) -> Links:
        """Returns the locked packages that satisfy each dependency which the package declares."""
        if package not in self._links:
            named = defaultdict(list)
            for child in self.lockfile.dependencies.get(package, ()):
                named[child.crate].append(child)
            declarations = (self.own.get(package) or self.manifest(package)).declarations
            self._links[package] = self.lockfile.links.get(package) or {
                declaration: self._satisfying(declaration, namesakes)
                for declaration in declarations
                if (namesakes := named.get(plain_name(declaration.crate)))
            }
        return self._links[package]

    def edges(self, package: Package, needs: Iterable[tuple[Declaration, Features]] | None = None) -> list[Edge]:
        """Returns the package's locked dependencies that satisfy the declarations in `needs`, or else all of them.

        A locked dependency that no declaration explains is always among them.
        """
        links = self.links(package)
        asked = ((declaration, EVERY_FEATURE) for declaration in links) if needs is None else needs
        edges = [
            Edge(package, child, declaration, features)
            for declaration, features in asked
            for child in links.get(declaration, ())
        ]
        # An edge that no declaration explains may ask for any feature. All edges of a git package are such edges.
        explained = set().union(*links.values())
        others = (child for child in self.lockfile.dependencies[package] if child not in explained)
        return edges + [Edge(package, child, guessed(child), EVERY_FEATURE) for child in others]

    def declared_edges(self, package: Package) -> list[Edge]:
        """Returns the package's locked dependencies that one of its declarations explains."""
        return [edge for edge in self.edges(package) if edge.declaration in self.links(package)]

    def walk(
        self,
        starts: Iterable[tuple[Package, Features]],
        follows: Callable[[Edge], bool] | None = None,
        so_far: Walk | None = None,
    ) -> Walk:
        """Follows the dependencies that features turn on, from some packages with their features.

        As in a lockfile, `a?/b` turns `a` on. `follows` limits the walk to some edges. It goes on from the walk
        `so_far`, which stays unchanged.
        """
        walk = Walk(dict(so_far.features), dict(so_far.edges), so_far.misses) if so_far else Walk()
        # All that one level asks of a package is joined first, so that few packages are visited twice.
        while grown := walk.add_features(starts):
            starts = []
            for package in grown:
                needs, links = self.manifest(package).activate(walk.features[package]).needs, self.links(package)
                walk.misses += sum(not links.get(declaration) for declaration, _ in needs)
                walk.edges[package] = list(filter(follows, self.edges(package, needs)))
                starts += ((edge.child, edge.features) for edge in walk.edges[package])
        return walk

    def edges_into(self, packages: Collection[Package]) -> list[Edge]:
        """Returns the edges that lead into `packages`, with the features that they ask for.

        `packages` must include every package that depends on one of them, since no other is visited.
        """
        starts = [(root, EVERY_FEATURE) for root in self.roots if root in packages]
        edges = chain(*self.walk(starts, follows=lambda edge: edge.child in packages).edges.values())
        return sorted(edges, key=lambda edge: (edge.parent[:2], edge.child[:2], edge.declaration.req))

    @cached_property
    def _by_folder(self) -> dict[str, Package]:
        return {manifest.folder: package for package, manifest in self.own.items()}

    def _target(self, package: Package, declaration: Declaration) -> Package | str | None:
        """Returns what a declared dependency points at, or None if that is unknown.

        That is the name of a crate in the warehouse, or a package that is not from the warehouse, such as a path
        package.
        """
        loader, crates, linked = self.manifests.loader, self.lockfile.crates, self.links(package).get(declaration, ())
        if crate := next(filter(None, map(crates.get, linked)), None):
            return crate
        if not (declaration.path or declaration.elsewhere):
            return loader.registries.crate_in(OFFICIAL, declaration.crate)
        if declaration.path in self._by_folder or not (linked and linked[0] in self.own):
            if found := self.outside_package(declaration):
                return crates.get(found, found)
            if not declaration.path and (registry := loader.registries.find(declaration.source or "")):
                return loader.registries.crate_in(registry, declaration.crate)
            if (declaration.source or "git+").startswith("git+"):
                return None
            # The requirement may have been raised beyond the locked release.
            locked = (
                crates.get(child)
                for child in self.lockfile.dependencies.get(package, ())
                if child.crate == declaration.crate
            )
            return next(filter(None, locked), None)
        return linked[0]

    def _satisfying(self, declaration: Declaration, children: list[Package]) -> list[Package]:
        """Returns those of the locked `children`, all of one name, that satisfy the declaration."""
        if declaration.path:
            return [child for child in children if child.source is None]
        crates, matches = self.lockfile.crates, self.manifests.loader.matches
        matching = [child for child in children if matches(declaration.req, child.version)]
        if (source := declaration.source or "").startswith("git+"):
            # A git dependency needs no version, and may then be a pre-release.
            return [child for child in matching or children if is_same_source(source, child.source or "")]
        if declaration.elsewhere:
            return [child for child in matching if child not in crates] or matching
        # What is not from the registry then stands in for it by `[patch]`.
        return [child for child in matching if child in crates] or matching


def guessed(child: Package) -> Declaration:
    """Returns the declaration that `cargo add` would have written for a locked package, without any feature."""
    return Declaration(child.crate, str(child), f"^{child.version.partition('+')[0]}", default_features=False)
