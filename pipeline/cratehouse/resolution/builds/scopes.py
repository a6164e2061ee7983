"""How a project's own packages reach each locked package: by normal, build or dev-dependencies."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from itertools import chain
from typing import NamedTuple

from cratehouse.common.graphs import distances
from cratehouse.parsing.lockfile import Package
from cratehouse.resolution.builds.build import Build
from cratehouse.resolution.builds.graph import Edge, Graph
from cratehouse.resolution.builds.platforms import Platform, Platforms, this_machine
from cratehouse.resolution.model import EVERY_FEATURE

_SCOPES = ("normal", "build", "dev")


class _Step(NamedTuple):
    """The last step of a shortest path, among those that give the package its scope."""

    scope: str
    parent: Package | None
    # The step that reaches the parent on this path.
    before: "_Step | None"


class Scopes:
    """As `cargo tree --all-features` sees it. With a `target`, the packages that only others need are left out."""

    def __init__(self, graph: Graph, target: Platform | None = None) -> None:
        self._graph, self._platforms = graph, Platforms(target, target and (this_machine() or target))
        self._steps, self._build = self._built(Platforms())
        # A lockfile also holds what no build needs: the `a` of a feature `a?/b`, and leftovers of an older manifest.
        unbuilt = graph.lockfile.dependencies.keys() - self._steps.keys()
        if target:
            self._steps, self._build = self._built(self._platforms)
        if unbuilt:
            unused = unbuilt & graph.walk((root, EVERY_FEATURE) for root in graph.roots).features.keys()
            for package, step in self._locked().items():
                if package in unbuilt:
                    self._steps[package] = step._replace(scope="unused") if package in unused else step

    def scope(self, package: Package) -> str | None:
        return step.scope if (step := self._steps.get(package)) else None

    def path(self, package: Package, longest: int | None = None) -> list[Package]:
        """A shortest chain of its scope, from one of the project's own packages. `longest` cuts off its start."""
        path = [package]
        step: _Step | None = self._steps[package]
        while step and step.parent and len(path) != longest:
            path.append(step.parent)
            step = step.before
        return path[::-1]

    def depths(self) -> dict[Package, int]:
        """Counted over edges of every kind. A cycle that no root leads to has depth 0."""
        lockfile = self._graph.lockfile
        return dict.fromkeys(lockfile.dependencies, 0) | distances(self._graph.roots, lockfile.dependencies)

    def platforms(self, package: Package) -> list[Platform]:
        """Those that it is compiled for: the target, this machine, or both. Empty without a target."""
        on_host = package in self._build.for_host
        on_target = package in self._build.for_target or not on_host
        return [each for each, is_on in zip(self._platforms, (on_target, on_host), strict=True) if each and is_on]

    def _built(self, platforms: Platforms) -> tuple[dict[Package, _Step], Build]:
        graph, roots = self._graph, self._graph.roots
        starts = [(root, EVERY_FEATURE) for root in roots]
        # Resolver 1 joins the features that all kinds and platforms ask for.
        joined = graph.walk(starts, Platforms()).features if graph.workspace.resolver == "1" else {}
        build = Build.of(graph, starts, platforms, also=joined)
        shipped = (
            edge for each in build.for_target.values() for edge in each.edges if edge.declaration.kind == "normal"
        )
        steps = _shortest(roots, _edges_of(build), "build") | _shortest(roots, shipped, "normal")
        if any(each.kind == "dev" for own in graph.own.values() for each in own.declarations):
            build = Build.of(graph, starts, platforms, with_dev=True, also=joined)
            steps = _shortest(roots, _edges_of(build), "dev") | steps
        return steps, build

    def _locked(self) -> dict[Package, _Step]:
        """Takes every locked edge to be on."""
        lockfile, roots, target = self._graph.lockfile, list(self._graph.roots), self._platforms.target
        reached = set(lockfile.below(roots))
        # Packages in a cycle may have no root above them.
        for package in sorted(lockfile.dependencies, key=lambda each: each.source is not None):
            if package not in reached:
                roots.append(package)
                reached.update(lockfile.below([package]))
        edges = [
            edge
            for edge in chain(*map(self._graph.edges, lockfile.dependencies))
            if not target or target.matches(edge.declaration.target)
        ]
        steps: dict[Package, _Step] = {}
        for place, scope in enumerate(_SCOPES):
            steps = (
                _shortest(roots, (each for each in edges if each.declaration.kind in _SCOPES[: place + 1]), scope)
                | steps
            )
        return steps


def _edges_of(build: Build) -> Iterable[Edge]:
    return (edge for each in chain(build.for_target.values(), build.for_host.values()) for edge in each.edges)


def _shortest(roots: Collection[Package], edges: Iterable[Edge], scope: str) -> dict[Package, _Step]:
    children = defaultdict(set)
    for edge in edges:
        children[edge.parent].add(edge.child)
    steps, pending = dict.fromkeys(roots, _Step(scope, None, None)), deque(roots)
    while pending:
        parent = pending.popleft()
        # The order of the declarations is not fixed, and the path should be.
        new = sorted((child for child in children[parent] if child not in steps), key=Package.sort_key)
        steps |= dict.fromkeys(new, _Step(scope, parent, steps[parent]))
        pending += new
    return steps
