"""Asks the solver what Cargo would lock for a project: from nothing, or from a lockfile and a `cargo update`."""

from collections.abc import Sequence
from typing import NamedTuple

from cratehouse.audit.graph import Graph, graph_of
from cratehouse.audit.published import Published
from cratehouse.audit.releases import Releases
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.projects.workspace import Workspace
from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution.requests import Dependency, Locked, OwnPackage, PackageId, Previous, Project, Update
from cratehouse.resolution.solving import as_locked, solve_project
from cratehouse.warehouse.registries import plain_name

# A package to update, and the version for `--precise`.
Unlock = tuple[Package, str | None]


class Unsolvable(CratehouseError):
    pass


class Solved(NamedTuple):
    graph: Graph
    locked: Locked
    is_exact: bool


def lock_workspace(releases: Releases, workspace: Workspace) -> Lockfile:
    """What `cargo generate-lockfile` would write, without the packages from git and from other registries."""
    manifests = {Package(each.name, each.version, None): each for each in workspace.members + workspace.others}
    by_folder = {manifest.folder: package for package, manifest in manifests.items()}
    patched = {patch.crate: patch.path for patch in workspace.patches}
    local, unlisted = {}, []
    for package, manifest in manifests.items():
        folders = [each.path or patched.get(each.crate) for each in manifest.declarations]
        local[package] = list(dict.fromkeys(by_folder[folder] for folder in folders if folder in by_folder))
        unlisted += [
            (package, each.crate)
            for each in manifest.declarations
            if each.elsewhere or (each.path and each.path not in by_folder)
        ]
    graph = graph_of(releases, local, {}, workspace)
    solved = solve_again(graph, locked_of(graph), workspace, None).graph
    records = {package: (crate, package.version) for package, crate in solved.crates.items()}
    releases.published.load_records(records.values())
    sums = {
        package: record.checksum
        for package, release in records.items()
        if (record := releases.published.record(*release)) and record.checksum
    }
    dependencies = {package: list(dict.fromkeys(children)) for package, children in solved.dependencies.items()}
    return Lockfile(dependencies, sums, unlisted=unlisted)


def locked_of(graph: Graph) -> Locked:
    """The graph as the solver takes it, with its packages in the same order."""
    ids = {package: _id(graph, package) for package in graph.dependencies}
    by_id = {ids[package]: [ids[child] for child in children] for package, children in graph.dependencies.items()}
    return as_locked(graph.releases.session, by_id)


def solve_again(graph: Graph, locked: Locked, workspace: Workspace, unlocks: Sequence[Unlock] | None) -> Solved:
    """Keeps what Cargo would keep, or nothing if `unlocks` is None. `locked` is `locked_of(graph)`."""
    updates = [Update(_id(graph, package), precise) for package, precise in unlocks or ()]
    previous = None if unlocks is None else Previous(locked, updates)
    project = Project([_own_package(graph, workspace, package) for package in graph.own if package not in graph.crates])
    verdict, solved = solve_project(graph.releases.session, project, previous, rust_version=workspace.rust_version)
    if verdict.status != "exact" and verdict.reason_code != "other_registry":
        raise Unsolvable(verdict.reason)

    known, published = dict(zip(locked.packages, graph.dependencies, strict=True)), graph.releases.published
    from_index = graph.releases.shared[Package]
    new = set(solved.packages).difference(known).difference(from_index)
    published.load_names(plain_name(id.crate) for id in new)
    from_index |= {id: _new_package(published, id) for id in new}
    packages = [known.get(id) or from_index[id] for id in solved.packages]

    def find_dependencies() -> dict[Package, list[Package]]:
        at = packages.__getitem__
        return {package: list(map(at, some)) for package, some in zip(packages, solved.children, strict=True)}

    crates = {package: id.crate for package, id in zip(packages, solved.packages, strict=True) if not id.own}
    own = {package: declared for package, declared in graph.own.items() if package in packages}
    return Solved(
        Graph(graph.releases, find_dependencies, crates, own, graph.members), solved, verdict.status == "exact"
    )


def _new_package(published: Published, id: PackageId) -> Package:
    registry, registries = published.registry_of(id.crate), published.registries
    has_address = registry == OFFICIAL or registries.urls[registry]
    source = registries.source_id(registry) if has_address else f"registry+{registry}"
    return Package(plain_name(id.crate), id.version, source)


def _id(graph: Graph, package: Package) -> PackageId:
    if package in graph.crates:
        return PackageId(graph.crates[package], package.version)
    # The solver wants distinct names, and a lockfile may hold namesakes from several paths and repositories.
    namesakes = [other for other in graph.own if other.crate == package.crate and other not in graph.crates]
    suffix = f" ({namesakes.index(package) + 1})" if len(namesakes) > 1 else ""
    return PackageId(package.crate + suffix, package.version, own=True)


def _own_package(graph: Graph, workspace: Workspace, package: Package) -> OwnPackage:
    def dependency(each: Declaration) -> Dependency:
        child = _id(graph, children[each]) if each in children else None
        return Dependency(
            child.crate if child else graph.releases.published.crate_in(OFFICIAL, each.crate),
            each.req,
            alias=each.alias,
            kind=each.kind,
            optional=each.optional,
            default_features=each.default_features,
            features=() if child and child.own and not graph.own[children[each]].features else each.features,
            target=each.target,
            own=bool(child and child.own),
            elsewhere=not child and (each.elsewhere or each.path is not None),
        )

    declared = graph.own[package]
    graph.releases.published.load_names(each.crate for each in declared.declarations)
    children = {each: found[0] for each, found in graph.edges(package).links.items() if found}
    manifests = workspace.members + workspace.others if package.source is None else []
    manifest = next((each for each in manifests if each.name == package.crate), None)
    # The solver would not find a package that only releases depend on, as they do on a patch.
    is_member = package in graph.members or all(parent in graph.crates for parent in graph.parents.get(package, ()))
    return OwnPackage(
        _id(graph, package).crate,
        package.version,
        [dependency(each) for each in declared.declarations],
        declared.features,
        links=manifest.links if manifest else None,
        member=is_member,
    )
