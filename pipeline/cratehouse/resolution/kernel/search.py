"""Satisfies the queued dependencies one by one, and backtracks when one of them runs out of candidates."""

from cratehouse.resolution.kernel.conflicts import (
    ANY_AGE,
    blame,
    find_conflict,
    generalize,
    is_known_to_fail,
    learn,
    newest_blamed,
)
from cratehouse.resolution.kernel.context import activate, add_edge, next_stacked, rewind_context, rival_of
from cratehouse.resolution.kernel.failures import CIRCULAR_FEATURE, SEARCH_LIMIT, Failures, note, note_refusal
from cratehouse.resolution.kernel.features import expand_need
from cratehouse.resolution.kernel.memory import OutOfSteps, Stack
from cratehouse.resolution.kernel.queue import consult, enqueue, rewind_queue, take

# What came of trying a candidate. It is SKIPPED if it is known to lead to a failure, and FATAL ends the search.
ACCEPTED, REFUSED, SKIPPED, FATAL = 1, 2, 3, 4


class Search(Failures):
    # A step is one candidate tried. These count them for this root, and for all roots of the call.
    steps: int
    step_limit: int
    steps_allowed: int

    # The need at hand, its next candidate, and where to look for the one after that.
    need: int
    upcoming: int
    cursor: int
    # Whether the search came back to this need. The blamed releases then say nothing of why it came back.
    backtracked: int

    # The first declaration on another registry that the search met, and its owner.
    foreign_declaration: int
    foreign_parent: int

    # Backtrack frames: the fields above and the sizes of the stacks, from before a candidate that was not the last.
    frame_count: int
    frame_need: Stack
    frame_upcoming: Stack
    frame_cursor: Stack
    frame_age: Stack
    frame_last_blamed: Stack
    frame_active_count: Stack
    frame_enabled_count: Stack
    frame_edge_count: Stack
    frame_entry_count: Stack
    frame_taken_count: Stack


def search(s: Search) -> bool:
    """Chooses a release for every queued dependency, and returns whether that was possible.

    If so, the releases in `s.active` are the solution. If not, `s.notes` holds the reason for the failure, as numbers
    that `engine/verdicts.py` turns into a sentence.
    """
    s.frame_count = 0
    while True:
        entry = take(s)
        if not entry:
            return True
        _begin_need(s, s.entry_need[entry])
        doomed = s.entry_lane[entry] < s.doomed_lanes and find_conflict(s, s.need_dependency[s.need], 0, ANY_AGE) != 0
        if not _satisfy(s, doomed):
            return False


def take_what_resolves(s: Search) -> None:
    """Makes a partial lockfile for a release or workspace whose dependencies cannot all be satisfied.

    Each dependency gets the first matching release that fits those chosen so far, and is left out if none does.
    """
    s.frame_count = 0
    while True:
        entry = take(s)
        if not entry:
            return
        _begin_need(s, s.entry_need[entry])
        while s.upcoming:
            candidate = _next_candidate(s)
            expansion = expand_need(s, s.need, candidate)
            if not s.expansion_missing[expansion] and not s.expansion_circular[expansion]:
                add_edge(s, s.need, candidate)
                if activate_with(s, candidate, expansion):
                    enqueue(s, expansion, False)
                break


def activate_with(s: Search, release: int, expansion: int) -> bool:
    """Adds a release to the solution so far, and returns whether its dependencies must be queued.

    `expansion` numbers a cached record of the features to turn on in the release, and of the dependencies that follow.
    """
    if not activate(s, release, expansion):
        return False
    consult(s, expansion)
    if s.expansion_foreign[expansion] and not s.foreign_declaration:
        s.foreign_declaration, s.foreign_parent = s.expansion_foreign[expansion], release
    return True


def _satisfy(s: Search, doomed: bool) -> bool:
    """Chooses a release for the current dependency or, by backtracking, another release for an earlier one.

    Returns False if the search has failed. `doomed` says that the dependency is already known to fail, and is tried
    only to find the cause.
    """
    outcome = REFUSED
    while True:
        if not s.upcoming:
            # After a skip, the note that was made when the conflict was learned says more.
            if outcome != SKIPPED:
                note_refusal(s, s.need)
            if not doomed and not s.backtracked:
                learn(s, s.need_dependency[s.need])
                generalize(s, s.need)
            frame = _frame_to_resume(s)
            if not frame:
                return False
            _resume(s, frame)
            s.backtracked = 1
        candidate = _next_candidate(s)
        # Every candidate of a doomed need fails, and the last one shows why.
        if doomed and not s.backtracked and s.upcoming:
            continue
        if is_at_limit(s):
            return False
        if s.upcoming:
            _save_frame(s)
        outcome = _try(s, candidate, doomed)
        if outcome in (ACCEPTED, FATAL):
            return outcome == ACCEPTED
        if s.upcoming:
            _undo_try(s)


