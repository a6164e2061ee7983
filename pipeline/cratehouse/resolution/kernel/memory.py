"""The kinds of array that the search declares. `engine/state.py` allocates them, filled with zeros."""

from collections.abc import MutableSequence
from typing import Annotated

_Array = MutableSequence[int]

# Filled before the search starts.
Given = Annotated[_Array, "int32", None]
GivenBytes = Annotated[_Array, "uint8", None]
GivenShorts = Annotated[_Array, "uint16", None]
GivenLongs = Annotated[_Array, "int64", None]

# One element for each text, release, dependency or feature that is loaded.
PerText = Annotated[_Array, "int32", "texts"]
PerRelease = Annotated[_Array, "int32", "releases"]
PerDependency = Annotated[_Array, "int32", "dependencies"]
PerFeature = Annotated[_Array, "uint8", "features"]

# As long as `cache_room`, and kept from root to root.
Cached = Annotated[_Array, "int32", "cache"]
# As long as `search_room`.
Stack = Annotated[_Array, "int32", "search"]


class CacheFull(Exception):
    """Raised when the search's cache is full. The search must start again with an empty or a larger one."""


class SearchFull(Exception):
    """Raised when a stack of the search is full. The search must start again with larger ones."""


class OutOfSteps(Exception):
    """Raised when the solver has tried as many releases as the caller allowed for all its lockfiles together."""
