"""Works out which features a request turns on in a release, and which dependencies it then needs.

The two together are an *expansion* of the release.
"""

from cratehouse.resolution.kernel.cache import EXPANSION, FEATURE_LIST, REQUEST, next_cached, pair
from cratehouse.resolution.kernel.candidates import Candidates, candidates_of
from cratehouse.resolution.kernel.index import (
    DEFAULT,
    DEFAULT_FEATURES,
    DEV,
    FOREIGN,
    GUESSED,
    OPTIONAL,
    find_feature,
    precedes,
)
from cratehouse.resolution.kernel.memory import Cached, PerFeature, PerText

# A request is a list of features and one of these. A workspace member gets EVERYTHING, dev-dependencies included.
WITHOUT_DEFAULTS, WITH_DEFAULTS, EVERYTHING = 0, 1, 2
# The expansion with no features and no needs.
NOTHING = 1


class Features(Candidates):
    expansion_count: int
    # The rows of `turned_on` and of the needs that belong to it end here, and begin after those of the one before.
    expansion_last_feature: Cached
    expansion_last_need: Cached
    # The features up to this one were requested, and the rest follow from them.
    expansion_last_requested: Cached
    # A requested feature that the release lacks, and a feature that enables itself.
    expansion_missing: Cached
    expansion_circular: Cached
    # A declaration that was left out because it names another registry.
    expansion_foreign: Cached

    turned_on_count: int
    turned_on: Cached

    need_count: int
    need_parent: Cached
    need_declaration: Cached
    need_dependency: Cached
    need_crate: Cached
    need_request: Cached
    need_candidates: Cached
    # Most needs get the same release for every root, and this saves looking up its expansion.
    need_last_release: Cached
    need_last_expansion: Cached
    # The pair under which the search for a fix keeps what it knows of the need, or 0.
    need_prospect: Cached

    # The crates that must be loaded before the roots that met them can be solved, and how often they were met.
    crate_wanted: PerText
    wanted_count: int

    # Used while one release is expanded. By an alias: the features asked of it, and two flags.
    is_turned_on: PerFeature
    alias_features: PerText
    alias_optional: PerText
    alias_enabled: PerText


def expand_need(s: Features, need: int, release: int) -> int:
    if s.need_last_release[need] == release:
        return s.need_last_expansion[need]
    wanted = s.wanted_count
    expansion = expand(s, release, s.need_request[need])
    if s.wanted_count == wanted:
        s.need_last_release[need] = release
        s.need_last_expansion[need] = expansion
    return expansion


def expand(s: Features, release: int, request: int) -> int:
    """Works out the features that `request` turns on in a release, and the dependencies that the release then has.

    `request` numbers a list of features that a dependent asks for. The answer is cached, and its number is returned.
    """
    key = pair(s, EXPANSION, release, request)
    if s.pair_result[key]:
        return s.pair_result[key]
    wanted, first = s.wanted_count, s.turned_on_count + 1
    s.expansion_count = new = next_cached(s, s.expansion_count)
    reset_aliases(s, release)
    mark_optional_aliases(s, release)
    s.expansion_missing[new] = turn_on_requested(s, release, request)
    s.expansion_last_requested[new] = s.turned_on_count
    s.expansion_circular[new] = turn_on_implied(s, release, first, False)
    s.expansion_foreign[new] = 0
    if not s.expansion_missing[new] and not s.expansion_circular[new]:
        s.expansion_foreign[new] = _add_needs(s, release, s.pair_right[request] == EVERYTHING)
    s.expansion_last_feature[new] = s.turned_on_count
    s.expansion_last_need[new] = s.need_count
    for at in range(first, s.turned_on_count + 1):
        s.is_turned_on[s.turned_on[at]] = 0
    # An expansion that met an unloaded crate lacks that need, so it serves only once.
    if s.wanted_count == wanted:
        s.pair_result[key] = new
    return new


def reset_aliases(s: Features, release: int) -> None:
    for declaration in range(s.release_declarations_end[release - 1], s.release_declarations_end[release]):
        alias = s.dependency_alias[s.declaration_dependency[declaration]]
        s.alias_features[alias] = s.alias_optional[alias] = s.alias_enabled[alias] = 0


def mark_optional_aliases(s: Features, release: int) -> None:
    for declaration in range(s.release_declarations_end[release - 1], s.release_declarations_end[release]):
        dependency = s.declaration_dependency[declaration]
        if s.dependency_flags[dependency] & OPTIONAL:
            s.alias_optional[s.dependency_alias[dependency]] = 1


