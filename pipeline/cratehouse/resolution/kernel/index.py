"""The registry as the search reads it. Every name, version key and requirement is the number of a text."""

from cratehouse.resolution.kernel.memory import Given, GivenBytes, GivenLongs, GivenShorts

# The text `default`.
DEFAULT = 1

# Bits of `release_flags`. A package whose manifest is GUESSED is taken to have any feature that is asked of it.
YANKED, INVALID, GUESSED = 1, 2, 32
# These bits describe a supposed yank, an existing lockfile, a `[patch]` or a publish age, and are set for one call.
FORBIDDEN, PREFERRED, LOCKED, PATCH, TOO_YOUNG = 4, 8, 16, 64, 128
# These steer the search for a fix. The releases of a crate that may have to move are URGENT. Those that are
# NEAREST_FIRST are tried from the lowest up, after the others, and those that are SHUNNED are tried last.
URGENT, NEAREST_FIRST, SHUNNED = 256, 512, 1024
# Bits of `dependency_flags`. A FOREIGN dependency is in a registry that the warehouse does not hold.
OPTIONAL, DEFAULT_FEATURES, DEV, FOREIGN, BUILD = 1, 2, 4, 8, 16


class Index:
    """The arrays that hold the loaded releases, their dependencies and their features.

    An array named `..._end` gives where an item's rows end. They begin where the rows of the item before it end.
    """

    text_end: Given
    text_bytes: GivenBytes

    # By a crate's name: its releases, in version order. The first is 0 until the crate is loaded.
    crate_first_release: Given
    crate_release_count: Given

    # By a requirement's text: what `internal.req_bounds` gives.
    req_low: Given
    req_high: Given
    req_first_prerelease: Given
    req_prerelease_count: Given
    prereleases: Given

    # By the text of a feature's value: the `a` of `dep:a` or `a/b`, the `b` or plain name, and whether it is `a?/b`.
    value_alias: Given
    value_feature: Given
    value_weak: GivenBytes

    release_crate: Given
    release_key: Given
    # The numbers of a pre-release's version.
    release_prerelease: Given
    # The lowest release in the same compatible range.
    release_range: Given
    release_links: Given
    release_flags: GivenShorts
    release_rust_version: GivenLongs
    release_published: GivenLongs
    release_declarations_end: Given
    release_features_end: Given

    # Declarations that are alike in every field are one *dependency*, in whichever releases they stand.
    declaration_dependency: Given
    dependency_crate: Given
    dependency_alias: Given
    dependency_req: Given
    dependency_target: Given
    dependency_flags: GivenBytes
    dependency_features_end: Given
    dependency_features: Given

    # A release's features are in the order of their names' numbers.
    feature_name: Given
    feature_values_end: Given
    feature_values: Given


def precedes(s: Index, one: int, other: int) -> bool:
    """Whether the text numbered `one` sorts before the text numbered `other`.

    The numbers themselves depend on the order of loading, so the bytes are compared.
    """
    if one == other or other == 0:
        return False
    if one == 0:
        return True
    left, right = s.text_end[one - 1], s.text_end[other - 1]
    left_end, right_end = s.text_end[one], s.text_end[other]
    while left < left_end and right < right_end:
        if s.text_bytes[left] != s.text_bytes[right]:
            return s.text_bytes[left] < s.text_bytes[right]
        left += 1
        right += 1
    return right < right_end


def release_precedes(s: Index, one: int, other: int) -> bool:
    """Whether the release `one` comes before `other` in Cargo's order of packages: by name, then by version."""
    if s.release_crate[one] == s.release_crate[other]:
        return one < other
    return precedes(s, s.release_crate[one], s.release_crate[other])


def find_feature(s: Index, release: int, name: int) -> int:
    """Returns the number of the release's feature with this name, or 0 if it has none."""
    low, high = s.release_features_end[release - 1], s.release_features_end[release]
    while low < high:
        middle = (low + high) // 2
        if s.feature_name[middle] == name:
            return middle
        if s.feature_name[middle] < name:
            low = middle + 1
        else:
            high = middle
    return 0
