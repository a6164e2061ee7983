"""Runs the search for one release or workspace after another, and stores each lockfile in the result arrays.

A package has the same features and edges in many lockfiles. Each such *variant* is stored once, and the rows of a
lockfile refer to it by number.
"""

from cratehouse.resolution.kernel.builds import Builds, is_built, walk_build
from cratehouse.resolution.kernel.cache import FEATURE_LIST, REQUEST, pair
from cratehouse.resolution.kernel.conflicts import forget_conflicts
from cratehouse.resolution.kernel.context import next_stacked, rewind_context, rival_of
from cratehouse.resolution.kernel.failures import (
    CIRCULAR_FEATURE,
    CYCLE,
    INVALID_ROOT,
    LINKS_CONFLICT,
    OTHER_REGISTRY,
    append_to_note,
    note,
)
from cratehouse.resolution.kernel.features import NOTHING, empty_cache, expand
from cratehouse.resolution.kernel.fixes import search_for_fix
from cratehouse.resolution.kernel.index import DEV, INVALID, release_precedes
from cratehouse.resolution.kernel.memory import Given, GivenLongs, PerRelease, Stack
from cratehouse.resolution.kernel.queue import enqueue, rewind_queue
from cratehouse.resolution.kernel.search import activate_with, search, take_what_resolves

# Working out a need and its candidates takes as long as this many steps.
STEPS_PER_NEED = 6


class Lockfiles(Builds):
    # A root is one release, or the members of a workspace. Roots are solved from `next_root` up to `root_end`.
    next_root: int
    root_end: int
    steps_per_run: int
    # Whether `row_is_built` is to be filled in.
    marks_built: int
    root_as_of: GivenLongs
    root_rust_version: GivenLongs
    root_first_member: Given
    root_member_count: Given
    member_release: Given
    member_defaults: Given
    member_first_feature: Given
    member_feature_count: Given
    member_features: Given

    # One for each root that was solved. A root that met an unloaded crate has none.
    result_count: int
    result_root: Stack
    result_last_row: Stack
    result_last_note: Stack
    result_last_passed_over: Stack

    row_count: int
    row_variant: Stack
    row_depth: Stack
    row_parent: Stack
    row_is_built: Stack

    # The crates that were consulted and are not in the lockfile.
    passed_over_count: int
    passed_over: Stack

    variant_count: int
    variant_release: Stack
    variant_checksum: Stack
    variant_last_feature: Stack
    variant_last_edge: Stack
    # By release: a linked list of its variants.
    latest_variant: PerRelease
    previous_variant: Stack
    variant_features: Stack
    variant_declarations: Stack
    variant_children: Stack


def solve_roots(s: Lockfiles) -> None:
    """Resolves each waiting release or workspace from `s.next_root` on, and writes its lockfile into result arrays.

    It returns early when the results must be collected to make room, or after `steps_per_run` steps of the search.
    """
    steps = 0
    s.result_count = s.row_count = s.variant_count = s.passed_over_count = s.finished_notes = 0
    while s.next_root < s.root_end:
        root, wanted = s.next_root, s.wanted_count
        if s.as_of != s.root_as_of[root] or s.rust_version != s.root_rust_version[root]:
            s.as_of, s.rust_version = s.root_as_of[root], s.root_rust_version[root]
            empty_cache(s)
        needs = s.need_count
        _solve(s, root)
        steps += s.steps + STEPS_PER_NEED * (s.need_count - needs)
        if s.wanted_count == wanted:
            _write_result(s, root)
        _clear(s)
        for at in range(1, s.consulted_count + 1):
            s.is_consulted[s.consulted[at]] = 0
        s.next_root += 1
        written = max(s.variant_last_edge[s.variant_count], s.variant_last_feature[s.variant_count])
        if (
            2 * max(written, s.row_count, s.passed_over_count, s.finished_notes) > s.search_room
            or steps > s.steps_per_run
        ):
            return


def _solve(s: Lockfiles, root: int) -> None:
    s.steps = s.consulted_count = s.foreign_declaration = 0
    wanted = s.wanted_count
    if not _activate_members(s, root):
        return
    if search_for_fix(s, wanted) if s.is_fix else search(s):
        s.note_count = s.finished_notes
        if s.foreign_declaration:
            note(s, OTHER_REGISTRY, 0, s.foreign_declaration, s.foreign_parent, 0)
        _note_cycle(s)
    elif not s.has_lockfile:
        # A project has no use for a part of a lockfile.
        _clear(s)
        _activate_members(s, root)
        take_what_resolves(s)