def turn_on_requested(s: Features, release: int, request: int) -> int:
    """Turns on the requested features of a release. Returns the text number of one that the release lacks, or 0.

    Cargo goes through the names in alphabetical order, and stops at the first that is missing.
    """
    if s.pair_right[request] == EVERYTHING:
        for feature in range(s.release_features_end[release - 1], s.release_features_end[release]):
            turn_on(s, feature)
        return 0
    missing = 0
    names = 0 if s.release_flags[release] & GUESSED else s.pair_left[request]
    while names:
        name = s.pair_right[names]
        if not find_feature(s, release, name) and (not missing or precedes(s, name, missing)):
            missing = name
        names = s.pair_left[names]
    names = s.pair_left[request]
    while names:
        if not missing or precedes(s, s.pair_right[names], missing):
            turn_on(s, find_feature(s, release, s.pair_right[names]))
        names = s.pair_left[names]
    if not missing and s.pair_right[request] == WITH_DEFAULTS:
        turn_on(s, find_feature(s, release, DEFAULT))
    return missing


def turn_on_implied(s: Features, release: int, first: int, for_build: bool) -> int:
    """Turns on the features and optional dependencies that are enabled by the features which are on already.

    Those are listed in `s.turned_on`, from the index `first` on. Returns the name of a feature that enables itself, or
    0.
    """
    circular = 0
    at = first
    while at <= s.turned_on_count:
        feature = s.turned_on[at]
        at += 1
        for row in range(s.feature_values_end[feature - 1], s.feature_values_end[feature]):
            value = s.feature_values[row]
            alias, name = s.value_alias[value], s.value_feature[value]
            if not alias:
                if name == s.feature_name[feature] and (not circular or precedes(s, name, circular)):
                    circular = name
                turn_on(s, find_feature(s, release, name))
                continue
            # Unlike a build, a lockfile takes in the `a` of `a?/b`.
            if not (for_build and s.value_weak[value]):
                s.alias_enabled[alias] = 1
            if name:
                s.alias_features[alias] = pair(s, FEATURE_LIST, s.alias_features[alias], name)
                if s.alias_optional[alias] and not s.value_weak[value]:
                    turn_on(s, find_feature(s, release, alias))
    return circular


def turn_on(s: Features, feature: int) -> None:
    if feature and not s.is_turned_on[feature]:
        s.turned_on_count = next_cached(s, s.turned_on_count)
        s.turned_on[s.turned_on_count] = feature
        s.is_turned_on[feature] = 1


def _add_needs(s: Features, release: int, with_dev: bool) -> int:
    """Appends each dependency of the release that is turned on to the cached list of those that must be satisfied.

    Returns the first dependency that was left out because it names a registry that the warehouse lacks, or 0.
    """
    foreign = 0
    for declaration in range(s.release_declarations_end[release - 1], s.release_declarations_end[release]):
        dependency = s.declaration_dependency[declaration]
        flags, crate = s.dependency_flags[dependency], s.dependency_crate[dependency]
        is_off = flags & OPTIONAL and not s.alias_enabled[s.dependency_alias[dependency]]
        if is_off or (flags & DEV and not with_dev):
            continue
        if flags & FOREIGN:
            foreign = foreign or declaration
        elif not s.crate_first_release[crate]:
            s.crate_wanted[crate] = 1
            s.wanted_count += 1
        else:
            need = add_need(s, release, declaration)
            s.need_candidates[need] = candidates_of(s, release, dependency)
    return foreign


def add_need(s: Features, release: int, declaration: int) -> int:
    """Appends the need for one declaration, with the features that are asked of its alias, and returns its number."""
    dependency = s.declaration_dependency[declaration]
    names = s.alias_features[s.dependency_alias[dependency]]
    for row in range(s.dependency_features_end[dependency - 1], s.dependency_features_end[dependency]):
        names = pair(s, FEATURE_LIST, names, s.dependency_features[row])
    defaults = WITH_DEFAULTS if s.dependency_flags[dependency] & DEFAULT_FEATURES else WITHOUT_DEFAULTS
    s.need_count = need = next_cached(s, s.need_count)
    s.need_parent[need] = release
    s.need_declaration[need] = declaration
    s.need_dependency[need] = dependency
    s.need_crate[need] = s.dependency_crate[dependency]
    s.need_request[need] = pair(s, REQUEST, names, defaults)
    s.need_last_release[need] = s.need_prospect[need] = 0
    return need


def empty_cache(s: Features) -> None:
    s.pair_count = s.list_count = s.candidate_count = 0
    s.turned_on_count = s.need_count = 0
    s.expansion_count = NOTHING
