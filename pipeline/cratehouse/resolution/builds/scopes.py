"""How a project's own packages reach each locked package: by normal, build or dev-dependencies."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from itertools import chain
from typing import NamedTuple

from cratehouse.parsing.lockfile import Package
from cratehouse.resolution.builds.build import Build
from cratehouse.resolution.builds.graph import Edge, Graph
from cratehouse.resolution.model import EVERY_FEATURE
from cratehouse.resolution.platforms import Platform, Platforms, this_machine

_SCOPES = ("normal", "build", "dev")


class _Step(NamedTuple):
    """Why a package is needed (its scope, such as `normal` or `dev`), and the last step of a shortest path to it."""

    scope: str
    parent: Package | None
    # The step that reaches the parent on this path.
    before: "_Step | None"


class Scopes:
    """The scope of each locked package (`normal`, `build`, `dev` or `unused`), and a path that shows why.

    It follows `cargo tree --all-features`. With a `target`, a package that only other targets need has no scope.
    """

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
        """Returns a shortest chain of dependencies from one of the project's packages to this package.

        The chain shows why the package counts as a normal, build or dev-dependency. With `longest`, only that many
        packages at its end are returned.
        """
        path = [package]
        step: _Step | None = self._steps[package]
        while step and step.parent and len(path) != longest:
            path.append(step.parent)
            step = step.before
        return path[::-1]

    def platforms(self, package: Package) -> list[Platform]:
        """Returns the platforms that the package is compiled for: the target, this machine, or both.

        The list is empty if no target was given.
        """
        on_host = package in self._build.for_host
        on_target = package in self._build.for_target or not on_host
        return [
            platform
            for platform, is_on in zip(self._platforms, (on_target, on_host), strict=True)
            if platform and is_on
        ]

    def _built(self, platforms: Platforms) -> tuple[dict[Package, _Step], Build]:
        """Returns how the project reaches each package that a build for these platforms compiles, and that build.

        Each package gets its scope (`normal`, `build` or `dev`) and a shortest chain of dependencies that shows why.
        """
        graph, roots = self._graph, self._graph.roots
        starts = dict.fromkeys(roots, EVERY_FEATURE)
        build = Build.of(graph, starts, platforms)
        shipped = (
            edge
            for compiled in build.for_target.values()
            for edge in compiled.edges
            if edge.declaration.kind == "normal"
        )
        steps = _shortest(roots, _edges_of(build), "build") | _shortest(roots, shipped, "normal")
        if any(declaration.kind == "dev" for own in graph.own.values() for declaration in own.declarations):
            build = Build.of(graph, starts, platforms, with_dev=True)
            steps = _shortest(roots, _edges_of(build), "dev") | steps
        return steps, build

    def _locked(self) -> dict[Package, _Step]:
        """Returns how the project reaches each package, supposing that every locked dependency is turned on.

        Each package gets its scope (such as `normal` or `dev`) and a shortest chain of dependencies that shows why.
        """
        lockfile, roots, target = self._graph.lockfile, list(self._graph.roots), self._platforms.target
        reached = set(lockfile.below(roots))
        # Packages in a cycle may have no root above them.
        for package in sorted(lockfile.dependencies, key=lambda package: package.source is not None):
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
                _shortest(roots, (edge for edge in edges if edge.declaration.kind in _SCOPES[: place + 1]), scope)
                | steps
            )
        return steps


def _edges_of(build: Build) -> Iterable[Edge]:
    return (edge for compiled in chain(build.for_target.values(), build.for_host.values()) for edge in compiled.edges)


def _shortest(roots: Collection[Package], edges: Iterable[Edge], scope: str) -> dict[Package, _Step]:
    """Finds a shortest path over `edges` from `roots` to each package, and labels those packages with `scope`.

    A scope is the kind of dependency through which a project needs a package: `normal`, `build` or `dev`.
    """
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