def _try(s: Search, candidate: int, doomed: bool) -> int:
    """Tries one candidate for the current dependency, and returns ACCEPTED, REFUSED, SKIPPED or FATAL."""
    parent = s.need_parent[s.need]
    s.age += 1
    add_edge(s, s.need, candidate)
    expansion = expand_need(s, s.need, candidate)
    if s.expansion_circular[expansion]:
        note(s, CIRCULAR_FEATURE, parent, s.need_declaration[s.need], candidate, s.expansion_circular[expansion])
        return FATAL
    if s.expansion_missing[expansion]:
        blame(s, parent)
        return REFUSED
    if not activate_with(s, candidate, expansion):
        return ACCEPTED
    will_fail = doomed or (s.node_count > 0 and is_known_to_fail(s, candidate, expansion))
    if will_fail:
        if s.upcoming or (not doomed and _frame_to_resume(s)):
            return SKIPPED
        # No choice is left that could help. Cargo goes on to the need that fails, so that it can report that one.
        s.frame_count = 0
    enqueue(s, expansion, will_fail)
    return ACCEPTED


def is_at_limit(s: Search) -> bool:
    """Counts a step, and returns whether the search has taken too many."""
    s.steps += 1
    s.steps_allowed -= 1
    if s.steps_allowed < 0:
        raise OutOfSteps
    if s.steps <= s.step_limit:
        return False
    note(s, SEARCH_LIMIT, 0, 0, 0, 0)
    return True


def _begin_need(s: Search, need: int) -> None:
    s.need = need
    s.cursor = s.list_first[s.need_candidates[need]]
    s.backtracked = 0
    s.last_blamed = s.frame_last_blamed[s.frame_count]
    s.first_blamed = s.last_blamed + 1
    _next_candidate(s)


def _next_candidate(s: Search) -> int:
    """Returns the next release to try for the current dependency, and looks ahead for the one after it.

    The look-ahead skips releases that conflict with one already chosen, and records that one as a cause of failure.
    """
    current, s.upcoming = s.upcoming, 0
    candidates = s.need_candidates[s.need]
    end = s.list_first[candidates] + s.list_size[candidates]
    while s.cursor < end:
        candidate = s.candidate_release[s.cursor]
        rival = rival_of(s, candidate)
        if not rival or rival == candidate:
            s.upcoming = candidate
            s.cursor += 1
            break
        blame(s, rival)
        s.cursor = _skip_to(s, rival)
    return current


def _skip_to(s: Search, rival: int) -> int:
    """Returns the index of the next release to try, past those that conflict with the chosen release `rival`.

    A lockfile holds only one of a crate's semver-compatible versions. So the whole group of compatible versions at
    `s.cursor` is skipped, unless `rival` itself comes later in that group.
    """
    low, end = s.cursor, s.candidate_run_end[s.cursor]
    high = end if rival < s.candidate_release[low] else low
    while low < high:
        middle = (low + high) // 2
        if s.candidate_release[middle] == rival:
            return middle
        if s.candidate_release[middle] > rival:
            low = middle + 1
        else:
            high = middle
    return end


def _frame_to_resume(s: Search) -> int:
    """Returns the saved choice point to backtrack to after the current dependency has failed, or 0 if there is none.

    That is the last one saved before the search had chosen all the releases that caused the failure: the package with
    the dependency, and those that ruled out its candidates. Going back to a later one cannot help.
    """
    frame = s.frame_count
    if not s.backtracked:
        age = max(s.release_age[s.need_parent[s.need]], s.release_age[newest_blamed(s)])
        while frame and s.frame_age[frame] >= age:
            frame -= 1
    return frame


def _save_frame(s: Search) -> None:
    s.frame_count = frame = next_stacked(s, s.frame_count)
    s.frame_need[frame] = s.need
    s.frame_upcoming[frame] = s.upcoming
    s.frame_cursor[frame] = s.cursor
    s.frame_age[frame] = s.age
    s.frame_last_blamed[frame] = s.last_blamed
    save_sizes(s, frame)


def save_sizes(s: Search, frame: int) -> None:
    s.frame_active_count[frame] = s.active_count
    s.frame_enabled_count[frame] = s.enabled_count
    s.frame_edge_count[frame] = s.edge_count
    s.frame_entry_count[frame] = s.entry_count
    s.frame_taken_count[frame] = s.taken_count


def _undo_try(s: Search) -> None:
    """Undoes the choice of the last release tried, and drops the choice point that was saved for backtracking to it.

    The list of releases that caused candidates to fail is kept.
    """
    frame = s.frame_count
    s.frame_count -= 1
    s.age = s.frame_age[frame]
    rewind_context(s, s.frame_active_count[frame], s.frame_enabled_count[frame], s.frame_edge_count[frame])


def _resume(s: Search, frame: int) -> None:
    s.frame_count = frame
    _undo_try(s)
    rewind_queue(s, s.frame_entry_count[frame], s.frame_taken_count[frame])
    s.need, s.upcoming, s.cursor = s.frame_need[frame], s.frame_upcoming[frame], s.frame_cursor[frame]
    s.first_blamed, s.last_blamed = s.frame_last_blamed[frame - 1] + 1, s.frame_last_blamed[frame]
