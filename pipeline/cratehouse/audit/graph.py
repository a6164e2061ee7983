"""A lockfile's packages, and walks over the edges that features turn on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from cratehouse.audit.declared import Declared, Features
from cratehouse.audit.edges import Edge, Edges
from cratehouse.audit.releases import Releases
from cratehouse.ingest.projects.workspace import Workspace
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration
from cratehouse.warehouse.registries import plain_name

_NOTHING = Declared([], {})
_CHILD_AND_FEATURES = attrgetter("child", "features")


@dataclass
class Walk:
    """The packages that a walk has reached, with the features that are on in each and the edges that leave it."""

    features: dict[Package, Features] = field(default_factory=dict)
    edges: dict[Package, list[Edge]] = field(default_factory=dict)
    # How often a declaration was on, and the lockfile had no package for it.
    misses: int = 0

    @property
    def edge_count(self) -> int:
        return sum(map(len, self.edges.values()))

    def add_features(
        self, asked: Iterable[tuple[Package, Features]], also: Mapping[Package, Features]
    ) -> dict[Package, Features]:
        """Returns the packages that are new or have gained a feature."""
        grown = {}
        for package, features in asked:
            if (before := self.features.get(package)) is None:
                self.features[package] = grown[package] = features | also[package] if package in also else features
            elif not features <= before:
                self.features[package] = grown[package] = before | features
        return grown

    def copy(self) -> "Walk":
        return Walk(dict(self.features), dict(self.edges), self.misses)


@dataclass(frozen=True, eq=False)
class Graph:
    releases: Releases
    # Called when the edges are first needed.
    find_dependencies: Callable[[], Mapping[Package, list[Package]]]
    # The warehouse's crate, for the packages that have one.
    crates: Mapping[Package, str]
    # What packages that are not releases of the warehouse declare, where that is known.
    own: Mapping[Package, Declared]
    members: list[Package]
    _by_crate: dict[str, list[Package]] = field(default_factory=dict, init=False)
    _edges: dict[Package, Edges] = field(default_factory=dict, init=False)

    @cached_property
    def dependencies(self) -> Mapping[Package, list[Package]]:
        return self.find_dependencies()

    @cached_property
    def parents(self) -> dict[Package, list[Package]]:
        parents = defaultdict(list)
        for package, children in self.dependencies.items():
            for child in children:
                parents[child].append(package)
        return dict(parents)

    @cached_property
    def roots(self) -> list[Package]:
        """The members, and any other package that nothing depends on."""
        parents = self.parents
        return list(dict.fromkeys([*self.members, *(each for each in self.dependencies if each not in parents)]))

    def declaring(self, own: Mapping[Package, Declared]) -> "Graph":
        """The same lockfile, with other manifests."""
        return Graph(self.releases, lambda: self.dependencies, self.crates, own, self.members)

    def packages_of(self, crate: str) -> list[Package]:
        if crate not in self._by_crate:
            self._by_crate[crate] = [package for package, each in self.crates.items() if each == crate]
        return self._by_crate[crate]

    def release(self, package: Package) -> int:
        """The solver's number for it, or 0 if it is no release of the warehouse."""
        crate = self.crates.get(package)
        return self.releases.number(crate, package.version) if crate else 0

    def key(self, package: Package) -> str:
        """Its version's."""
        return self.releases.key(self.crates.get(package), package.version)

    def declared(self, package: Package) -> Declared:
        if package in self.own:
            return self.own[package]
        release = self.release(package)
        return self.releases.declared(release) if release else _NOTHING

    def above(self, packages: Iterable[Package]) -> set[Package]:
        """These packages, and all that lead to them."""
        found = set(packages)
        pending = list(found)
        while pending:
            new = [parent for parent in self.parents.get(pending.pop(), ()) if parent not in found]
            found.update(new)
            pending += new
        return found

    def edges(self, package: Package) -> Edges:
        if package not in self._edges:
            declared, children, shared = self.declared(package), self.dependencies[package], self.releases.shared[Edges]
            key = (package, declared, *children, *map(self.crates.get, children))
            if key not in shared:
                shared[key] = Edges(package, declared, children, self._links(declared, children))
            self._edges[package] = shared[key]
        return self._edges[package]

    def walk(
        self,
        starts: Iterable[tuple[Package, Features]],
        in_lockfile: bool = True,
        follows: Callable[[Edge], bool] | None = None,
        so_far: Walk | None = None,
        also: Mapping[Package, Features] | None = None,
    ) -> Walk:
        """Follows the edges that features turn on.

        `also` has features that are on in a package, whatever this walk asks of it.
        """
        walk = so_far.copy() if so_far else Walk()
        # All that one level asks of a package is joined first, so that few packages are visited twice.
        while grown := walk.add_features(starts, also or {}):
            starts = []
            for package, features in grown.items():
                edges, misses = self.edges(package).turned_on(features, in_lockfile)
                if follows:
                    edges = list(filter(follows, edges))
                walk.misses += misses
                walk.edges[package] = edges
                starts += map(_CHILD_AND_FEATURES, edges)
        return walk

    def _links(self, declared: Declared, children: list[Package]) -> dict[Declaration, list[Package]]:
        named = defaultdict(list)
        for child in dict.fromkeys(children):
            named[child.crate].append(child)
        return {
            each: self._satisfying(each, namesakes)
            for each in declared.declarations
            if (namesakes := named.get(plain_name(each.crate)))
        }

    def _satisfying(self, declaration: Declaration, children: list[Package]) -> list[Package]:
        if declaration.path:
            return [child for child in children if child.source is None]
        matching = [child for child in children if self.releases.matches(declaration.req, self.key(child))]
        if declaration.elsewhere:
            # A git dependency needs no version, and may then be a pre-release.
            foreign = [child for child in matching or children if child not in self.crates]
            return foreign or matching
        # What is not from the registry then stands in for it by `[patch]`.
        return [child for child in matching if child in self.crates] or matching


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
    return Graph(releases, lambda: dependencies, crates, own, members)
