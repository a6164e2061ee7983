"""The releases that Cargo may choose for a requirement, in the order in which it tries them."""

from cratehouse.resolution.kernel.cache import PINNED_RELEASE, PINNED_REQUIREMENT, REQUIREMENT, Cache, next_cached, pair
from cratehouse.resolution.kernel.index import (
    FORBIDDEN,
    INVALID,
    LOCKED,
    NEAREST_FIRST,
    PATCH,
    PREFERRED,
    SHUNNED,
    TOO_YOUNG,
    URGENT,
    YANKED,
    precedes,
)
from cratehouse.resolution.kernel.memory import Cached, Given, GivenLongs, PerDependency

# For `as_of` and `rust_version`.
UNLIMITED = 2**63 - 1
# Why a requirement has no candidate. The highest that applies to a release of the crate is reported.
ABSENT, NO_MATCH, ONLY_INVALID, ONLY_YANKED, TOO_LATE, ONLY_YOUNG = 1, 2, 3, 4, 5, 6
_LOCKED_RANK = -2
# The search for a fix takes the needs in this order. A locked release is then chosen only once it is known what the new
# releases require of its crate, and seldom has to be undone.
MUST_MOVE, MAY_MOVE, STAYS = 0, 1, 2


class Candidates(Cache):
    as_of: int
    # The oldest Rust version of a workspace's members, and the other ones.
    rust_version: int
    newer_rust_count: int
    newer_rusts: GivenLongs

    # An existing lockfile: its edges, and each release that `--precise` replaces with another. An edge is one integer,
    # with the parent above the child's 32 bits. They are sorted, and begin with an edge from 0 to each of its releases.
    has_lockfile: int
    locked_edge_count: int
    locked_edges: GivenLongs
    precise_count: int
    precise_old: Given
    precise_new: Given

    # In the search for a fix, a locked release is tried first, and the higher ones are candidates too. That search can
    # also rule out the releases that are not locked and need a newer Rust than `rust_version`.
    is_fix: int
    requires_rust: int

    # Packages that are candidates beside a crate's releases, from the lowest version up.
    patch_count: int
    patch_release: Given
    patch_crate: Given
    patch_key: Given
    patch_prerelease: Given

    # The releases within a dependency's bounds: the first, and the one after the last. No date or lockfile moves them.
    dependency_low: PerDependency
    dependency_high: PerDependency

    # One list of candidates for each distinct requirement.
    list_count: int
    list_first: Cached
    list_size: Cached
    list_shortage: Cached
    # For the search for a fix: how soon a need with these candidates is taken, and whether any of them is URGENT.
    list_turn: Cached
    list_is_urgent: Cached

    candidate_count: int
    candidate_release: Cached
    # Where a run of descending versions ends that share a compatible range and `links`. They conflict alike.
    candidate_run_end: Cached


def candidates_of(s: Candidates, parent: int, dependency: int) -> int:
    """Returns the number of the list of releases that may satisfy a dependency of `parent`. Lists are cached."""
    crate, req = s.dependency_crate[dependency], s.dependency_req[dependency]
    if not s.dependency_high[dependency]:
        s.dependency_low[dependency] = _lowest_from(s, crate, s.req_low[req])
        s.dependency_high[dependency] = _lowest_from(s, crate, s.req_high[req])
    key = pair(s, REQUIREMENT, crate, req)
    if s.pair_result[key]:
        return s.pair_result[key]
    low, high = s.dependency_low[dependency], s.dependency_high[dependency]
    at = _first_edge_from(s, low)
    # The parent matters only if the lockfile offers a choice.
    has_choice = s.patch_count > 0 or (at + 1 < s.locked_edge_count and s.locked_edges[at + 1] < high)
    pinned = _pinned_release(s, parent, dependency, at)
    if pinned and not s.patch_count and not s.req_prerelease_count[req] and low <= pinned < high:
        # Many requirements are met by one locked release, and so have the same candidates.
        alike = pair(s, PINNED_RELEASE, pinned, high)
    else:
        alike = pair(s, PINNED_REQUIREMENT, key, pinned) if pinned or has_choice else key
    if not s.pair_result[alike]:
        s.pair_result[alike] = _list_candidates(s, dependency, pinned)
    if not has_choice:
        s.pair_result[key] = s.pair_result[alike]
    return s.pair_result[alike]


