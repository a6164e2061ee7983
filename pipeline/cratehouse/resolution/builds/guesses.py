"""Guesses the manifests that the solver needs and we cannot read, such as that of a package from git."""

from collections.abc import Mapping

from msgspec.structs import replace

from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration, OwnManifest
from cratehouse.resolution.builds.graph import Graph, Walk, guessed
from cratehouse.resolution.model import EVERY_FEATURE, Features


def with_guesses(graph: Graph) -> Graph:
    """Returns the graph with a guessed manifest for each package that has none.

    A guessed manifest declares the package's locked dependencies. It asks each for the features that would account for
    the optional dependencies which the lockfile gives that dependency.
    """
    dependencies = graph.lockfile.dependencies
    unknown = [package for package in dependencies if package not in graph.own and package not in graph.releases]
    if not unknown:
        return graph

    def guess(features: Mapping[Package, Features]) -> Graph:
        def declaration(child: Package) -> Declaration:
            asked = features.get(child, frozenset())
            return replace(
                guessed(child),
                default_features="default" in asked,
                features=tuple(sorted(asked - {"default"})),
                path="." if child.source is None else None,
                elsewhere=child not in graph.lockfile.crates,
                source=None if child.is_published else child.source,
            )

        guesses = {
            package: OwnManifest(
                package.crate, package.version, [*map(declaration, dependencies[package])], is_guessed=True
            )
            for package in unknown
        }
        return graph.declaring({**graph.own, **guesses})

    bare = guess({})
    walk = bare.walk((root, EVERY_FEATURE) for root in [*bare.roots, *unknown])
    features = {}
    for child in dict.fromkeys(child for package in unknown for child in dependencies[package]):
        features[child], walk = _explaining_features(bare, child, walk)
    return guess(features)


def _explaining_features(graph: Graph, package: Package, walk: Walk) -> tuple[Features, Walk]:
    """Guesses from the lockfile which features of `package` are on. Returns them, and `walk` extended by them.

    `walk` holds the packages and edges reached so far. A feature is chosen if it is `default` or accounts for more of
    the lockfile's edges, provided that it turns on no dependency that the lockfile lacks.
    """
    chosen = set()
    for feature in sorted(graph.manifest(package).features, key=lambda name: (name != "default", name)):
        wider = graph.walk([(package, frozenset([feature]))], so_far=walk)
        if wider.misses == walk.misses and (feature == "default" or _edge_count(wider) > _edge_count(walk)):
            chosen.add(feature)
            walk = wider
    return frozenset(chosen), walk


def _edge_count(walk: Walk) -> int:
    return sum(map(len, walk.edges.values()))
