"""A project as it would be after some changes to its manifests and some runs of `cargo update`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import msgspec

from cratehouse.audit.declared import EVERY_FEATURE, Declared, Features
from cratehouse.audit.edges import Edge, guessed
from cratehouse.audit.graph import Graph, Walk
from cratehouse.audit.solving import Unlock, solve_again
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.ingest.projects.workspace import Workspace
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution.requests import Locked

# The version that each declaration of one of the project's packages is raised to.
Raises = Mapping[tuple[Package, Declaration], str]
# Some packages and all that lead to them, and the edges into each.
Above = tuple[set[Package], dict[Package, list[Edge]]]


@dataclass(frozen=True, eq=False)
class Trial:
    graph: Graph
    locked: Locked
    workspace: Workspace
    commands: tuple[tuple[str, ...], ...] = ()
    is_exact: bool = True
    # Several findings often share a command.
    _next: dict[object, "Trial | None"] = field(default_factory=dict, init=False)
    _above: dict[frozenset[Package], Above] = field(default_factory=dict, init=False)
    # The answers of `holders_in`.
    holders: dict[object, Any] = field(default_factory=dict, init=False)

    def edges_above(self, packages: Collection[Package]) -> Above:
        """Nothing else bears on the features of these packages."""
        if (key := frozenset(packages)) not in self._above:
            graph, above = self.graph, self.graph.above(packages)
            starts = [(root, EVERY_FEATURE) for root in graph.roots if root in above]
            incoming: dict[Package, list[Edge]] = defaultdict(list)
            edges = chain(*graph.walk(starts, follows=lambda edge: edge.child in above).edges.values())
            for edge in sorted(edges, key=lambda each: (each.parent[:2], each.declaration.req)):
                incoming[edge.child].append(edge)
            self._above[key] = above, incoming
        return self._above[key]

    def updated(self, *unlocks: Unlock) -> "Trial | None":
        """After one `cargo update`, of these packages or else of all. None if Cargo would fail."""
        if unlocks not in self._next:
            self._next[unlocks] = self._solved(self.graph, unlocks or None, self.command(*unlocks))
        return self._next[unlocks]

    def raised(self, raises: Raises) -> "Trial | None":
        if (key := frozenset(raises.items())) not in self._next:
            own = dict(self.graph.own)
            for (package, old), version in raises.items():
                new = msgspec.structs.replace(old, req=f"^{version.partition('+')[0]}")
                declarations = [new if each == old else each for each in own[package].declarations]
                own[package] = Declared(declarations, own[package].features)
            self._next[key] = self._solved(self.graph.declaring(own), (), ("cargo", "update", "--workspace"))
        return self._next[key]

    def command(self, *unlocks: Unlock) -> tuple[str, ...]:
        words = ["cargo", "update"]
        for package, precise in unlocks:
            is_ambiguous = sum(other[:2] == package[:2] for other in self.graph.dependencies) > 1
            source = f"{credentials.redact(package.source or '')}#" if is_ambiguous else ""
            words += ["-p", f"{source}{package.crate}@{package.version}", *(["--precise", precise] if precise else [])]
        return tuple(words)

    def _solved(self, graph: Graph, unlocks: tuple[Unlock, ...] | None, command: tuple[str, ...]) -> "Trial | None":
        try:
            graph, locked, is_exact = solve_again(graph, self.locked, self.workspace, unlocks)
        except CratehouseError:
            return None
        return Trial(graph, locked, self.workspace, (*self.commands, command), self.is_exact and is_exact)


def with_guesses(graph: Graph) -> Graph:
    """Gives each package without a known manifest one that explains its locked dependencies."""
    unknown = [package for package in graph.dependencies if package not in graph.own and not graph.release(package)]
    if not unknown:
        return graph
    graph.releases.load_reqs(guessed(child).req for package in unknown for child in graph.dependencies[package])

    def guess(features: Mapping[Package, Features]) -> Graph:
        def declaration(child: Package) -> Declaration:
            asked = features.get(child, frozenset())
            return msgspec.structs.replace(
                guessed(child),
                default_features="default" in asked,
                features=tuple(sorted(asked - {"default"})),
                path="." if child.source is None else None,
                elsewhere=child not in graph.crates,
            )

        guesses = {package: Declared([*map(declaration, graph.dependencies[package])], {}) for package in unknown}
        return graph.declaring({**graph.own, **guesses})

    bare = guess({})
    walk = bare.walk((root, EVERY_FEATURE) for root in [*bare.roots, *unknown])
    features = {}
    for child in dict.fromkeys(child for package in unknown for child in graph.dependencies[package]):
        features[child], walk = _explaining_features(bare, child, walk)
    return guess(features)


def _explaining_features(graph: Graph, package: Package, walk: Walk) -> tuple[Features, Walk]:
    """The features that explain more of the locked edges, and need none that the lockfile lacks."""

    chosen = set()
    for feature in sorted(graph.declared(package).features, key=lambda name: (name != "default", name)):
        wider = graph.walk([(package, frozenset([feature]))], so_far=walk)
        if wider.misses == walk.misses and (feature == "default" or wider.edge_count > walk.edge_count):
            chosen.add(feature)
            walk = wider
    return frozenset(chosen), walk