def _list_candidates(s: Candidates, dependency: int, pinned: int) -> int:
    """Writes the list of a dependency's candidates in Cargo's order, and returns its number."""
    crate, req = s.dependency_crate[dependency], s.dependency_req[dependency]
    low, high = s.dependency_low[dependency], s.dependency_high[dependency]
    lowest = pinned if s.is_fix and low <= pinned < high else 0
    if lowest:
        low, pinned = lowest, 0
    elif pinned:
        low, high = max(low, pinned), min(high, pinned + 1)
    first, flags = s.candidate_count + 1, 0
    shortage = NO_MATCH if s.crate_release_count[crate] else ABSENT
    rank = _LOCKED_RANK if lowest else 0
    while rank != UNLIMITED:
        start, next_rank = s.candidate_count + 1, UNLIMITED
        release, patch = high - 1, _matching_patch(s, dependency, pinned, s.patch_count)
        while release >= low or patch >= 0:
            if patch >= 0 and (release < low or not precedes(s, s.patch_key[patch], s.release_key[release])):
                # A patch hides the release that has its version.
                release -= release >= low and s.patch_key[patch] == s.release_key[release]
                candidate, patch = s.patch_release[patch], _matching_patch(s, dependency, pinned, patch)
            else:
                candidate = release if _accepts_prerelease(s, req, s.release_prerelease[release]) else 0
                release -= 1
            if not candidate:
                continue
            own_rank = _LOCKED_RANK if candidate == lowest else _rank(s, candidate)
            if own_rank > rank:
                next_rank = min(next_rank, own_rank)
            elif own_rank == rank:
                obstacle = _obstacle(s, candidate)
                shortage, flags = max(shortage, obstacle), flags | s.release_flags[candidate]
                if not obstacle:
                    s.candidate_count = next_cached(s, s.candidate_count)
                    s.candidate_release[s.candidate_count] = candidate
        if rank % 2:
            _reverse(s, start, s.candidate_count)
        rank = next_rank
    if not s.is_fix:
        _mark_runs(s, first, s.candidate_count + 1)
    s.list_count = new = next_cached(s, s.list_count)
    s.list_first[new] = first
    s.list_size[new] = s.candidate_count + 1 - first
    s.list_shortage[new] = shortage
    s.list_is_urgent[new] = flags & URGENT != 0
    is_settled = s.list_size[new] > 1 and s.release_flags[s.candidate_release[first]] & PREFERRED != 0
    s.list_turn[new] = MUST_MOVE if not is_settled else MAY_MOVE if flags & URGENT else STAYS
    return new


def _rank(s: Candidates, release: int) -> int:
    """Returns a candidate's rank, of which the lowest is tried first. Within an odd rank, the versions ascend.

    A patch or a release from the existing lockfile ranks first, and then a release that more Rust versions can build.
    """
    flags = s.release_flags[release]
    rank = 2 + s.newer_rust_count if s.has_lockfile and flags & (PREFERRED | NEAREST_FIRST) != PREFERRED else 0
    for at in range(s.newer_rust_count):
        rank += s.release_rust_version[release] > s.newer_rusts[at]
    rank += s.release_rust_version[release] > s.rust_version
    return 4 * rank + 2 * (flags & SHUNNED != 0) + (flags & NEAREST_FIRST != 0)


def _reverse(s: Candidates, low: int, high: int) -> None:
    while low < high:
        s.candidate_release[low], s.candidate_release[high] = s.candidate_release[high], s.candidate_release[low]
        low, high = low + 1, high - 1


def _matching_patch(s: Candidates, dependency: int, pinned: int, end: int) -> int:
    """Returns the index of the last patch before `end` that the dependency's requirement allows, or -1."""
    req = s.dependency_req[dependency]
    # `--precise` narrows what the registry offers, and leaves the patches.
    locked = pinned if pinned and s.release_flags[pinned] & LOCKED else 0
    for patch in range(end - 1, -1, -1):
        key = s.patch_key[patch]
        if s.patch_crate[patch] != s.dependency_crate[dependency]:
            continue
        if locked and locked != s.patch_release[patch] and key != s.release_key[locked]:
            continue
        is_within = not precedes(s, key, s.req_low[req]) and precedes(s, key, s.req_high[req])
        if is_within and _accepts_prerelease(s, req, s.patch_prerelease[patch]):
            return patch
    return -1


