"""Works out what an existing lockfile holds in place, as `cargo update` does."""

from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.kernel.index import LOCKED, PREFERRED, YANKED
from cratehouse.resolution.requests import Locked, Previous, Project
from cratehouse.resolution.session import Session
from cratehouse.resolution.solver import Locks


def locks_of(session: Session, previous: Previous, project: Project, own: dict[str, int]) -> Locks:
    """What `cargo update` keeps: all but the updated packages are preferred, and those not below one are locked."""
    locked, find_release = previous.locked, session.loader.find_release
    releases = list(locked.releases)
    for place in locked.own_places:
        releases[place] = own.get(locked.packages[place].crate, 0)
    updated = {locked.packages.index(update.package) for update in previous.updates}
    if _has_new_requirement(session, project, locked, releases):
        flags, edges = dict.fromkeys(releases, PREFERRED), []
    else:
        unlocked = {releases[place] for place in _with_descendants(updated, locked)} | {0}
        flags = dict.fromkeys(releases, PREFERRED | LOCKED) | dict.fromkeys(unlocked, PREFERRED)
        pairs = ((releases[parent], releases[child]) for parent, child in locked.edges_to_namesakes)
        edges = [pair for pair in pairs if unlocked.isdisjoint(pair)]
    for release in (0, *(releases[place] for place in updated)):
        flags.pop(release, None)

    precise = []
    for update in previous.updates:
        if update.precise:
            if not (new := find_release(update.package.crate, update.precise)):
                raise CratehouseError(f"`{update.package.crate}` has no version `{update.precise}`.")
            precise.append((find_release(update.package.crate, update.package.version), new))
            # Cargo takes a yanked release if `--precise` names it.
            if session.registry["release_flags"][new] & YANKED:
                flags.setdefault(new, PREFERRED)
    return Locks(flags, edges, precise, has_lockfile=True)


def _with_descendants(places: set[int], locked: Locked) -> set[int]:
    found, level = set(places), places
    while level:
        level = {child for parent in level for child in locked.children[parent]} - found
        found |= level
    return found


def _has_new_requirement(session: Session, project: Project, locked: Locked, releases: list[int]) -> bool:
    """Cargo takes a requirement that nothing in the lockfile meets for an edit, and then holds no release in place."""
    wanted = {
        (each.crate, each.req)
        for package in project.packages
        for each in package.dependencies
        if not each.own and not each.elsewhere and (package.member or not (each.optional or each.kind == "dev"))
    }

    def matches(req: str, release: int) -> bool:
        bounds = session.loader.bounds_of(session.db, req)
        # A package that the warehouse lacks is taken to match.
        return not release or bool(bounds and bounds.hold(session.declarations.key(release)))

    return not all(
        any(matches(req, releases[place]) for place in locked.places.get(crate, ())) for crate, req in wanted
    )
