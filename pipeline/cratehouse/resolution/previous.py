"""Works out what an existing lockfile holds in place, as `cargo update` does."""

from collections.abc import Collection

from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.kernel.index import FORBIDDEN, LOCKED, PREFERRED, YANKED
from cratehouse.resolution.requests import PackageId, Previous, Project
from cratehouse.resolution.session import Session
from cratehouse.resolution.solver import Locks


def locks_of(
    session: Session,
    previous: Previous | None,
    forbidden: Collection[PackageId],
    project: Project | None,
    own: dict[str, int],
) -> Locks | None:
    """What `cargo update` keeps: all but the updated packages are preferred, and those not below one are locked."""
    if not previous and not forbidden:
        return None
    graph, updates = (previous.packages, previous.updates) if previous else ({}, ())
    named = [*graph, *forbidden, *(update.package for update in updates)]
    session.load([package.crate for package in named if not package.own])

    def release(package: PackageId) -> int:
        return own.get(package.crate, 0) if package.own else session.loader.find_release(package.crate, package.version)

    dropped = {update.package for update in updates} | set(forbidden)
    unlocked = _with_descendants(dropped, previous) if previous else set()
    if previous and project and _has_new_requirement(session, project, previous):
        unlocked |= set(graph)
    kept = {package: number for package in graph if package not in dropped and (number := release(package))}
    flags = {number: PREFERRED if package in unlocked else PREFERRED | LOCKED for package, number in kept.items()}
    locked = {package: number for package, number in kept.items() if package not in unlocked}
    edges = [(locked[parent], locked[child]) for parent in locked for child in graph[parent] if child in locked]
    precise = []
    for update in updates:
        if update.precise:
            new = release(PackageId(update.package.crate, update.precise))
            if not new:
                raise CratehouseError(f"`{update.package.crate}` has no version `{update.precise}`.")
            precise.append((release(update.package), new))
            # Cargo takes a yanked release if `--precise` names it.
            if session.registry["release_flags"][new] & YANKED:
                flags.setdefault(new, PREFERRED)
    flags |= {number: FORBIDDEN for package in forbidden if (number := release(package))}
    return Locks(flags, edges, precise, has_lockfile=bool(previous))


def _with_descendants(packages: set[PackageId], previous: Previous) -> set[PackageId]:
    found, level = set(packages), packages
    while level:
        level = {child for parent in level for child in previous.packages.get(parent, ())} - found
        found |= level
    return found


def _has_new_requirement(session: Session, project: Project, previous: Previous) -> bool:
    """Cargo takes a requirement that nothing in the lockfile meets for an edit, and then holds no release in place."""
    wanted = {
        (each.crate, each.req)
        for package in project.packages
        for each in package.dependencies
        if not each.own and not each.elsewhere and (package.member or not (each.optional or each.kind == "dev"))
    }
    locked: dict[str, list[int]] = {}
    for package in previous.packages:
        locked.setdefault(package.crate, []).append(session.loader.find_release(package.crate, package.version))

    def matches(req: str, release: int) -> bool:
        bounds = session.loader.bounds_of(session.db, req)
        return bool(bounds and bounds.hold(session.loader.texts[session.registry["release_key"][release]]))

    # A package that the warehouse lacks has the number 0, and is taken to match.
    return not all(
        any(not release or matches(req, release) for release in locked.get(crate, ())) for crate, req in wanted
    )
