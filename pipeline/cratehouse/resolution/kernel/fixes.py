"""The search for a fix: a lockfile that does without some releases, and is as near to the existing one as can be.

It takes the same candidates and queue as Cargo's search, but backtracks differently, for two reasons. Cargo can jump
over a choice that would have helped, and a fix may be called impossible only if it is. Cargo also steps back into
choices that had no part in a failure, which would move packages for nothing.

So here each choice has a frame, whose number is its *age*, and a failure is blamed on ages: that of each conflicting
release, and that of the choice which queued the need. The search goes back to the latest of them, which inherits the
rest of the blame. A need that fails with nobody to blame fails everywhere, and is remembered as *hopeless*.
"""

from cratehouse.resolution.kernel.cache import HOPELESS, pair
from cratehouse.resolution.kernel.conflicts import blame
from cratehouse.resolution.kernel.context import add_edge, next_stacked, rewind_context, rival_of
from cratehouse.resolution.kernel.failures import NO_FIX, note
from cratehouse.resolution.kernel.features import expand_need
from cratehouse.resolution.kernel.memory import Stack
from cratehouse.resolution.kernel.queue import enqueue, rewind_queue, take
from cratehouse.resolution.kernel.search import Search, activate_with, is_at_limit, save_sizes

# The age of the members, which are no choice.
_MEMBERS = 1


class Fixes(Search):
    frame_entry: Stack
    # How many needs of the choices up to this one were left out, because their crates are not loaded.
    frame_left_out: Stack


def search_for_fix(s: Fixes, wanted_before: int) -> bool:
    """Chooses a release for every queued dependency, and returns whether that was possible.

    Leaving out a need makes a search easier, so a failure holds even if it met crates that are not loaded. Only those
    that the solution itself needs are added to `wanted_before`, the count of wanted crates before this root.
    """
    s.frame_left_out[_MEMBERS], s.frame_last_blamed[_MEMBERS] = s.wanted_count - wanted_before, 0
    while True:
        entry = take(s)
        if not entry:
            s.wanted_count = wanted_before + s.frame_left_out[s.age]
            return True
        s.age = next_stacked(s, s.age)
        s.frame_entry[s.age], s.frame_cursor[s.age] = entry, s.list_first[s.need_candidates[s.entry_need[entry]]]
        s.last_blamed = s.frame_last_blamed[s.age - 1]
        s.first_blamed = s.last_blamed + 1
        save_sizes(s, s.age)
        while not _choose(s):
            if is_at_limit(s) or not _go_back(s):
                s.wanted_count = wanted_before
                return False


def _choose(s: Fixes) -> bool:
    """Activates the next candidate of the newest frame's need that fits, and returns whether there was one."""
    need = s.entry_need[s.frame_entry[s.age]]
    end = s.list_first[s.need_candidates[need]] + s.list_size[s.need_candidates[need]]
    while s.frame_cursor[s.age] < end and not is_at_limit(s):
        candidate = s.candidate_release[s.frame_cursor[s.age]]
        s.frame_cursor[s.age] += 1
        rival, wanted = rival_of(s, candidate), s.wanted_count
        if rival and rival != candidate:
            blame(s, s.release_age[rival])
            continue
        expansion = expand_need(s, need, candidate)
        if _may_work(s, expansion):
            add_edge(s, need, candidate)
            if activate_with(s, candidate, expansion):
                enqueue(s, expansion, False)
            s.frame_last_blamed[s.age] = s.last_blamed
            s.frame_left_out[s.age] = s.frame_left_out[s.age - 1] + s.wanted_count - wanted
            return True
    return False


def _may_work(s: Fixes, expansion: int) -> bool:
    if s.expansion_missing[expansion] or s.expansion_circular[expansion]:
        return False
    for need in range(s.expansion_last_need[expansion - 1] + 1, s.expansion_last_need[expansion] + 1):
        if not s.list_size[s.need_candidates[need]] or s.pair_result[_hopeless(s, need)]:
            return False
    return True


def _go_back(s: Fixes) -> bool:
    """Undoes the choices back to the latest one that is to blame for the newest frame's failure, if there is any."""
    entry = s.frame_entry[s.age]
    if s.last_blamed < s.first_blamed:
        s.pair_result[_hopeless(s, s.entry_need[entry])] = 1
    blame(s, s.entry_age[entry])
    first, last, age = s.first_blamed, s.last_blamed, 0
    for at in range(first, last + 1):
        age = max(age, s.blamed[at])
    if age == _MEMBERS:
        note(s, NO_FIX, 0, 0, 0, 0)
        return False
    s.age, s.first_blamed, s.last_blamed = age, s.frame_last_blamed[age - 1] + 1, s.frame_last_blamed[age]
    for at in range(first, last + 1):
        if s.blamed[at] != age:
            blame(s, s.blamed[at])
    rewind_queue(s, s.frame_entry_count[age], s.frame_taken_count[age])
    rewind_context(s, s.frame_active_count[age], s.frame_enabled_count[age], s.frame_edge_count[age])
    return True


def _hopeless(s: Fixes, need: int) -> int:
    """Returns the pair whose result says whether these candidates are known to fail with these features."""
    return pair(s, HOPELESS, s.need_candidates[need], s.need_request[need])
