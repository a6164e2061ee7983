"""Turns a project and its lockfile into the solver's input: the members to start from, and the versions to keep."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from cratehouse.common.errors import CratehouseError
from cratehouse.common.graphs import distances
from cratehouse.common.locations import OFFICIAL
from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.parsing.manifest import Workspace
from cratehouse.parsing.rust_version import parse_rust_version
from cratehouse.resolution.builds.graph import Graph
from cratehouse.resolution.builds.patches import StandIns
from cratehouse.resolution.engine.locks import Locks
from cratehouse.resolution.engine.solver import Member, Root
from cratehouse.resolution.kernel.candidates import UNLIMITED
from cratehouse.resolution.kernel.features import EVERYTHING
from cratehouse.resolution.kernel.index import FORBIDDEN, LOCKED, PATCH, PREFERRED, YANKED
from cratehouse.resolution.model import Update
from cratehouse.resolution.store.arrays import rust_number


def question_about(
    graph: Graph, stand_ins: StandIns, updates: Sequence[Update] | None, exclusive: Collection[Package]
) -> tuple[Root, Locks]:
    """Returns the solver's input for `cargo update` in this project: the members to start from, and the `Locks`.

    The `Locks` say which versions to keep, prefer or avoid, and which patches and Rust versions apply.

    `updates` names the packages to update, and None means all. A `[patch]` package in `exclusive` may not share the
    lockfile with a semver-compatible release of its crate from the registry.
    """
    loader, workspace = graph.manifests.loader, graph.workspace
    for manifest in graph.own.values():
        for declaration in manifest.declarations:
            if not loader.bounds(declaration.req):
                raise CratehouseError(f"The requirement `{declaration.req}` on `{declaration.alias}` is not valid.")
    locks = Locks({}) if updates is None else _kept(graph, updates, stand_ins)
    flags = dict(locks.flags) | _not_vendored(graph)
    for package in stand_ins.patches:
        release = graph.manifest(package).release
        flags[release] = flags.get(release, 0) | PATCH | PREFERRED
    # A release that the warehouse lacks has only a guessed manifest, so an update must not pick it again.
    for package in stand_ins.lacking if updates is None else (update.package for update in updates):
        if package in stand_ins.lacking:
            flags[graph.manifest(package).release] = FORBIDDEN

    declared = {
        rust_number(parse_rust_version(member.rust_version)) for member in workspace.members if member.rust_version
    }
    declared = declared or ({rust_number(workspace.oldest_rust)} if workspace.toolchain else set())
    oldest, *newer = sorted(declared) if declared and workspace.prefers_compatible_rust else [UNLIMITED]
    # Where the members are not all known, a package that nothing depends on must be one.
    members = (
        graph.members
        if workspace.is_whole
        else [package for package in graph.roots if package not in graph.lockfile.crates]
    )
    root = Root([Member(graph.manifest(member).release, EVERYTHING) for member in members], rust_version=oldest)
    patches = stand_ins.for_solver(graph, exclusive)
    return root, replace(
        locks, flags=flags, patches=patches, newer_rusts=newer, has_lockfile=bool(flags or locks.has_lockfile)
    )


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


def _kept(graph: Graph, updates: Sequence[Update], stand_ins: StandIns) -> Locks:
    """Returns the `Locks` that make the solver keep a lockfile's versions, except for the packages in `updates`.

    What those packages depend on, directly or not, may change, but its locked version is tried first. All other
    packages are fixed. If a manifest has a requirement that the lockfile does not meet, none is fixed, as in Cargo.
    """
    lockfile, loader = graph.lockfile, graph.manifests.loader
    releases = {
        package: graph.releases.get(package) or graph.manifest(package).release for package in lockfile.dependencies
    }
    updated = [update.package for update in updates]
    free = lockfile.dependencies if _has_new_requirement(graph) else lockfile.below(updated)
    unlocked = {0, *(releases[package] for package in free)}
    flags = dict.fromkeys(releases.values(), PREFERRED | LOCKED) | dict.fromkeys(unlocked, PREFERRED)
    for release in (0, *(releases[package] for package in updated)):
        flags.pop(release, None)
    # An edge matters only if it leads to a patch, or to a crate of which the lockfile has several releases.
    counts = Counter(package.crate for package in releases)
    namesakes = {
        *stand_ins.patches,
        *stand_ins.replacements,
        *(package for package in releases if counts[package.crate] > 1),
    }
    edges = [
        (releases[parent], releases[child])
        for parent, children in lockfile.dependencies.items()
        for child in children
        if child in namesakes and releases[parent] not in unlocked and releases[child] not in unlocked
    ]
    precise = []
    for package, version in (update for update in updates if update.precise):
        if not (new := loader.release(lockfile.crates[package], version or "")):
            raise CratehouseError(f"`{package.crate}` has no version `{version}`.")
        precise.append((releases[package], new))
        # Cargo takes a yanked release if `--precise` names it.
        if loader.arrays.of_releases("flags", [new])[0] & YANKED:
            flags.setdefault(new, PREFERRED)
    return Locks(flags, edges, precise, has_lockfile=True)


def _not_vendored(graph: Graph) -> dict[int, int]:
    """Returns flags that forbid each release of a vendored crate, unless it is in the vendor folder.

    Cargo takes a vendored release even if it was yanked, so those are marked as preferred.
    """
    loader, flags = graph.manifests.loader, dict[int, int]()
    vendored = [
        (loader.registries.crate_in(OFFICIAL, name), version) for name, version in graph.workspace.vendored_releases
    ]
    loader.load(crate for crate, _ in vendored)
    for crate, _ in vendored:
        flags |= dict.fromkeys(loader.arrays.releases_of(crate), FORBIDDEN)
    return flags | {
        release: PREFERRED for crate_and_version in vendored if (release := loader.release(*crate_and_version))
    }


def _has_new_requirement(graph: Graph) -> bool:
    """Whether a manifest has a requirement that no locked package meets.

    Cargo takes that for an edit of the manifest, and then holds no release in place.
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
    matches, locked = graph.manifests.loader.matches, graph.lockfile.dependencies
    return not all(
        graph.links(package).get(declaration)
        or any(
            other_package.crate == declaration.crate and matches(declaration.req, other_package.version)
            for other_package in locked
        )
        for package in distances(
            [*graph.members, *(package for package, own in graph.own.items() if own.is_guessed)], by_path
        )
        for declaration in counted.get(package, ())
        if not (declaration.path or (declaration.source or "").startswith("git+"))
    )
