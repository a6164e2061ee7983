"""The search's choices so far: the active releases, their features and the edges between them.

Backtracking undoes them in reverse order.
"""

from cratehouse.resolution.kernel.features import Features
from cratehouse.resolution.kernel.memory import PerFeature, PerRelease, PerText, SearchFull, Stack


class Context(Features):
    search_room: int

    # Counts the activations that led here. A release's age is that of its first activation, and 0 while it is inactive.
    age: int
    release_age: PerRelease
    # By `release_range` and by `release_links`: the active release that holds it.
    range_holder: PerRelease
    links_holder: PerText
    active_count: int
    active: Stack

    is_enabled: PerFeature
    enabled_count: int
    enabled: Stack

    # An edge is in two linked lists: its child's, newest first, and its parent's, in the order of declaration.
    edge_count: int
    edge_need: Stack
    edge_declaration: Stack
    edge_parent: Stack
    edge_child: Stack
    first_edge_in: PerRelease
    next_edge_in: Stack
    first_edge_out: PerRelease
    next_edge_out: Stack
    previous_edge_out: Stack

    # Scratch space for walks over the edges. Each walk leaves `walk_mark` at 0.
    walk: Stack
    walk_mark: PerRelease


def next_stacked(s: Context, count: int) -> int:
    """Returns the index for a new entry on a stack of the search with `count` entries, or raises `SearchFull`."""
    if count + 1 >= s.search_room:
        raise SearchFull
    return count + 1


def rival_of(s: Context, release: int) -> int:
    """Returns the already chosen release that has the same `links` value as this one, or else a compatible version.

    A lockfile can hold only one release for each `links` value, and one of a crate's semver-compatible versions. The
    result may be the release itself, and is 0 if there is none.
    """
    links = s.release_links[release]
    if links and s.links_holder[links]:
        return s.links_holder[links]
    return s.range_holder[s.release_range[release]]


def activate(s: Context, release: int, expansion: int) -> bool:
    """Adds a release to the solution so far with some features on, and returns whether that changed anything.

    It does if the release was not chosen yet, or if one of the requested features was off. `expansion` numbers a cached
    record of the requested features and of those that they imply.
    """
    is_news = not s.release_age[release]
    if is_news:
        s.active_count = next_stacked(s, s.active_count)
        s.active[s.active_count] = release
        s.release_age[release] = s.age
        s.range_holder[s.release_range[release]] = s.links_holder[s.release_links[release]] = release
    first = s.expansion_last_feature[expansion - 1] + 1
    for at in range(first, s.expansion_last_requested[expansion] + 1):
        is_news |= not s.is_enabled[s.turned_on[at]]
    if is_news:
        for at in range(first, s.expansion_last_feature[expansion] + 1):
            feature = s.turned_on[at]
            if not s.is_enabled[feature]:
                s.enabled_count = next_stacked(s, s.enabled_count)
                s.enabled[s.enabled_count] = feature
                s.is_enabled[feature] = 1
    return is_news


def add_edge(s: Context, need: int, child: int) -> None:
    parent, declaration = s.need_parent[need], s.need_declaration[need]
    before, after = 0, s.first_edge_out[parent]
    # Edges often come in the order of declaration, and a workspace's member may have thousands.
    if s.edge_parent[s.edge_count] == parent and s.edge_declaration[s.edge_count] < declaration:
        after = s.edge_count
    while after and s.edge_declaration[after] <= declaration:
        if s.edge_declaration[after] == declaration and s.edge_child[after] == child:
            return
        before, after = after, s.next_edge_out[after]
    s.edge_count = edge = next_stacked(s, s.edge_count)
    s.edge_need[edge] = need
    s.edge_declaration[edge] = declaration
    s.edge_parent[edge] = parent
    s.edge_child[edge] = child
    s.next_edge_in[edge] = s.first_edge_in[child]
    s.first_edge_in[child] = edge
    s.previous_edge_out[edge] = before
    s.next_edge_out[edge] = after
    if before:
        s.next_edge_out[before] = edge
    else:
        s.first_edge_out[parent] = edge


def rewind_context(s: Context, active_count: int, enabled_count: int, edge_count: int) -> None:
    """Undoes the search's latest choices of releases, features and edges, until the given number of each is left."""
    for at in range(active_count + 1, s.active_count + 1):
        release = s.active[at]
        s.release_age[release] = 0
        s.range_holder[s.release_range[release]] = s.links_holder[s.release_links[release]] = 0
    for at in range(enabled_count + 1, s.enabled_count + 1):
        s.is_enabled[s.enabled[at]] = 0
    for edge in range(s.edge_count, edge_count, -1):
        s.first_edge_in[s.edge_child[edge]] = s.next_edge_in[edge]
        if s.previous_edge_out[edge]:
            s.next_edge_out[s.previous_edge_out[edge]] = s.next_edge_out[edge]
        else:
            s.first_edge_out[s.edge_parent[edge]] = s.next_edge_out[edge]
    s.active_count, s.enabled_count, s.edge_count = active_count, enabled_count, edge_count


def descends_from(s: Context, release: int, ancestor: int) -> bool:
    """Whether `release` is `ancestor`, or a direct or indirect dependency of it."""
    s.walk[0] = release
    s.walk_mark[release] = 1
    at, count = 0, 1
    while at < count and not s.walk_mark[ancestor]:
        edge = s.first_edge_in[s.walk[at]]
        at += 1
        while edge:
            parent = s.edge_parent[edge]
            if not s.walk_mark[parent]:
                s.walk_mark[parent] = 1
                s.walk[count] = parent
                count += 1
            edge = s.next_edge_in[edge]
    found = s.walk_mark[ancestor] != 0
    for at in range(count):
        s.walk_mark[s.walk[at]] = 0
    return found
