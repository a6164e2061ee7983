"""A project's locked versions, patches and Rust versions, in the form that the solver's search reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cratehouse.resolution.store.arrays import Array, Flags


class Patch(NamedTuple):
    """A package that stands in for a crate's releases, as one named in `[patch]` does.

    The solver refers to each text by a number. `crate`, `key` and `prerelease` are such numbers: for the crate's name,
    for the version's sort key, and for the major, minor and patch part of that key if the version is a pre-release.
    """

    release: int
    crate: int
    key: int
    prerelease: int
    # The registry's compatible range that it occupies, or 0.
    compatible_range: int


class Locks(NamedTuple):
    """What steers one resolution: an existing lockfile, patches, Rust versions, or a release that counts as yanked."""

    flags: Flags
    # The lockfile's edges, as the kernel's `locked_edges`.
    edges: Array | tuple[()] = ()
    # Pairs of a release and its `--precise` replacement.
    precise: Sequence[tuple[int, int]] = ()
    has_lockfile: bool = False
    patches: Sequence[Patch] = ()
    newer_rusts: Sequence[int] = ()
    # These ask for the search in `kernel/fixes.py`, and have it rule out what needs a newer Rust.
    is_fix: bool = False
    requires_rust: bool = False

    def arrays(self) -> dict[str, Array]:
        """Returns the arrays for the solver. Those that are empty are left out, since their count is 0."""
        columns = dict(zip(("precise_old", "precise_new"), zip(*self.precise, strict=True), strict=False))
        names = ("patch_release", "patch_crate", "patch_key", "patch_prerelease")
        columns |= dict(zip(names, zip(*self.patches, strict=True), strict=False))
        named = {"locked_edges": self.edges, "newer_rusts": self.newer_rusts, **columns}
        return {name: np.asarray(values) for name, values in named.items() if len(values)}

    def counts(self) -> dict[str, int]:
        """Returns the lengths of those arrays, and the other settings, as integers for the solver."""
        return {
            "locked_edge_count": len(self.edges),
            "precise_count": len(self.precise),
            "patch_count": len(self.patches),
            "newer_rust_count": len(self.newer_rusts),
            "has_lockfile": int(self.has_lockfile),
            "is_fix": int(self.is_fix),
            "requires_rust": int(self.requires_rust),
        }


NO_LOCKS = Locks([])
