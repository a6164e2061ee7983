"""Gives each distinct pair of integers a number, under which the search keeps what it has worked out for it."""

from cratehouse.resolution.kernel.index import Index
from cratehouse.resolution.kernel.memory import Cached, CacheFull

# What a pair stands for.
REQUIREMENT, PINNED_REQUIREMENT, FEATURE_LIST, REQUEST, EXPANSION = 1, 2, 3, 4, 5
PROSPECT, FACTS, REFUTATIONS, PINNED_RELEASE = 6, 7, 8, 9
# The first of many kinds, which tell the platforms and the sides of a build apart.
BUILD_EXPANSION = 10


class Cache(Index):
    # A power of two.
    cache_room: int

    pair_count: int
    pair_kind: Cached
    pair_left: Cached
    pair_right: Cached
    # What was worked out for the pair.
    pair_result: Cached
    # A hash table. A slot counts only if its pair points back to it, so emptying the table takes no time.
    slot_pair: Cached
    pair_slot: Cached


def pair(s: Cache, kind: int, left: int, right: int) -> int:
    """Returns the number under which the search's cache keeps a pair of integers, and adds the pair if it is new.

    `kind` says what the two integers stand for, such as a release and the features that are asked of it.
    """
    mixed = left * 1_000_003 + right * 2_038_074_743 + kind * 7_919
    slot = (mixed ^ (mixed >> 17) ^ (mixed >> 34)) & (s.cache_room - 1)
    while True:
        found = s.slot_pair[slot]
        if found == 0 or found > s.pair_count or s.pair_slot[found] != slot:
            break
        if s.pair_left[found] == left and s.pair_right[found] == right and s.pair_kind[found] == kind:
            return found
        slot = (slot + 1) & (s.cache_room - 1)
    # Half of the slots stay free, which keeps the probes short.
    new = next_cached(s, 2 * s.pair_count + 1) // 2
    s.pair_count = new
    s.slot_pair[slot] = new
    s.pair_slot[new] = slot
    s.pair_kind[new] = kind
    s.pair_left[new] = left
    s.pair_right[new] = right
    s.pair_result[new] = 0
    return new


def next_cached(s: Cache, count: int) -> int:
    """Returns the index for a new entry in a cache array with `count` entries, or raises `CacheFull`."""
    if count + 1 >= s.cache_room:
        raise CacheFull
    return count + 1
