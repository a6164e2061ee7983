"""Records why a release or a workspace has no lockfile, as a list of numbers that is called a *note*.

A note holds, in this order: the cause, the declared dependency that failed, the release that it conflicts with, a
feature's name, and the declared dependency that chose that release. Two chains of dependents follow, one for each of
the two dependencies, each ending in 0. `engine/verdicts.py` turns a note into a sentence.
"""

from cratehouse.resolution.kernel.conflicts import Conflicts
from cratehouse.resolution.kernel.context import next_stacked, rival_of
from cratehouse.resolution.kernel.features import expand_need
from cratehouse.resolution.kernel.memory import Stack

# Causes, after those in `candidates` for a requirement with no candidate.
MISSING_FEATURE, VERSION_CONFLICT, LINKS_CONFLICT, CIRCULAR_FEATURE, CYCLE = 7, 8, 9, 10, 11
INVALID_ROOT, OTHER_REGISTRY, SEARCH_LIMIT, NO_FIX = 12, 13, 14, 15


class Failures(Conflicts):
    # The current root's note follows those of the roots that are done.
    finished_notes: int
    note_count: int
    notes: Stack


def note(s: Failures, cause: int, parent: int, declaration: int, release: int, feature: int) -> None:
    """Records why the current root has no lockfile, as a list of numbers in `s.notes`.

    A root is the release or workspace being resolved. This replaces any reason that was recorded for it earlier.
    `cause` is a constant such as VERSION_CONFLICT, and `declaration` is the dependency of `parent` that failed.
    `release` is the release that it ran into, and `feature` names a missing or circular feature. Each of those four may
    be 0 for none.
    """
    choice = _narrowest_edge_in(s, release) if VERSION_CONFLICT <= cause <= LINKS_CONFLICT else 0
    s.note_count = s.finished_notes
    append_to_note(s, cause)
    append_to_note(s, declaration)
    append_to_note(s, release)
    append_to_note(s, feature)
    append_to_note(s, s.edge_declaration[choice])
    _append_path(s, parent)
    _append_path(s, s.edge_parent[choice])


def note_refusal(s: Failures, need: int) -> None:
    """Records why none of the releases that match a dependency could be chosen.

    If they were refused for different causes, a missing feature is reported first, then a `links` conflict, and a
    version conflict last.
    """
    parent, declaration, candidates = s.need_parent[need], s.need_declaration[need], s.need_candidates[need]
    cause, release, feature = s.list_shortage[candidates], 0, 0
    for at in range(s.list_first[candidates], s.list_first[candidates] + s.list_size[candidates]):
        candidate = s.candidate_release[at]
        rival = rival_of(s, candidate)
        if not rival or rival == candidate:
            cause, release = MISSING_FEATURE, candidate
            feature = s.expansion_missing[expand_need(s, need, candidate)]
            if feature:
                break
        elif s.release_range[rival] != s.release_range[candidate] and cause != LINKS_CONFLICT:
            cause, release = LINKS_CONFLICT, rival
        elif not release:
            cause, release = VERSION_CONFLICT, rival
    note(s, cause, parent, declaration, release, feature)


def append_to_note(s: Failures, number: int) -> None:
    s.note_count = next_stacked(s, s.note_count)
    s.notes[s.note_count] = number


def _narrowest_edge_in(s: Failures, release: int) -> int:
    """Returns, of the dependency edges that lead to the release, the one whose requirement the fewest releases match.

    That requirement does the most to keep the search from choosing another version, so a conflict's message names it.
    """
    narrowest = edge = s.first_edge_in[release]
    while edge:
        size = s.list_size[s.need_candidates[s.edge_need[edge]]]
        if size <= s.list_size[s.need_candidates[s.edge_need[narrowest]]]:
            narrowest = edge
        edge = s.next_edge_in[edge]
    return narrowest


def _append_path(s: Failures, release: int) -> None:
    """Appends a chain of dependents to `s.notes`, the numbers that record why a search failed.

    The chain leads from `release` up to a package that the search started from, and ends with a 0. Where a release has
    several dependents, it follows the one that the search chose first.
    """
    while release:
        append_to_note(s, release)
        oldest = release
        edge = s.first_edge_in[release]
        while edge:
            if s.release_age[s.edge_parent[edge]] < s.release_age[oldest]:
                oldest = s.edge_parent[edge]
            edge = s.next_edge_in[edge]
        release = oldest if oldest != release else 0
    append_to_note(s, 0)
