"""A lockfile's edges, joined with the declarations that made them. A lockfile alone has no kinds and no features."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cratehouse.audit.declared import EVERY_FEATURE, Declared, Features
from cratehouse.audit.releases import Release, Releases
from cratehouse.ingest.projects.workspace import Workspace
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration
from cratehouse.warehouse.registries import plain_name

_NOTHING = Declared([], {})


class Edge(NamedTuple):
    parent: Package
    child: Package
    declaration: Declaration
    # What the parent asks of the child.
    features: Features


@dataclass
class Walk:
    """The packages that a walk has reached, with the features that are on in each and the edges that leave it."""

    features: dict[Package, Features] = field(default_factory=dict)
    edges: dict[Package, list[Edge]] = field(default_factory=dict)
    # How often a declaration was on, and the lockfile had no package for it.
    misses: int = 0
    edge_count: int = 0

    def copy(self) -> "Walk":
        return Walk(dict(self.features), dict(self.edges), self.misses, self.edge_count)


@dataclass(frozen=True, eq=False)
class Graph:
    releases: Releases
    dependencies: Mapping[Package, list[Package]]
    # The warehouse's crate, for the packages that have one.
    crates: Mapping[Package, str]
    # What packages that are not releases of the warehouse declare, where that is known.
    own: Mapping[Package, Declared]
    members: list[Package]
    _links: dict[Package, dict[Declaration, list[Package]]] = field(default_factory=dict, init=False)

    @cached_property
    def parents(self) -> dict[Package, list[Package]]:
        parents = defaultdict(list)
        for package, children in self.dependencies.items():
            for child in children:
                parents[child].append(package)
        return parents

    @property
    def roots(self) -> list[Package]:
        """The members, and any other package that nothing depends on."""
        tops = (package for package in self.dependencies if not self.parents.get(package))
        return list(dict.fromkeys([*self.members, *tops]))

    def release(self, package: Package) -> Release | None:
        return self.releases.of(self.crates[package]).get(package.version) if package in self.crates else None

    def declared(self, package: Package) -> Declared:
        if package in self.own:
            return self.own[package]
        release = self.release(package)
        return self.releases.declared(release.crate, release.version) if release else _NOTHING

    def above(self, packages: Iterable[Package]) -> set[Package]:
        """These packages, and all that lead to them."""
        found = set(packages)
        pending = list(found)
        while pending:
            new = [parent for parent in self.parents.get(pending.pop(), ()) if parent not in found]
            found.update(new)
            pending += new
        return found

    def links(self, package: Package) -> dict[Declaration, list[Package]]:
        """The locked packages that satisfy each of the package's declarations."""
        if package not in self._links:
            named = defaultdict(list)
            for child in self.dependencies[package]:
                named[child.crate].append(child)
            self._links[package] = {
                each: self._satisfying(each, children)
                for each in self.declared(package).declarations
                if (children := named.get(plain_name(each.crate)))
            }
        return self._links[package]

    def undeclared(self, package: Package) -> list[Package]:
        """Its dependencies that no declaration explains. Of a git package, for one, that is all of them."""
        explained = {child for children in self.links(package).values() for child in children}
        return [child for child in self.dependencies[package] if child not in explained]

    def walk(
        self,
        starts: Iterable[tuple[Package, Features]],
        in_lockfile: bool = True,
        follows: Callable[[Declaration], bool] = lambda declaration: True,
        so_far: Walk | None = None,
        also: Mapping[Package, Features] | None = None,
    ) -> Walk:
        """Follows the declarations that features turn on. An undeclared edge may ask for any feature.

        `also` has features that are on in a package, whatever this walk asks of it.
        """
        walk, pending = so_far.copy() if so_far else Walk(), list(starts)
        while pending:
            package, features = pending.pop()
            if package in walk.features:
                if features <= walk.features[package]:
                    continue
                features |= walk.features[package]
            elif also:
                features |= also.get(package, features)
            walk.features[package] = features
            links, edges = self.links(package), []
            for declaration, asked in self.declared(package).needs(features, in_lockfile):
                if not (children := links.get(declaration)):
                    walk.misses += 1
                elif follows(declaration):
                    edges += [Edge(package, child, declaration, asked) for child in children]
            edges += [Edge(package, child, guessed(child), EVERY_FEATURE) for child in self.undeclared(package)]
            walk.edge_count += len(edges) - len(walk.edges.get(package, ()))
            walk.edges[package] = edges
            pending += [(edge.child, edge.features) for edge in edges]
        return walk

    def _satisfying(self, declaration: Declaration, children: list[Package]) -> list[Package]:
        if declaration.path:
            return [child for child in children if child.source is None]
        matching = [child for child in children if self.releases.matches(declaration.req, child.version)]
        if declaration.elsewhere:
            # A git dependency needs no version, and may then be a pre-release.
            foreign = [child for child in matching or children if child not in self.crates]
            return foreign or matching
        # What is not from the registry then stands in for it by `[patch]`.
        return [child for child in matching if child in self.crates] or matching


def guessed(child: Package) -> Declaration:
    """What `cargo add` would have written."""
    return Declaration(child.crate, str(child), f"^{child.version.partition('+')[0]}", default_features=False)


def graph_of(
    releases: Releases, dependencies: Mapping[Package, list[Package]], crates: dict[Package, str], workspace: Workspace
) -> Graph:
    local = defaultdict(list)
    for package in dependencies:
        if package.source is None:
            local[package.crate].append(package)
    own, members = {}, []
    for is_member, manifests in ((True, workspace.members), (False, workspace.others)):
        for manifest in manifests:
            # The lockfile may be older than a change of the package's own version.
            namesakes = local[manifest.name]
            for package in (each for each in namesakes if len(namesakes) == 1 or each.version == manifest.version):
                declarations = [each for each in manifest.declarations if is_member or each.kind != "dev"]
                own[package] = Declared(declarations, manifest.features)
                members += [package] * is_member
    return Graph(releases, dependencies, crates, own, members)
