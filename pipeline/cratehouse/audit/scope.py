"""How a project's own packages reach each locked package: by normal, build or dev-dependencies."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from typing import NamedTuple

from cratehouse.audit.declared import EVERY_FEATURE
from cratehouse.audit.edges import Edge
from cratehouse.audit.graph import Graph, Walk
from cratehouse.parsing.lockfile import Package
from cratehouse.resolution.targets import Platform, this_machine

SCOPES = ("normal", "build", "dev")


class Step(NamedTuple):
    """The last step of a shortest path, among those that give the package its scope."""

    scope: str
    parent: Package | None
    # The step that reaches the parent on this path.
    before: "Step | None"


def path_to(package: Package, step: Step | None) -> list[Package]:
    path = [package]
    while step and step.parent:
        path.append(step.parent)
        step = step.before
    return path[::-1]


def reach(graph: Graph, resolver: str, platform: Platform | None = None) -> dict[Package, Step]:
    """With a `platform`, the packages that only other platforms need are left out."""
    built = _built(graph, resolver, None)
    # A lockfile also holds what no build needs: the `a` of a feature `a?/b`, and leftovers of an older manifest.
    unbuilt = graph.dependencies.keys() - built.keys()
    if platform:
        built = _built(graph, resolver, platform)
    if unbuilt:
        built |= {package: step for package, step in _locked(graph, platform).items() if package in unbuilt}
    return built


def depths(graph: Graph) -> dict[Package, int]:
    """Counted over edges of every kind. A cycle that no root leads to has depth 0."""
    found, level, depth = dict.fromkeys(graph.dependencies, 0), set(graph.roots), 0
    seen = set(level)
    while level := {child for parent in level for child in graph.dependencies[parent]} - seen:
        depth += 1
        seen |= level
        found |= dict.fromkeys(level, depth)
    return found


def _built(graph: Graph, resolver: str, platform: Platform | None) -> dict[Package, Step]:
    """As `cargo tree --all-features` sees it. Resolver 1 joins the features that all kinds and platforms ask for."""
    starts = [(root, EVERY_FEATURE) for root in graph.roots]
    joined = graph.walk(starts, in_lockfile=False).features if resolver == "1" else {}
    host = platform and (this_machine() or platform)

    def shipped_within(scope: str) -> Walk:
        on_target = _within(scope, platform)
        return graph.walk(starts, False, lambda edge: edge.declaration.kind != "build" and on_target(edge), also=joined)

    def with_tools(scope: str, shipped: Walk) -> Callable[[Package], list[Edge]]:
        """A build-dependency, and all below it, is compiled for the machine that builds, with features of its own."""
        on_host = _within(scope, host)
        first = [
            edge
            for package, features in shipped.features.items()
            for edge in graph.edges(package).turned_on(features, in_lockfile=False)[0]
            if edge.declaration.kind == "build" and on_host(edge)
        ]
        tools = graph.walk([(edge.child, edge.features) for edge in first], False, on_host, also=joined)
        edges = defaultdict(list)
        for edge in chain(first, *shipped.edges.values(), *tools.edges.values()):
            edges[edge.parent].append(edge)
        return edges.__getitem__

    shipped = shipped_within("normal")
    steps = _shortest(graph.roots, shipped.edges.__getitem__, "normal")
    steps = _shortest(graph.roots, with_tools("build", shipped), "build") | steps
    # Without a dev-dependency, the last walk would be the one before it again.
    if any(each.kind == "dev" for own in graph.own.values() for each in own.declarations):
        steps = _shortest(graph.roots, with_tools("dev", shipped_within("dev")), "dev") | steps
    return steps


def _locked(graph: Graph, platform: Platform | None) -> dict[Package, Step]:
    """Takes every locked edge to be on."""
    locked = {package: graph.edges(package).locked() for package in graph.dependencies}
    # Packages in a cycle may have no root above them.
    roots = list(graph.roots)
    reached = set(_shortest(roots, locked.__getitem__, "dev"))
    for package in sorted(graph.dependencies, key=lambda each: each.source is not None):
        if package not in reached:
            roots.append(package)
            reached |= _shortest([package], locked.__getitem__, "dev").keys()
    steps: dict[Package, Step] = {}
    for scope in SCOPES:
        follows = _within(scope, platform)
        followed = {package: list(filter(follows, edges)) for package, edges in locked.items()}
        steps = _shortest(roots, followed.__getitem__, scope) | steps
    return steps


def _within(scope: str, platform: Platform | None) -> Callable[[Edge], bool]:
    weaker = SCOPES[SCOPES.index(scope) + 1 :]
    return lambda edge: (
        edge.declaration.kind not in weaker and (not platform or platform.matches(edge.declaration.target))
    )


def _shortest(
    roots: Collection[Package], edges: Callable[[Package], Iterable[Edge]], scope: str
) -> dict[Package, Step]:
    steps = dict.fromkeys(roots, Step(scope, None, None))
    pending = deque(roots)
    while pending:
        parent = pending.popleft()
        if new := {edge.child for edge in edges(parent) if edge.child not in steps}:
            # The order of the declarations is not fixed, and the path should be.
            children = sorted(new, key=lambda each: (each.crate, each.version, each.source or ""))
            steps |= dict.fromkeys(children, Step(scope, parent, steps[parent]))
            pending += children
    return steps