def _activate_members(s: Lockfiles, root: int) -> bool:
    s.age = 1
    s.lowest_lane = s.doomed_lanes
    usable = True
    for member in range(s.root_first_member[root], s.root_first_member[root] + s.root_member_count[root]):
        release, expansion = s.member_release[member], NOTHING
        if s.release_flags[release] & INVALID:
            note(s, INVALID_ROOT, 0, 0, release, 0)
        elif rival_of(s, release):
            note(s, LINKS_CONFLICT, release, 0, rival_of(s, release), 0)
        else:
            expansion = expand(s, release, _request_of(s, member))
        if s.expansion_circular[expansion]:
            note(s, CIRCULAR_FEATURE, 0, 0, release, s.expansion_circular[expansion])
            expansion = NOTHING
        usable &= expansion != NOTHING
        activate_with(s, release, expansion)
        enqueue(s, expansion, False)
    return usable


def _request_of(s: Lockfiles, member: int) -> int:
    names = 0
    for at in range(s.member_feature_count[member]):
        names = pair(s, FEATURE_LIST, names, s.member_features[s.member_first_feature[member] + at])
    return pair(s, REQUEST, names, s.member_defaults[member])


def _clear(s: Lockfiles) -> None:
    rewind_queue(s, 0, 0)
    rewind_context(s, 0, 0, 0)
    forget_conflicts(s)


def _note_cycle(s: Lockfiles) -> None:
    """Records a failure if the solution has a dependency cycle, other than through dev-dependencies.

    Cargo also looks for a cycle only after its search.
    """
    # `walk_mark` counts a release's edges to those that may be on a cycle. One with none is peeled off.
    for edge in range(1, s.edge_count + 1):
        s.walk_mark[s.edge_parent[edge]] += _is_transitive(s, edge)
    count = 0
    for at in range(1, s.active_count + 1):
        s.walk[count] = s.active[at]
        count += not s.walk_mark[s.active[at]]
    at = 0
    while at < count:
        edge = s.first_edge_in[s.walk[at]]
        at += 1
        while edge:
            if _is_transitive(s, edge):
                s.walk_mark[s.edge_parent[edge]] -= 1
                s.walk[count] = s.edge_parent[edge]
                count += not s.walk_mark[s.edge_parent[edge]]
            edge = s.next_edge_in[edge]
    if count == s.active_count:
        return

    start = 0
    for at in range(s.active_count, 0, -1):
        if s.walk_mark[s.active[at]]:
            start = s.active[at]
    # Any walk over what is left has entered a cycle after as many steps as there are releases.
    for _ in range(s.active_count):
        start = _unpeeled_child(s, start)
    note(s, CYCLE, 0, 0, start, 0)
    release = _unpeeled_child(s, start)
    while release != start:
        append_to_note(s, release)
        release = _unpeeled_child(s, release)
    for at in range(1, s.active_count + 1):
        s.walk_mark[s.active[at]] = 0


def _is_transitive(s: Lockfiles, edge: int) -> bool:
    return not s.dependency_flags[s.need_dependency[s.edge_need[edge]]] & DEV


def _unpeeled_child(s: Lockfiles, release: int) -> int:
    edge = s.first_edge_out[release]
    while not (_is_transitive(s, edge) and s.walk_mark[s.edge_child[edge]]):
        edge = s.next_edge_out[edge]
    return s.edge_child[edge]


def _write_result(s: Lockfiles, root: int) -> None:
    _write_rows(s, root)
    for at in range(1, s.active_count + 1):
        s.is_consulted[s.release_crate[s.active[at]]] = 0
    for at in range(1, s.consulted_count + 1):
        if s.is_consulted[s.consulted[at]]:
            s.passed_over_count = next_stacked(s, s.passed_over_count)
            s.passed_over[s.passed_over_count] = s.consulted[at]
    s.result_count += 1
    s.finished_notes = s.note_count
    s.result_root[s.result_count] = root
    s.result_last_row[s.result_count] = s.row_count
    s.result_last_note[s.result_count] = s.note_count
    s.result_last_passed_over[s.result_count] = s.passed_over_count


