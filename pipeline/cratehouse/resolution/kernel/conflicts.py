"""Finds the releases that are to blame when a dependency cannot be satisfied, and learns to avoid them.

A *conflict* is a set of releases: while all of them are active, a certain dependency cannot be satisfied. The conflicts
of a dependency form a trie, each as a path of releases in Cargo's order. A conflict is named by the node where it ends.
"""

from cratehouse.resolution.kernel.context import descends_from, next_stacked
from cratehouse.resolution.kernel.index import release_precedes
from cratehouse.resolution.kernel.memory import PerDependency, PerRelease, Stack
from cratehouse.resolution.kernel.queue import Queue, is_listed_before

ANY_AGE = 2**31 - 1


class Conflicts(Queue):
    # The releases that stood in the way of the current need's candidates. Earlier rows belong to backtrack frames.
    first_blamed: int
    last_blamed: int
    blamed: Stack

    dependency_trie: PerDependency
    node_count: int
    node_dependency: Stack
    node_release: Stack
    node_parent: Stack
    node_first_child: Stack
    node_next_sibling: Stack
    node_ends_conflict: Stack
    # While a trie is searched: the highest age on the path to the node.
    node_age: Stack

    # By release: a linked list of the dependencies in whose conflicts it stands.
    first_mention: PerRelease
    mention_count: int
    mention_release: Stack
    mention_dependency: Stack
    next_mention: Stack


def blame(s: Conflicts, release: int) -> None:
    """Records that an already chosen release is one of the causes, should the current dependency turn out to fail."""
    for at in range(s.first_blamed, s.last_blamed + 1):
        if s.blamed[at] == release:
            return
    s.last_blamed = next_stacked(s, s.last_blamed)
    s.blamed[s.last_blamed] = release


def _blame_conflict(s: Conflicts, conflict: int, except_for: int) -> None:
    while s.node_parent[conflict]:
        if s.node_release[conflict] != except_for:
            blame(s, s.node_release[conflict])
        conflict = s.node_parent[conflict]


def newest_blamed(s: Conflicts) -> int:
    newest = 0
    for at in range(s.first_blamed, s.last_blamed + 1):
        if s.release_age[s.blamed[at]] > s.release_age[newest]:
            newest = s.blamed[at]
    return newest


def learn(s: Conflicts, dependency: int) -> None:
    """Remembers that the dependency cannot be satisfied while a certain set of releases is chosen.

    That set is in `s.blamed`: the releases that have just caused the dependency's candidates to fail.
    """
    _sort_blamed(s)
    if not s.dependency_trie[dependency]:
        s.dependency_trie[dependency] = _new_node(s, dependency, 0, 0)
    node = s.dependency_trie[dependency]
    for at in range(s.first_blamed, s.last_blamed + 1):
        _mention(s, s.blamed[at], dependency)
        # A stored conflict that is the start of this one has fewer releases, and so already covers it.
        if not s.node_ends_conflict[node]:
            node = _child_node(s, node, s.blamed[at])
    s.node_ends_conflict[node] = 1
    s.node_first_child[node] = 0


def find_conflict(s: Conflicts, dependency: int, assumed: int, below_age: int) -> int:
    """Returns the number of a learned conflict that rules out the dependency now, or 0.

    A conflict is a set of releases that, chosen together, made the dependency fail earlier in the search. All of them
    must be chosen now, and before the search's clock `s.age` reached `below_age`. Of several conflicts, the one that
    lets the search jump back furthest is returned. If a release is `assumed`, the conflict must hold it, and it counts
    as chosen.
    """
    root = s.dependency_trie[dependency]
    if not root or s.node_ends_conflict[root]:
        return 0 if assumed else root
    best = 0
    node = s.node_first_child[root]
    while node != root:
        release = s.node_release[node]
        age = s.node_age[s.node_parent[node]]
        if release != assumed:
            age = max(age, s.release_age[release]) if s.release_age[release] else ANY_AGE
        if age < below_age:
            if not s.node_ends_conflict[node]:
                s.node_age[node] = age
                node = s.node_first_child[node]
                continue
            if not assumed or _holds(s, node, assumed):
                best, below_age = node, age
        while node != root and not s.node_next_sibling[node]:
            node = s.node_parent[node]
        if node != root:
            node = s.node_next_sibling[node]
    return best


def is_known_to_fail(s: Conflicts, release: int, expansion: int) -> bool:
    """Whether choosing this release completes a set of releases that is known to make some dependency fail.

    That may be a dependency of the release, which `expansion` lists, or one that waits in the queue. The other releases
    of the set are recorded as causes of the failure.
    """
    found, fewest = 0, ANY_AGE
    for need in range(s.expansion_last_need[expansion - 1] + 1, s.expansion_last_need[expansion] + 1):
        size = s.list_size[s.need_candidates[need]]
        if size < fewest and s.dependency_trie[s.need_dependency[need]]:
            conflict = find_conflict(s, s.need_dependency[need], 0, ANY_AGE)
            if conflict:
                found, fewest = conflict, size
    if found:
        _blame_conflict(s, found, release)
        return True

    waiting = 0
    mention = s.first_mention[release]
    while mention:
        entry = _first_waiting(s, s.mention_dependency[mention])
        if entry and (not waiting or is_listed_before(s, entry, waiting)):
            conflict = find_conflict(s, s.mention_dependency[mention], release, ANY_AGE)
            if conflict:
                found, waiting = conflict, entry
        mention = s.next_mention[mention]
    if found:
        _blame_conflict(s, found, release)
        blame(s, s.need_parent[s.entry_need[waiting]])
    return found != 0


