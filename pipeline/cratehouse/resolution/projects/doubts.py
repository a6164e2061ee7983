"""Tells where the warehouse or a project's files leave room for Cargo to write another lockfile than we do."""

from cratehouse.parsing.lockfile import Lockfile
from cratehouse.resolution.builds.graph import Graph
from cratehouse.resolution.projects.moves import moves_among
from cratehouse.resolution.projects.solution import Solution


def doubt_about(graph: Graph, before: Lockfile, solution: Solution) -> str | None:
    """Returns why Cargo, starting from `before`, may not arrive at `solution`, or None. `graph` has the manifests."""
    guessed = [package for package, manifest in graph.own.items() if manifest.is_guessed and package in solution]
    if package := next((package for package in guessed if package in graph.lockfile.crates), None):
        return f"The warehouse lacks {package}, so it is older than the lockfile."
    if guessed or before.unused_patches:
        after = solution.lockfile
        moves = moves_among(graph.manifests.loader.key, before.dependencies.keys(), after.dependencies.keys())
        for crate, _, _ in moves:
            if any(patch.crate == crate and patch.source for patch in after.unused_patches):
                return f"The patch of {crate} comes from git, and may come into use."
        above = before.above(old for _, old, _ in moves if old) | after.above(new for _, _, new in moves if new)
        if package := next((package for package in guessed if package in above), None):
            return f"The manifest of {package} cannot be read, so its requirements were guessed."
    return solution.doubt and f"The warehouse cannot tell all: {solution.doubt}."
