"""The search for a fix: a lockfile that does without some releases, and is as near to the existing one as can be.

It takes the same candidates and queue as Cargo's search, but backtracks differently, for two reasons. Cargo can jump
over a choice that would have helped, and a fix may be called impossible only if it is. Cargo also steps back into
choices that had no part in a failure, which would move packages for nothing.

So here each choice has a frame, whose number is its age. A failure is blamed on *facts*: that a release is active, or
that a need is queued. The search goes back to the choice that made the latest of them true, which inherits the rest of
the blame. A need that has failed is not tried again while the same facts hold.
"""

from cratehouse.resolution.kernel.cache import FACTS, REFUTATIONS, pair
from cratehouse.resolution.kernel.conflicts import blame
from cratehouse.resolution.kernel.context import add_edge, next_stacked, rewind_context, rival_of
from cratehouse.resolution.kernel.failures import NO_FIX, note
from cratehouse.resolution.kernel.features import expand_need
from cratehouse.resolution.kernel.hopeless import Hopeless, is_hopeless, may_work, prospect
from cratehouse.resolution.kernel.memory import Cached, Stack
from cratehouse.resolution.kernel.queue import enqueue, rewind_queue, take
from cratehouse.resolution.kernel.search import activate_with, is_at_limit, save_sizes

# The age of the members, which are no choice.
_MEMBERS = 1
# Only so many of a need's latest failures are looked at. An older one seldom applies again.
_MOST_RECALLED = 64


class Fixes(Hopeless):
    frame_entry: Stack
    # How many needs of the choices up to this one were left out, because their crates are not loaded.
    frame_left_out: Stack
    # By a need's `prospect`: its oldest entry in the queue. It is not cleared, so the entry must be checked.
    first_entry: Cached


def search_for_fix(s: Fixes, wanted_before: int) -> bool:
    """Chooses a release for every queued dependency, and returns whether that was possible.

    Leaving out a need makes a search easier, so a failure holds even if it met crates that are not loaded. Only those
    that the solution itself needs are added to `wanted_before`, the count of wanted crates before this root.
    """
    s.frame_left_out[_MEMBERS], s.frame_last_blamed[_MEMBERS] = s.wanted_count - wanted_before, 0
    note(s, NO_FIX, 0, 0, 0, 0)
    is_found = _search(s)
    s.wanted_count = wanted_before + (s.frame_left_out[s.age] if is_found else 0)
    return is_found


def _search(s: Fixes) -> bool:
    _record_entries(s, 0)
    for entry in range(1, s.entry_count + 1):
        if is_hopeless(s, s.entry_need[entry]):
            return False
    while True:
        entry = take(s)
        if not entry:
            return True
        s.age = next_stacked(s, s.age)
        s.frame_entry[s.age], s.frame_cursor[s.age] = entry, s.list_first[s.need_candidates[s.entry_need[entry]]]
        s.last_blamed = s.frame_last_blamed[s.age - 1]
        s.first_blamed = s.last_blamed + 1
        save_sizes(s, s.age)
        if _is_refuted(s, s.entry_need[entry]) and not _go_back(s):
            return False
        while not _choose(s):
            _learn(s, s.entry_need[s.frame_entry[s.age]])
            if is_at_limit(s) or not _go_back(s):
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
            blame(s, 2 * rival)
            continue
        expansion = expand_need(s, need, candidate)
        s.frame_left_out[s.age] = s.frame_left_out[s.age - 1] + s.wanted_count - wanted
        if may_work(s, expansion) and not _has_refuted_need(s, expansion):
            add_edge(s, need, candidate)
            if activate_with(s, candidate, expansion):
                enqueue(s, expansion, False)
                _record_entries(s, s.frame_entry_count[s.age])
            s.frame_last_blamed[s.age] = s.last_blamed
            return True
    return False


def _go_back(s: Fixes) -> bool:
    """Undoes the choices back to the latest one that is to blame for the newest frame's failure, if there is any."""
    blame(s, 2 * prospect(s, s.entry_need[s.frame_entry[s.age]]) + 1)
    first, last, age = s.first_blamed, s.last_blamed, 0
    for at in range(first, last + 1):
        age = max(age, _age_of(s, s.blamed[at]))
    if age == _MEMBERS:
        return False
    s.age, s.first_blamed, s.last_blamed = age, s.frame_last_blamed[age - 1] + 1, s.frame_last_blamed[age]
    for at in range(first, last + 1):
        if _age_of(s, s.blamed[at]) != age:
            blame(s, s.blamed[at])
    rewind_queue(s, s.frame_entry_count[age], s.frame_taken_count[age])
    rewind_context(s, s.frame_active_count[age], s.frame_enabled_count[age], s.frame_edge_count[age])
    return True


def _age_of(s: Fixes, fact: int) -> int:
    """Returns the age of the choice that made a fact true, or 0 if it is not true.

    That a release is active is twice its number, and that a need is queued is twice its `prospect` plus one.
    """
    if fact % 2 == 0:
        return s.release_age[fact // 2]
    entry = s.first_entry[fact // 2]
    return s.entry_age[entry] if 0 < entry <= s.entry_count and prospect(s, s.entry_need[entry]) == fact // 2 else 0


def _record_entries(s: Fixes, entries_before: int) -> None:
    for entry in range(entries_before + 1, s.entry_count + 1):
        key = prospect(s, s.entry_need[entry])
        if s.first_entry[key] > entry or not _age_of(s, 2 * key + 1):
            s.first_entry[key] = entry


def _learn(s: Fixes, need: int) -> None:
    """Remembers that the need fails while the blamed facts hold. Each list is a chain of pairs, the newest first."""
    facts = 0
    for at in range(s.first_blamed, s.last_blamed + 1):
        facts = pair(s, FACTS, facts, s.blamed[at])
    key = prospect(s, need)
    s.refutations[key] = pair(s, REFUTATIONS, s.refutations[key], facts)


def _has_refuted_need(s: Fixes, expansion: int) -> bool:
    for need in range(s.expansion_last_need[expansion - 1] + 1, s.expansion_last_need[expansion] + 1):
        if _is_refuted(s, need):
            return True
    return False


def _is_refuted(s: Fixes, need: int) -> bool:
    """Returns whether the need has failed before under facts that hold now, and blames those if so."""
    refutations, recalled = s.refutations[prospect(s, need)], 0
    while refutations and recalled < _MOST_RECALLED:
        facts = unproven = s.pair_right[refutations]
        while unproven and _age_of(s, s.pair_right[unproven]):
            unproven = s.pair_left[unproven]
        if not unproven:
            while facts:
                blame(s, s.pair_right[facts])
                facts = s.pair_left[facts]
            return True
        refutations, recalled = s.pair_left[refutations], recalled + 1
    return False