def generalize(s: Conflicts, need: int) -> None:
    """After the dependency `need` has failed, tries to learn a more general set of releases that makes it fail.

    Of the releases that caused the failure, the one chosen last is replaced by a package that depends on it. That is
    sound only if every other version that this package could choose is known to cause the failure too.
    """
    newest = newest_blamed(s)
    if not newest or descends_from(s, s.need_parent[need], newest):
        return
    dependency, age = s.need_dependency[need], s.release_age[newest]
    chosen = 0
    edge = s.first_edge_in[newest]
    while edge:
        parent = s.edge_parent[edge]
        is_first = not chosen or not release_precedes(s, s.edge_parent[chosen], parent)
        if is_first and s.release_age[parent] < age and _all_conflict(s, s.edge_need[edge], dependency, age):
            chosen = edge
        edge = s.next_edge_in[edge]
    if not chosen:
        return
    candidates = s.need_candidates[s.edge_need[chosen]]
    first, end = s.list_first[candidates], s.list_first[candidates] + s.list_size[candidates]
    for at in range(first, end):
        candidate = s.candidate_release[at]
        _blame_conflict(s, find_conflict(s, dependency, candidate, age), candidate)
    for at in range(first, end):
        _excuse(s, s.candidate_release[at])
    blame(s, s.edge_parent[chosen])
    learn(s, dependency)


def forget_conflicts(s: Conflicts) -> None:
    for node in range(1, s.node_count + 1):
        s.dependency_trie[s.node_dependency[node]] = 0
    for mention in range(1, s.mention_count + 1):
        s.first_mention[s.mention_release[mention]] = 0
    s.node_count = s.mention_count = 0


def _all_conflict(s: Conflicts, need: int, dependency: int, below_age: int) -> bool:
    """Whether each release that could satisfy the requirement `need` is known to make `dependency` fail.

    Only conflicts with releases chosen before the search's clock reached `below_age` count. The last release in the
    list is the least likely to conflict, so it is checked first.
    """
    first = s.list_first[s.need_candidates[need]]
    at = first + s.list_size[s.need_candidates[need]] - 1
    while at >= first and find_conflict(s, dependency, s.candidate_release[at], below_age):
        at -= 1
    return at < first


def _first_waiting(s: Conflicts, dependency: int) -> int:
    first = 0
    entry = s.dependency_last_entry[dependency]
    while entry:
        if s.entry_is_waiting[entry] and (not first or is_listed_before(s, entry, first)):
            first = entry
        entry = s.entry_previous_alike[entry]
    return first


def _excuse(s: Conflicts, release: int) -> None:
    for at in range(s.first_blamed, s.last_blamed + 1):
        if s.blamed[at] == release:
            s.blamed[at] = s.blamed[s.last_blamed]
            s.last_blamed -= 1
            return


def _sort_blamed(s: Conflicts) -> None:
    for end in range(s.first_blamed + 1, s.last_blamed + 1):
        release, at = s.blamed[end], end
        while at > s.first_blamed and release_precedes(s, release, s.blamed[at - 1]):
            s.blamed[at] = s.blamed[at - 1]
            at -= 1
        s.blamed[at] = release


def _holds(s: Conflicts, conflict: int, release: int) -> bool:
    while conflict and s.node_release[conflict] != release:
        conflict = s.node_parent[conflict]
    return conflict != 0


def _child_node(s: Conflicts, node: int, release: int) -> int:
    before, after = 0, s.node_first_child[node]
    while after and release_precedes(s, s.node_release[after], release):
        before, after = after, s.node_next_sibling[after]
    if after and s.node_release[after] == release:
        return after
    child = _new_node(s, s.node_dependency[node], node, release)
    s.node_next_sibling[child] = after
    if before:
        s.node_next_sibling[before] = child
    else:
        s.node_first_child[node] = child
    return child


def _new_node(s: Conflicts, dependency: int, parent: int, release: int) -> int:
    s.node_count = node = next_stacked(s, s.node_count)
    s.node_dependency[node] = dependency
    s.node_parent[node] = parent
    s.node_release[node] = release
    s.node_first_child[node] = s.node_next_sibling[node] = s.node_ends_conflict[node] = s.node_age[node] = 0
    return node


def _mention(s: Conflicts, release: int, dependency: int) -> None:
    mention = s.first_mention[release]
    while mention:
        if s.mention_dependency[mention] == dependency:
            return
        mention = s.next_mention[mention]
    s.mention_count = mention = next_stacked(s, s.mention_count)
    s.mention_release[mention] = release
    s.mention_dependency[mention] = dependency
    s.next_mention[mention] = s.first_mention[release]
    s.first_mention[release] = mention
