"""Allocates the memory in which the solver searches, whether it runs as plain Python or compiled."""

import ctypes
import mmap
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from cratehouse.resolution.kernel.features import empty_cache
from cratehouse.resolution.kernel.lockfiles import Lockfiles
from cratehouse.resolution.platforms import Platforms
from cratehouse.resolution.store.arrays import Array, Arrays


class ArrayField(NamedTuple):
    dtype: str
    # What decides its length. None for an array that is given.
    sized_by: str | None


# Every field of the kernel's state. An integer has no `ArrayField`.
FIELDS = {
    name: None if kind is int else ArrayField(*kind.__metadata__)
    for name, kind in get_type_hints(Lockfiles, include_extras=True).items()
}
_MANY_RELEASES = 500_000


class _Struct(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in FIELDS]


class State:
    """Allocates the arrays and integers in which the solver's search works.

    The search's functions take the attribute `fields` as their argument `s`. `sizes` has the length of each kind of
    array that `kernel/memory.py` declares.
    """

    def __init__(self, sizes: Mapping[str, int], compiled: bool) -> None:
        self.sizes, self.compiled = sizes, compiled
        # The arrays in the search's types, and as they were given.
        self.arrays: dict[str, Array] = {}
        self._given: dict[str, Array] = {}
        fields: Any = _Struct() if compiled else Lockfiles()
        self.fields = fields
        for place, (name, array) in enumerate(FIELDS.items()):
            if not array:
                setattr(self.fields, name, 0)
            elif array.sized_by:
                is_scattered = sizes["releases"] > _MANY_RELEASES and array.sized_by != "search"
                self.give({name: _zeros(sizes[array.sized_by], array.dtype, place, is_scattered)})
        self.fields.cache_room, self.fields.search_room = sizes["cache"], sizes["search"]
        empty_cache(self.fields)

    def give(self, arrays: Mapping[str, Array]) -> None:
        """Lets the solver's search use these arrays, by name. A name that the search does not declare is ignored."""
        for name, values in arrays.items():
            if values is not self._given.get(name) and (field := FIELDS.get(name)):
                self._given[name] = values
                self.arrays[name] = array = np.ascontiguousarray(values, field.dtype)
                # Python reads a memoryview twice as fast as an array, and gets integers that cannot overflow.
                setattr(self.fields, name, array.ctypes.data if self.compiled else array.data)

    def give_platforms(self, arrays: Arrays, platforms: Platforms) -> None:
        """Tells the kernel which of the loaded dependencies a build for these platforms leaves out."""
        self.fields.platforms = platforms.number
        if not platforms.number:
            return
        misses = np.zeros(self.sizes["texts"], np.uint8)
        for number in arrays.targets():
            target = arrays.text(number)
            misses[number] = sum(1 << side for side, own in enumerate(platforms) if own and not own.matches(target))
        self.give({"target_misses": misses})


def _zeros(length: int, dtype: str, place: int, is_scattered: bool) -> Array:
    """Returns an array of zeros that takes memory only where it is written, and gives it back when dropped.

    `place` makes each array start at another cache line. If all began a page, their Nth elements would evict each
    other.
    """
    offset = 64 * place
    memory = mmap.mmap(-1, offset + length * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    if is_scattered:
        # Large pages take a fifth off a search of the whole registry. Not every system has them.
        with suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype, length, offset)
