"""Narrows a lockfile to what a build compiles, as Cargo's resolver 2 does.

It walks the locked graph again from the requested features. A dependency whose `target` does not apply is skipped, and
`a?/b` enables nothing by itself. Build-dependencies are compiled for the host, with features of their own. So the walk
is over *units*: a package on the side of the target, or on that of the host. The index does not say which crates are
proc macros, so those count as compiled for the target.
"""

from cratehouse.resolution.kernel.cache import BUILD_EXPANSION, REQUEST, next_cached, pair
from cratehouse.resolution.kernel.context import next_stacked
from cratehouse.resolution.kernel.features import (
    EVERYTHING,
    NOTHING,
    WITH_DEFAULTS,
    add_need,
    reset_aliases,
    turn_on,
    turn_on_implied,
)
from cratehouse.resolution.kernel.fixes import Fixes
from cratehouse.resolution.kernel.index import BUILD, DEFAULT, DEV, OPTIONAL, find_feature
from cratehouse.resolution.kernel.memory import GivenBytes, Stack

# The sides. JOINED stands for Cargo's resolver 1, which joins the features that all kinds and platforms ask for.
FOR_TARGET, FOR_HOST, JOINED, SIDES = 0, 1, 2, 3


class Builds(Fixes):
    # A number for the pair of a target and a host. It is 0 for a build of all targets.
    platforms: int
    # By the text of a dependency's `target`: the bit `1 << side` for each side on whose platform it does not apply.
    target_misses: GivenBytes
    with_dev: int
    joins_features: int

    # The lockfile. A package whose manifest is unknown has the release 0. Only a root has a request.
    package_count: int
    package_release: Stack
    package_request: Stack
    package_last_link: Stack
    # A package's locked dependencies, in the order of its declarations. One that no declaration explains has 0.
    link_declaration: Stack
    link_package: Stack

    # The result. `link_sides` has the bit `1 << side` for each side on which the package is compiled with that link.
    link_sides: Stack
    # By `SIDES * package + side`: the features and needs of the unit, or 0 if it is not compiled.
    unit_expansion: Stack

    # A linked list of the units that gained a feature, and whose links are still to be followed. It ends with -1.
    next_pending: Stack
    last_pending: int


def walk_build(s: Builds) -> None:
    """Fills in `unit_expansion` and `link_sides` for the lockfile that the arrays of packages and links hold."""
    for unit in range(next_stacked(s, SIDES * (s.package_count + 1))):
        s.unit_expansion[unit] = 0
    for link in range(s.package_last_link[s.package_count] + 1):
        s.link_sides[link] = 0
    if s.joins_features:
        _walk(s, JOINED)
    _walk(s, FOR_TARGET)


def is_built(s: Builds, package: int) -> bool:
    return s.unit_expansion[SIDES * package + FOR_TARGET] != 0 or s.unit_expansion[SIDES * package + FOR_HOST] != 0


