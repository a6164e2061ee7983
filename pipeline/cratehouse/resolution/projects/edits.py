"""What Cargo makes of manifests that were edited after the lockfile was written."""

from collections.abc import Iterator
from dataclasses import replace

from cratehouse.common.graphs import distances
from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.parsing.manifest import Declaration, Workspace
from cratehouse.resolution.builds.graph import Graph


def with_todays_versions(lockfile: Lockfile, workspace: Workspace) -> Lockfile:
    """Returns the lockfile with each path package at the version that its manifest gives now.

    As in Cargo, a package whose version has changed loses its locked dependencies on registries.
    """
    manifests = [*workspace.members, *workspace.others]
    current = {Package(manifest.name, manifest.version, None) for manifest in manifests}
    by_name = {package.crate: package for package in current - lockfile.dependencies.keys()}
    renamed = {
        package: by_name.pop(package.crate)
        for package in lockfile.dependencies
        if not package.source and package not in current and package.crate in by_name
    }
    edges = {
        renamed.get(parent, parent): [
            renamed.get(child, child) for child in children if not (parent in renamed and child.is_published)
        ]
        for parent, children in lockfile.dependencies.items()
    }
    return replace(lockfile, dependencies=edges)


def watched_requirements(graph: Graph) -> Iterator[tuple[Package, Declaration]]:
    """Yields the requirements that Cargo compares with the lockfile.

    If no locked package meets one of them, Cargo takes that for an edit of a manifest, and holds no release in place.
    """
    counted = {
        package: [
            declaration for declaration in manifest.declarations if package in graph.members or not declaration.optional
        ]
        for package, manifest in graph.own.items()
    }
    by_path = {
        package: filter(None, (graph.outside_package(declaration) for declaration in declarations if declaration.path))
        for package, declarations in counted.items()
    }
    starts = [*graph.members, *(package for package, own in graph.own.items() if own.is_guessed)]
    for package in distances(starts, by_path):
        for declaration in counted.get(package, ()):
            if not (declaration.path or (declaration.source or "").startswith("git+")):
                yield package, declaration
