"""Finds the needs that no lockfile can satisfy, whatever else it holds, so that the search for a fix skips them.

A need is *hopeless* if each of its candidates lacks a feature, or has a hopeless need itself. That is how a forbidden
release rules out the parents that require it, and their parents in turn.
"""

from cratehouse.resolution.kernel.cache import PROSPECT, pair
from cratehouse.resolution.kernel.context import next_stacked
from cratehouse.resolution.kernel.features import expand_need
from cratehouse.resolution.kernel.memory import Cached, Stack
from cratehouse.resolution.kernel.search import Search

# What is known of a need. One that is still being looked into counts as open, so a cycle rules nothing out.
_OPEN, _HOPELESS = 1, 2


class Hopeless(Search):
    # The needs that are being looked into: each one's next candidate, and the needs of the current one that are left.
    probe_need: Stack
    probe_cursor: Stack
    probe_next: Stack
    probe_last: Stack
    # By a need's `prospect`: the list of its failures, which `fixes.py` keeps.
    refutations: Cached


def may_work(s: Hopeless, expansion: int) -> bool:
    """Returns whether a release has the features that are asked of it, and none of its needs is hopeless."""
    if not _is_sound(s, expansion):
        return False
    for need in range(s.expansion_last_need[expansion - 1] + 1, s.expansion_last_need[expansion] + 1):
        if is_hopeless(s, need):
            return False
    return True


def is_hopeless(s: Hopeless, need: int) -> bool:
    if not _is_known_hopeless(s, need) and _is_worth_a_look(s, need):
        _look_into(s, need)
    return _is_known_hopeless(s, need)


def _look_into(s: Hopeless, need: int) -> None:
    """Follows a need depth first, until each need on the way has a candidate that may work or has run out of them."""
    depth = _push(s, 0, need)
    while depth:
        need = s.probe_next[depth]
        if need > s.probe_last[depth]:
            depth -= 1
        elif _is_known_hopeless(s, need):
            _next_probe(s, depth)
        elif _is_worth_a_look(s, need):
            depth = _push(s, depth, need)
        else:
            s.probe_next[depth] += 1


def _push(s: Hopeless, depth: int, need: int) -> int:
    depth = next_stacked(s, depth)
    s.pair_result[prospect(s, need)] = _OPEN
    s.probe_need[depth], s.probe_cursor[depth] = need, s.list_first[s.need_candidates[need]]
    _next_probe(s, depth)
    return depth


def _next_probe(s: Hopeless, depth: int) -> None:
    """Moves on to the next sound candidate of the need at `depth`. Without one, the need is hopeless."""
    need = s.probe_need[depth]
    while s.probe_cursor[depth] < s.list_first[s.need_candidates[need]] + s.list_size[s.need_candidates[need]]:
        expansion = expand_need(s, need, s.candidate_release[s.probe_cursor[depth]])
        s.probe_cursor[depth] += 1
        if _is_sound(s, expansion):
            s.probe_next[depth] = s.expansion_last_need[expansion - 1] + 1
            s.probe_last[depth] = s.expansion_last_need[expansion]
            return
    s.pair_result[prospect(s, need)] = _HOPELESS
    s.probe_next[depth], s.probe_last[depth] = 1, 0


def _is_sound(s: Hopeless, expansion: int) -> bool:
    if s.expansion_missing[expansion] or s.expansion_circular[expansion]:
        return False
    for need in range(s.expansion_last_need[expansion - 1] + 1, s.expansion_last_need[expansion] + 1):
        if _is_known_hopeless(s, need):
            return False
    return True


def _is_worth_a_look(s: Hopeless, need: int) -> bool:
    """Only the crates that lead to a forbidden release are followed. The search finds any other failure itself."""
    return s.list_is_urgent[s.need_candidates[need]] != 0 and not s.pair_result[prospect(s, need)]


def _is_known_hopeless(s: Hopeless, need: int) -> bool:
    return not s.list_size[s.need_candidates[need]] or s.pair_result[prospect(s, need)] == _HOPELESS


def prospect(s: Hopeless, need: int) -> int:
    """Returns the pair whose result says what is known of these candidates with these features."""
    if not s.need_prospect[need]:
        known = s.pair_count
        s.need_prospect[need] = key = pair(s, PROSPECT, s.need_candidates[need], s.need_request[need])
        if key > known:
            s.refutations[key] = 0
    return s.need_prospect[need]
