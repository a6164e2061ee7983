"""The queue of dependencies to satisfy: fewest candidates first, then earliest queued, then in declared order.

There is a linked list, a *lane*, for each number of candidates. A need that is known to fail, and is followed only to
find the cause, is *doomed*. Doomed needs have lanes of their own, which go first. The search for a fix has no doomed
needs, and has a set of lanes for each `list_turn`.
"""

from cratehouse.resolution.kernel.context import Context, next_stacked
from cratehouse.resolution.kernel.memory import PerDependency, PerText, SearchFull, Stack


class Queue(Context):
    # More than any crate has releases.
    doomed_lanes: int
    lane_first: Stack
    lane_last: Stack
    # No lane below this holds a need.
    lowest_lane: int

    entry_count: int
    entry_need: Stack
    entry_lane: Stack
    # The age of the activation that queued it.
    entry_age: Stack
    entry_next: Stack
    entry_previous: Stack
    # The first of the entries that were queued together with it.
    entry_first_sibling: Stack
    entry_is_waiting: Stack
    # A linked list of each dependency's entries.
    dependency_last_entry: PerDependency
    entry_previous_alike: Stack

    taken_count: int
    taken: Stack

    # The crates whose candidates were counted for this root, on any branch. A change to another cannot matter to it.
    is_consulted: PerText
    consulted_count: int
    consulted: Stack


def enqueue(s: Queue, expansion: int, doomed: bool) -> None:
    """Queues the dependencies that a release has with certain features on. `expansion` numbers their cached list.

    `doomed` says that the release is known to lead to a failure. Its dependencies then go to the front of the queue.
    """
    if 3 * s.doomed_lanes >= s.search_room:
        raise SearchFull
    first_sibling = s.entry_count + 1
    for need in range(s.expansion_last_need[expansion - 1] + 1, s.expansion_last_need[expansion] + 1):
        candidates = s.need_candidates[need]
        lane = s.list_size[candidates] + s.doomed_lanes * (s.list_turn[candidates] if s.is_fix else 0 if doomed else 1)
        s.entry_count = entry = next_stacked(s, s.entry_count)
        s.entry_need[entry] = need
        s.entry_lane[entry] = lane
        s.entry_age[entry] = s.age
        s.entry_first_sibling[entry] = first_sibling
        s.entry_is_waiting[entry] = 1
        s.entry_previous_alike[entry] = s.dependency_last_entry[s.need_dependency[need]]
        s.dependency_last_entry[s.need_dependency[need]] = entry
        s.entry_next[entry] = 0
        s.entry_previous[entry] = s.lane_last[lane]
        s.entry_next[s.lane_last[lane]] = entry
        s.lane_last[lane] = entry
        if not s.lane_first[lane]:
            s.lane_first[lane] = entry
        s.lowest_lane = min(s.lowest_lane, lane)


def consult(s: Queue, expansion: int) -> None:
    """Records that the search has looked at the crates of some dependencies, whose cached list `expansion` numbers.

    A later change to one of those crates may change the lockfile that is being resolved.
    """
    for need in range(s.expansion_last_need[expansion - 1] + 1, s.expansion_last_need[expansion] + 1):
        crate = s.need_crate[need]
        if not s.is_consulted[crate]:
            s.consulted_count = next_stacked(s, s.consulted_count)
            s.consulted[s.consulted_count] = crate
            s.is_consulted[crate] = 1


def take(s: Queue) -> int:
    """Takes the next dependency to satisfy from the queue, and returns its entry, or 0 if the queue is empty."""
    if s.taken_count == s.entry_count:
        return 0
    lane = s.lowest_lane
    while not s.lane_first[lane]:
        lane += 1
    s.lowest_lane = lane
    entry = s.lane_first[lane]
    s.lane_first[lane] = s.entry_next[entry]
    s.entry_is_waiting[entry] = 0
    s.taken_count += 1
    s.taken[s.taken_count] = entry
    return entry


def rewind_queue(s: Queue, entry_count: int, taken_count: int) -> None:
    for at in range(s.taken_count, taken_count, -1):
        entry = s.taken[at]
        s.lane_first[s.entry_lane[entry]] = entry
        s.entry_is_waiting[entry] = 1
        s.lowest_lane = min(s.lowest_lane, s.entry_lane[entry])
    for entry in range(s.entry_count, entry_count, -1):
        lane = s.entry_lane[entry]
        s.lane_last[lane] = s.entry_previous[entry]
        s.entry_next[s.entry_previous[entry]] = 0
        if s.lane_first[lane] == entry:
            s.lane_first[lane] = 0
        s.dependency_last_entry[s.need_dependency[s.entry_need[entry]]] = s.entry_previous_alike[entry]
    s.entry_count, s.taken_count = entry_count, taken_count


def is_listed_before(s: Queue, one: int, other: int) -> bool:
    """Whether Cargo meets the queue's entry `one` before `other` when it looks through the waiting dependencies.

    Cargo keeps the dependencies of one release together as a group. It orders the groups by the member of each that
    will be taken from the queue first.
    """
    if s.entry_first_sibling[one] == s.entry_first_sibling[other]:
        lane, other_lane = s.entry_lane[one], s.entry_lane[other]
    else:
        lane, other_lane = _lowest_sibling_lane(s, one), _lowest_sibling_lane(s, other)
    return lane < other_lane or (lane == other_lane and one < other)


def _lowest_sibling_lane(s: Queue, entry: int) -> int:
    lowest = s.entry_lane[entry]
    first = sibling = s.entry_first_sibling[entry]
    while sibling <= s.entry_count and s.entry_first_sibling[sibling] == first:
        if s.entry_is_waiting[sibling]:
            lowest = min(lowest, s.entry_lane[sibling])
        sibling += 1
    return lowest
