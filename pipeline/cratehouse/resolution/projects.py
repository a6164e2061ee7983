"""Turns a project with its lockfile into what the solver takes."""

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
from cratehouse.resolution.engine.locks import Locks, locks_of
from cratehouse.resolution.engine.solver import Member, Root
from cratehouse.resolution.kernel.candidates import UNLIMITED
from cratehouse.resolution.kernel.features import EVERYTHING
from cratehouse.resolution.kernel.index import FORBIDDEN, PATCH, PREFERRED, YANKED
from cratehouse.resolution.model import Update
from cratehouse.resolution.store.arrays import rust_number


def question_about(
    graph: Graph, stand_ins: StandIns, updates: Sequence[Update] | None, exclusive: Collection[Package]
) -> tuple[Root, Locks]:
    """`updates` are as for `Resolver.update`, and `exclusive` as for `StandIns.for_solver`."""
    loader, workspace = graph.manifests.loader, graph.workspace
    for each in (each for manifest in graph.own.values() for each in manifest.declarations):
        if not loader.bounds(each.req):
            raise CratehouseError(f"The requirement `{each.req}` on `{each.alias}` is not valid.")
    locks = Locks({}) if updates is None else _kept(graph, updates, stand_ins)
    flags = dict(locks.flags) | _not_vendored(graph)
    for package in stand_ins.patches:
        release = graph.manifest(package).release
        flags[release] = flags.get(release, 0) | PATCH | PREFERRED
    # What we guessed of a release serves only while it stays locked.
    for package in stand_ins.lacking if updates is None else (each.package for each in updates):
        flags |= {graph.manifest(package).release: FORBIDDEN} if package in stand_ins.lacking else {}

    declared = {rust_number(parse_rust_version(each.rust_version)) for each in workspace.members if each.rust_version}
    declared = declared or ({rust_number(workspace.oldest_rust)} if workspace.toolchain else set())
    oldest, *newer = sorted(declared) if declared and workspace.prefers_compatible_rust else [UNLIMITED]
    # Where the members are not all known, a package that nothing depends on must be one.
    members = (
        graph.members if workspace.is_whole else [each for each in graph.roots if each not in graph.lockfile.crates]
    )
    root = Root([Member(graph.manifest(each).release, EVERYTHING) for each in members], rust_version=oldest)
    patches = stand_ins.for_solver(graph, exclusive)
    return root, replace(
        locks, flags=flags, patches=patches, newer_rusts=newer, has_lockfile=bool(flags or locks.has_lockfile)
    )


def with_todays_versions(lockfile: Lockfile, workspace: Workspace) -> Lockfile:
    """A package at a path has the version that its manifest gives now. With a new one it loses its locked releases."""
    manifests = [*workspace.members, *workspace.others]
    current = {Package(each.name, each.version, None) for each in manifests}
    by_name = {each.crate: each for each in current - lockfile.dependencies.keys()}
    renamed = {
        each: by_name.pop(each.crate)
        for each in lockfile.dependencies
        if not each.source and each not in current and each.crate in by_name
    }
    edges = {
        renamed.get(each, each): [
            renamed.get(child, child) for child in some if not (each in renamed and child.is_published)
        ]
        for each, some in lockfile.dependencies.items()
    }
    return replace(lockfile, dependencies=edges)


def _kept(graph: Graph, updates: Sequence[Update], stand_ins: StandIns) -> Locks:
    lockfile, loader = graph.lockfile, graph.manifests.loader
    releases = {each: graph.releases.get(each) or graph.manifest(each).release for each in lockfile.dependencies}
    others = [*stand_ins.patches, *stand_ins.replacements]
    flags, edges = locks_of(lockfile, releases, [each.package for each in updates], others, _has_new_requirement(graph))
    precise = []
    for package, version in (each for each in updates if each.precise):
        if not (new := loader.release(lockfile.crates[package], version or "")):
            raise CratehouseError(f"`{package.crate}` has no version `{version}`.")
        precise.append((releases[package], new))
        # Cargo takes a yanked release if `--precise` names it.
        if loader.arrays.of_releases("flags", [new])[0] & YANKED:
            flags.setdefault(new, PREFERRED)
    return Locks(flags, edges, precise, has_lockfile=True)


def _not_vendored(graph: Graph) -> dict[int, int]:
    """A folder of vendored crates offers only its own releases, and knows of no yank."""
    loader, flags = graph.manifests.loader, dict[int, int]()
    vendored = [(loader.crate_in(OFFICIAL, name), version) for name, version in graph.workspace.vendored_releases]
    loader.load(crate for crate, _ in vendored)
    for crate, _ in vendored:
        flags |= dict.fromkeys(loader.arrays.releases_of(crate), FORBIDDEN)
    return flags | {release: PREFERRED for each in vendored if (release := loader.release(*each))}


def _has_new_requirement(graph: Graph) -> bool:
    """Cargo takes a requirement that nothing in the lockfile meets for an edit, and then holds no release in place."""
    counted = {
        package: [each for each in manifest.declarations if package in graph.members or not each.optional]
        for package, manifest in graph.own.items()
    }
    by_path = {
        package: filter(None, (graph.outside_package(each) for each in some if each.path))
        for package, some in counted.items()
    }
    matches, locked = graph.manifests.loader.matches, graph.lockfile.dependencies
    return not all(
        graph.links(package).get(each)
        or any(other.crate == each.crate and matches(each.req, other.version) for other in locked)
        for package in distances(
            [*graph.members, *(each for each, own in graph.own.items() if own.is_guessed)], by_path
        )
        for each in counted.get(package, ())
        if not (each.path or (each.source or "").startswith("git+"))
    )
