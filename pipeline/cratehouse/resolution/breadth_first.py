"""Many breadth-first searches at once, on sorted arrays. No two searches may share a place."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

# Their arrays then fit the processor's cache.
_STARTS_AT_ONCE = 1000


class Found(NamedTuple):
    places: np.ndarray
    depths: np.ndarray
    # The lowest place of the depth before that leads to each.
    origins: np.ndarray


def breadth_first(starts: np.ndarray, follow: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> Found:
    """Breadth first from the sorted `starts`, which come first in the result.

    `follow` gives each way on from some places: the position that it leaves, and the place where it ends.
    """
    levels = [Found(starts, np.zeros_like(starts), starts)]
    for block in range(0, len(starts), _STARTS_AT_ONCE):
        seen = frontier = starts[block : block + _STARTS_AT_ONCE]
        for depth in count(1):
            origin, places = follow(frontier)
            bits = len(frontier).bit_length()
            ways = np.sort(places << bits | origin)
            places = ways >> bits
            firsts = np.flatnonzero(np.append(True, places[1:] != places[:-1])[: len(places)])
            new = firsts.compress(~look_up(places.take(firsts), seen)[1])
            if not len(new):
                break
            frontier, origins = places.take(new), frontier.take(ways.take(new) & ((1 << bits) - 1))
            levels.append(Found(frontier, np.full_like(frontier, depth), origins))
            # A stable sort merges two sorted runs in one pass.
            seen = np.sort(np.concatenate([seen, frontier]), kind="stable")
    return Found(*map(np.concatenate, zip(*levels, strict=True)))


def spans(first: np.ndarray, beyond: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row for each number from `first[i]` up to `beyond[i]`: its `i`, and the number."""
    lengths = beyond - first
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, (beyond - lengths.cumsum())[owner] + np.arange(len(owner))


def look_up(wanted: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of each wanted number among the sorted `known`, and whether it is there."""
    found = np.searchsorted(known, wanted)
    return found, known.take(found, mode="clip") == wanted