def _obstacle(s: Candidates, release: int) -> int:
    """Returns why Cargo may not pick this release, such as ONLY_YANKED, or 0 if it may."""
    flags = s.release_flags[release]
    is_too_new = s.requires_rust and s.release_rust_version[release] > s.rust_version
    is_yanked = flags & FORBIDDEN or ((flags & YANKED or is_too_new) and not flags & PREFERRED)
    obstacle = ONLY_INVALID if flags & INVALID else ONLY_YANKED if is_yanked else 0
    if s.release_published[release] > s.as_of:
        return NO_MATCH if obstacle else TOO_LATE
    if flags & TOO_YOUNG and not flags & PREFERRED and not obstacle:
        return ONLY_YOUNG
    return obstacle


def _lowest_from(s: Candidates, crate: int, bound: int) -> int:
    """Returns the crate's first release whose version key is not below `bound`, or the number after its last."""
    low = s.crate_first_release[crate]
    high = low + s.crate_release_count[crate]
    while low < high:
        middle = (low + high) // 2
        if precedes(s, s.release_key[middle], bound):
            low = middle + 1
        else:
            high = middle
    return low


def _accepts_prerelease(s: Candidates, req: int, numbers: int) -> bool:
    if not numbers:
        return True
    first = s.req_first_prerelease[req]
    accepted = False
    for at in range(first, first + s.req_prerelease_count[req]):
        accepted |= s.prereleases[at] == numbers
    return accepted


def _mark_runs(s: Candidates, first: int, end: int) -> None:
    for at in range(end - 1, first - 1, -1):
        s.candidate_run_end[at] = at + 1
        if at + 1 < end:
            this, following = s.candidate_release[at], s.candidate_release[at + 1]
            same_range = s.release_range[this] == s.release_range[following]
            if same_range and this > following and s.release_links[this] == s.release_links[following]:
                s.candidate_run_end[at] = s.candidate_run_end[at + 1]


def _pinned_release(s: Candidates, parent: int, dependency: int, at: int) -> int:
    """Returns the only release that an existing lockfile allows for a dependency of `parent`, or 0 for any.

    That is the matching release that the parent was locked to, or else the lowest matching one that is locked and is
    not from `[patch]`. With `cargo update --precise`, a requirement that the old version satisfied gets the new
    version. `at` is the index in `locked_edges` of the first release that is not too low.
    """
    req, high = s.dependency_req[dependency], s.dependency_high[dependency]
    patch = s.patch_count
    is_alone = not patch and (at + 1 >= s.locked_edge_count or s.locked_edges[at + 1] >= high)
    lowest_locked = precise = 0
    while True:
        if at < s.locked_edge_count and s.locked_edges[at] < high:
            release = s.locked_edges[at]
            at += 1
            if not _accepts_prerelease(s, req, s.release_prerelease[release]):
                continue
        else:
            patch = _matching_patch(s, dependency, 0, patch)
            if patch < 0:
                break
            release = s.patch_release[patch]
        if s.release_flags[release] & LOCKED:
            edge = parent << 32 | release
            if is_alone or (
                s.release_flags[parent] & LOCKED and _first_edge_from(s, edge) < _first_edge_from(s, edge + 1)
            ):
                return release
            if not (lowest_locked or s.release_flags[release] & PATCH):
                lowest_locked = release
        for update in range(s.precise_count):
            if s.precise_old[update] == release:
                precise = s.precise_new[update]
    return lowest_locked or precise


def _first_edge_from(s: Candidates, edge: int) -> int:
    """Returns the index of the lockfile's first edge that is not below this one, or the number of edges."""
    low, high = 0, s.locked_edge_count
    while low < high:
        middle = (low + high) // 2
        if s.locked_edges[middle] < edge:
            low = middle + 1
        else:
            high = middle
    return low