def _write_rows(s: Lockfiles, root: int) -> None:
    """Writes a row for each package of the solution, breadth first, with its depth and its parent.

    Of the parents on a shortest path to a package, the first in Cargo's order is written.
    """
    first = row = s.row_count + 1
    for member in range(s.root_first_member[root], s.root_first_member[root] + s.root_member_count[root]):
        _add_row(s, s.member_release[member], 0, 0)
    while row <= s.row_count:
        parent, depth = s.variant_release[s.row_variant[row]], s.row_depth[row] + 1
        row += 1
        edge = s.first_edge_out[parent]
        while edge:
            child_row = s.walk_mark[s.edge_child[edge]]
            if not child_row:
                _add_row(s, s.edge_child[edge], depth, parent)
            elif s.row_depth[child_row] == depth and release_precedes(s, parent, s.row_parent[child_row]):
                s.row_parent[child_row] = parent
            edge = s.next_edge_out[edge]
    if s.marks_built:
        _mark_built(s, root, first - 1)
    for row in range(first, s.row_count + 1):
        s.walk_mark[s.variant_release[s.row_variant[row]]] = 0


def _mark_built(s: Lockfiles, root: int, rows_before: int) -> None:
    """Fills in `row_is_built` for the last lockfile's rows, while `walk_mark` has the row of each of its releases."""
    s.package_count, link = s.row_count - rows_before, 0
    for package in range(1, s.package_count + 1):
        variant = s.row_variant[rows_before + package]
        s.package_release[package], s.package_request[package] = s.variant_release[variant], 0
        for at in range(s.variant_last_edge[variant - 1] + 1, s.variant_last_edge[variant] + 1):
            link += 1
            s.link_declaration[link] = s.variant_declarations[at]
            s.link_package[link] = s.walk_mark[s.variant_children[at]] - rows_before
        s.package_last_link[package] = link
    for at in range(s.root_member_count[root]):
        s.package_request[at + 1] = _request_of(s, s.root_first_member[root] + at)
    walk_build(s)
    for package in range(1, s.package_count + 1):
        s.row_is_built[rows_before + package] = is_built(s, package)


def _add_row(s: Lockfiles, release: int, depth: int, parent: int) -> None:
    s.row_count = row = next_stacked(s, s.row_count)
    s.row_variant[row] = _variant(s, release)
    s.row_depth[row] = depth
    s.row_parent[row] = parent
    s.walk_mark[release] = row


def _variant(s: Lockfiles, release: int) -> int:
    """Returns the number under which the results store a release with its features and edges in this lockfile.

    That combination is stored now, unless an earlier lockfile had it too.
    """
    new = next_stacked(s, s.variant_count)
    checksum, last = 0, s.variant_last_feature[new - 1]
    for feature in range(s.release_features_end[release - 1], s.release_features_end[release]):
        if s.is_enabled[feature]:
            last = next_stacked(s, last)
            s.variant_features[last] = s.feature_name[feature]
            checksum = (31 * checksum + feature) & 0x7FFFFFFF
    s.variant_last_feature[new] = last
    edge, last = s.first_edge_out[release], s.variant_last_edge[new - 1]
    while edge:
        last = next_stacked(s, last)
        s.variant_declarations[last] = s.edge_declaration[edge]
        s.variant_children[last] = s.edge_child[edge]
        checksum = (31 * checksum + s.edge_child[edge]) & 0x7FFFFFFF
        edge = s.next_edge_out[edge]
    s.variant_last_edge[new] = last

    latest = s.latest_variant[release]
    # `latest_variant` is not cleared between runs, so it may name a variant of an earlier run.
    if latest >= new or s.variant_release[latest] != release:
        latest = 0
    earlier = latest
    while earlier:
        if s.variant_checksum[earlier] == checksum and _are_alike(s, earlier, new):
            return earlier
        earlier = s.previous_variant[earlier]
    s.variant_count = s.latest_variant[release] = new
    s.variant_release[new] = release
    s.variant_checksum[new] = checksum
    s.previous_variant[new] = latest
    return new


def _are_alike(s: Lockfiles, one: int, other: int) -> bool:
    shift = s.variant_last_feature[other] - s.variant_last_feature[one]
    if shift != s.variant_last_feature[other - 1] - s.variant_last_feature[one - 1]:
        return False
    for at in range(s.variant_last_feature[one - 1] + 1, s.variant_last_feature[one] + 1):
        if s.variant_features[at] != s.variant_features[at + shift]:
            return False
    shift = s.variant_last_edge[other] - s.variant_last_edge[one]
    if shift != s.variant_last_edge[other - 1] - s.variant_last_edge[one - 1]:
        return False
    for at in range(s.variant_last_edge[one - 1] + 1, s.variant_last_edge[one] + 1):
        if s.variant_declarations[at] != s.variant_declarations[at + shift]:
            return False
        if s.variant_children[at] != s.variant_children[at + shift]:
            return False
    return True