def _walk(s: Builds, side: int) -> None:
    s.next_pending[0], s.last_pending = -1, 0
    for package in range(1, s.package_count + 1):
        if s.package_request[package]:
            _ask(s, package, side, s.package_request[package])
    while s.next_pending[0] > 0:
        unit = s.next_pending[0]
        s.next_pending[0], s.next_pending[unit] = s.next_pending[unit], 0
        if unit == s.last_pending:
            s.last_pending = 0
        _follow_links(s, unit // SIDES, unit % SIDES)


def _follow_links(s: Builds, package: int, side: int) -> None:
    """Asks each locked dependency that the unit's features turn on for the features that the unit needs of it."""
    expansion = s.unit_expansion[SIDES * package + side]
    need, last_need = s.expansion_last_need[expansion - 1] + 1, s.expansion_last_need[expansion]
    for link in range(s.package_last_link[package - 1] + 1, s.package_last_link[package] + 1):
        declaration, child_side = s.link_declaration[link], side
        if declaration:
            while need <= last_need and s.need_declaration[need] < declaration:
                need += 1
            if need > last_need or s.need_declaration[need] != declaration:
                continue
            flags, request = s.dependency_flags[s.need_dependency[need]], s.need_request[need]
            if flags & DEV and not s.with_dev and side != JOINED:
                continue
            if flags & BUILD and side == FOR_TARGET:
                child_side = FOR_HOST
        else:
            # A link that no declaration explains may ask for any feature. All links of a git package are such links.
            request = pair(s, REQUEST, 0, EVERYTHING)
        s.link_sides[link] |= 1 << side
        _ask(s, s.link_package[link], child_side, request)


def _ask(s: Builds, package: int, side: int, request: int) -> None:
    """Adds a request's features to a unit, and queues the unit if it is new or has gained a feature."""
    unit, release = SIDES * package + side, s.package_release[package]
    before = s.unit_expansion[unit]
    if not release:
        after = NOTHING
    elif before:
        after = _widened(s, release, side, before, request)
    else:
        after = _widened(s, release, side, -s.unit_expansion[SIDES * package + JOINED], request)
    if after != before:
        s.unit_expansion[unit] = after
        if not s.next_pending[unit]:
            s.next_pending[s.last_pending] = unit
            s.next_pending[unit], s.last_pending = -1, unit


def _widened(s: Builds, release: int, side: int, before: int, request: int) -> int:
    """Returns the expansion of a unit with the features of the expansion `before` and those of `request`.

    For a unit that has none yet, `before` is 0, or the negated expansion of the side JOINED. The answer is cached.
    """
    kind = BUILD_EXPANSION + 2 * (SIDES * s.platforms + side)
    key = pair(s, kind, before, request) if before else pair(s, kind + 1, release, request)
    if not s.pair_result[key]:
        s.pair_result[key] = _expand(s, release, side, before, request)
    return s.pair_result[key]


def _expand(s: Builds, release: int, side: int, before: int, request: int) -> int:
    first, earlier = s.turned_on_count + 1, abs(before) if before else NOTHING
    for at in range(s.expansion_last_feature[earlier - 1] + 1, s.expansion_last_feature[earlier] + 1):
        turn_on(s, s.turned_on[at])
    count = s.turned_on_count
    _turn_on_offered(s, release, request)
    is_new = before <= 0 or s.turned_on_count > count
    if is_new:
        _add_build_needs(s, release, side, first)
    for at in range(first, s.turned_on_count + 1):
        s.is_turned_on[s.turned_on[at]] = 0
    if not is_new:
        s.turned_on_count = first - 1
        return before
    s.expansion_count = new = next_cached(s, s.expansion_count)
    s.expansion_last_feature[new], s.expansion_last_need[new] = s.turned_on_count, s.need_count
    return new


def _turn_on_offered(s: Builds, release: int, request: int) -> None:
    """Turns on those requested features that the release has. In a stale lockfile it may lack some."""
    if s.pair_right[request] == EVERYTHING:
        for feature in range(s.release_features_end[release - 1], s.release_features_end[release]):
            turn_on(s, feature)
    if s.pair_right[request] == WITH_DEFAULTS:
        turn_on(s, find_feature(s, release, DEFAULT))
    names = s.pair_left[request]
    while names:
        turn_on(s, find_feature(s, release, s.pair_right[names]))
        names = s.pair_left[names]


def _add_build_needs(s: Builds, release: int, side: int, first: int) -> None:
    """Turns on what the features in `s.turned_on` from `first` on imply, and adds the needs that a unit then has."""
    declarations = range(s.release_declarations_end[release - 1], s.release_declarations_end[release])
    reset_aliases(s, release)
    # `a/b` turns the feature `a` on only where the optional dependency `a` applies.
    for declaration in declarations:
        dependency = s.declaration_dependency[declaration]
        if s.dependency_flags[dependency] & OPTIONAL and _applies(s, dependency, side):
            s.alias_optional[s.dependency_alias[dependency]] = 1
    turn_on_implied(s, release, first, True)
    for declaration in declarations:
        dependency = s.declaration_dependency[declaration]
        is_off = s.dependency_flags[dependency] & OPTIONAL and not s.alias_enabled[s.dependency_alias[dependency]]
        if not is_off and _applies(s, dependency, side):
            add_need(s, release, declaration)


def _applies(s: Builds, dependency: int, side: int) -> bool:
    if not s.platforms or side == JOINED:
        return True
    runs_on = FOR_HOST if s.dependency_flags[dependency] & BUILD else side
    return not s.target_misses[s.dependency_target[dependency]] & 1 << runs_on
