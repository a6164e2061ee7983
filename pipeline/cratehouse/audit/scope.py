"""How a project's own packages reach each locked package: by normal, build or dev-dependencies."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from itertools import chain
from typing import NamedTuple

from cratehouse.audit.declared import EVERY_FEATURE
from cratehouse.audit.graph import Edge, Graph, guessed
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration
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

    def edges_within(scope: str) -> Callable[[Package], list[Edge]]:
        """A build-dependency, and all below it, is compiled for the machine that builds, with features of its own."""
        on_target, on_host = _within(scope, platform), _within(scope, host)
        shipped = graph.walk(starts, False, lambda each: each.kind != "build" and on_target(each), also=joined)
        first = [
            Edge(package, child, each, asked)
            for package, features in (shipped.features.items() if scope != "normal" else ())
            for each, asked in graph.declared(package).needs(features, in_lockfile=False)
            if each.kind == "build" and on_host(each)
            for child in graph.links(package).get(each, ())
        ]
        tools = graph.walk([(edge.child, edge.features) for edge in first], False, on_host, also=joined)
        edges = defaultdict(list)
        for edge in chain(first, *shipped.edges.values(), *tools.edges.values()):
            edges[edge.parent].append(edge)
        return edges.__getitem__

    steps: dict[Package, Step] = {}
    for scope in SCOPES:
        # Without a dev-dependency, the last walk would be the one before it again.
        if scope != "dev" or any(each.kind == "dev" for own in graph.own.values() for each in own.declarations):
            steps = _shortest(graph.roots, edges_within(scope), _within(scope, None), scope) | steps
    return steps


def _locked(graph: Graph, platform: Platform | None) -> dict[Package, Step]:
    """Takes every locked edge to be on."""

    def edges(package: Package) -> list[Edge]:
        links = [*graph.links(package).items(), *((guessed(child), [child]) for child in graph.undeclared(package))]
        return [Edge(package, child, each, EVERY_FEATURE) for each, children in links for child in children]

    # Packages in a cycle may have no root above them.
    roots = graph.roots
    reached = set(_shortest(roots, edges, _within("dev", None), "dev"))
    for package in sorted(graph.dependencies, key=lambda each: each.source is not None):
        if package not in reached:
            roots.append(package)
            reached |= _shortest([package], edges, _within("dev", None), "dev").keys()
    steps: dict[Package, Step] = {}
    for scope in SCOPES:
        steps = _shortest(roots, edges, _within(scope, platform), scope) | steps
    return steps


def _within(scope: str, platform: Platform | None) -> Callable[[Declaration], bool]:
    weaker = SCOPES[SCOPES.index(scope) + 1 :]
    return lambda each: each.kind not in weaker and (not platform or platform.matches(each.target))


def _shortest(
    roots: Collection[Package],
    edges: Callable[[Package], Iterable[Edge]],
    follows: Callable[[Declaration], bool],
    scope: str,
) -> dict[Package, Step]:
    steps = dict.fromkeys(roots, Step(scope, None, None))
    pending = deque(roots)
    while pending:
        parent = pending.popleft()
        step = Step(scope, parent, steps[parent])
        # The order of the declarations is not fixed, and the path should be.
        new = {edge.child for edge in edges(parent) if edge.child not in steps and follows(edge.declaration)}
        for child in sorted(new, key=lambda each: (each.crate, each.version, each.source or "")):
            steps[child] = step
            pending.append(child)
    return steps
