"""Works out what an existing lockfile holds in place, as `cargo update` does."""

from collections import defaultdict

from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.kernel.index import LOCKED, PREFERRED, YANKED
from cratehouse.resolution.requests import PackageId, Previous, Project
from cratehouse.resolution.session import Session
from cratehouse.resolution.solver import Locks


def locks_of(session: Session, previous: Previous, project: Project, own: dict[str, int]) -> Locks:
    """What `cargo update` keeps: all but the updated packages are preferred, and those not below one are locked."""
    graph, find_release = previous.packages, session.loader.find_release
    session.load([package.crate for package in graph if not package.own])
    # A package that the warehouse lacks has the number 0.
    releases = {each: own.get(each.crate, 0) if each.own else find_release(each.crate, each.version) for each in graph}
    namesakes = defaultdict(list)
    for package, release in releases.items():
        if not package.own:
            namesakes[package.crate].append(release)

    updated = {update.package for update in previous.updates}
    is_edited = _has_new_requirement(session, project, namesakes)
    unlocked = graph.keys() if is_edited else _with_descendants(updated, previous)
    locked = {package: release for package, release in releases.items() if release and package not in unlocked}
    flags = {release: PREFERRED for package in unlocked - updated if (release := releases[package])}
    flags |= dict.fromkeys(locked.values(), PREFERRED | LOCKED)
    # An edge matters only where it tells which of a crate's locked releases the parent has.
    rivals = {package for package in locked if len(namesakes[package.crate]) > 1}
    edges = [(locked[parent], locked[child]) for parent in locked for child in rivals.intersection(graph[parent])]

    precise = []
    for update in (each for each in previous.updates if each.precise):
        if not (new := find_release(update.package.crate, update.precise or "")):
            raise CratehouseError(f"`{update.package.crate}` has no version `{update.precise}`.")
        precise.append((releases[update.package], new))
        # Cargo takes a yanked release if `--precise` names it.
        if session.registry["release_flags"][new] & YANKED:
            flags.setdefault(new, PREFERRED)
    return Locks(flags, edges, precise, has_lockfile=True)


def _with_descendants(packages: set[PackageId], previous: Previous) -> set[PackageId]:
    found, level = set(packages), packages
    while level:
        level = {child for parent in level for child in previous.packages[parent]} - found
        found |= level
    return found


def _has_new_requirement(session: Session, project: Project, locked: dict[str, list[int]]) -> bool:
    """Cargo takes a requirement that nothing in the lockfile meets for an edit, and then holds no release in place."""
    wanted = {
        (each.crate, each.req)
        for package in project.packages
        for each in package.dependencies
        if not each.own and not each.elsewhere and (package.member or not (each.optional or each.kind == "dev"))
    }

    def matches(req: str, release: int) -> bool:
        bounds = session.loader.bounds_of(session.db, req)
        return bool(bounds and bounds.hold(session.loader.texts[session.registry["release_key"][release]]))

    # A package that the warehouse lacks is taken to match.
    return not all(
        any(not release or matches(req, release) for release in locked.get(crate, ())) for crate, req in wanted
    )
