"""Tells whether Cargo would change a lockfile before it builds, as when `cargo build --locked` fails."""

from cratehouse.parsing.lockfile import Lockfile
from cratehouse.resolution.builds.graph import Graph
from cratehouse.resolution.projects.moves import moves_among


def staleness_of(before: Lockfile, graph: Graph, after: Lockfile) -> str | None:
    """Returns why Cargo would change the lockfile `before`, or None if it would not.

    `graph` has a manifest for each of its packages, if only a guessed one. `after` is the same project after
    `cargo update --workspace`.
    """
    # A guessed manifest may lack requirements, so a package below it that we would drop may well be needed.
    guessed = [package for package in after.dependencies if package in graph.own and graph.own[package].is_guessed]
    in_doubt = before.dependencies.keys() - graph.own.keys() if after.doubt else set()
    in_doubt |= before.below([*guessed, *in_doubt])

    reasons = [f"{member} needs {need.crate}, which it does not lock" for member, need in graph.unlocked_needs()]
    for _, old, new in moves_among(graph.manifests.loader.key, before.dependencies.keys(), after.dependencies.keys()):
        if new:
            reasons.append(f"{old} would become {new.version}" if old else f"{new} would be added")
        elif old not in in_doubt:
            reasons.append(f"{old} would be removed")
    if not reasons:
        for package in before.dependencies.keys() & after.dependencies.keys():
            had, has = set(before.dependencies[package]), set(after.dependencies[package])
            if not (has <= had if package in in_doubt else has == had):
                reasons.append(f"the dependencies of {package} have changed")
    locked_names = {
        package.crate for package in (*before.dependencies, *before.unused_patches) if not package.is_published
    }
    lacks_a_patch = any(
        patch.crate not in locked_names for patch in graph.workspace.patches if (patch.source or "").startswith("git+")
    )
    # Cargo reads past an unused patch at a path that the workspace no longer has.
    at_paths = {package.name for package in (*graph.workspace.members, *graph.workspace.others)}
    patched = [
        (
            {patch for patch in lockfile.unused_patches if patch.source or patch.crate in at_paths},
            set(lockfile.replacements),
        )
        for lockfile in (before, after)
    ]
    if not reasons and (lacks_a_patch or patched[0] != patched[1]):
        reasons.append("its patches have changed")
    if not reasons:
        return None
    more = f", and {len(reasons) - 1:,} more" if len(reasons) > 1 else ""
    return min(reasons, key=lambda reason: "does not lock" not in reason) + more
