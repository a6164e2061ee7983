"""Works out what an existing lockfile holds in place, as `cargo update` does."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.resolution.kernel.index import LOCKED, PREFERRED
from cratehouse.resolution.store.arrays import Array


class Patch(NamedTuple):
    """A package that stands in for a crate's releases, as one named in `[patch]` does.

    `crate`, `key` and `prerelease` are numbers of texts: the crate's name, the version's key and a pre-release's
    numbers.
    """

    release: int
    crate: int
    key: int
    prerelease: int
    # The registry's compatible range that it occupies, or 0.
    compatible_range: int


@dataclass(frozen=True)
class Locks:
    """The limits on one search: an existing lockfile, patches, Rust versions, or a release that counts as yanked."""

    # Bits to add to the flags of releases.
    flags: Mapping[int, int]
    # Pairs of a parent and the release that it is locked to, and of a release and its `--precise` replacement.
    edges: Sequence[tuple[int, int]] = ()
    precise: Sequence[tuple[int, int]] = ()
    has_lockfile: bool = False
    patches: Sequence[Patch] = ()
    newer_rusts: Sequence[int] = ()

    def arrays(self) -> dict[str, Array]:
        """Returns the lists as arrays, under the names that the kernel has for them."""
        edges, precise = (np.array(pairs).reshape(-1, 2).T for pairs in (self.edges, self.precise))
        names = ["locked_parent", "locked_child", "precise_old", "precise_new", "newer_rusts"]
        names += ["patch_release", "patch_crate", "patch_key", "patch_prerelease"]
        patches = np.array(self.patches).reshape(-1, len(Patch._fields)).T[:4]
        return dict(zip(names, (*edges, *precise, np.array(self.newer_rusts), *patches), strict=True))

    def counts(self) -> dict[str, int]:
        """Returns the lengths of the lists, under the names that the kernel has for them."""
        lists = {
            "locked_edge": self.edges,
            "precise": self.precise,
            "patch": self.patches,
            "newer_rust": self.newer_rusts,
        }
        return {f"{name}_count": len(items) for name, items in lists.items()} | {"has_lockfile": int(self.has_lockfile)}


NO_LOCKS = Locks({})


def locks_of(
    lockfile: Lockfile,
    releases: Mapping[Package, int],
    updated: Collection[Package],
    patches: Collection[Package],
    is_edited: bool,
) -> tuple[dict[int, int], list[tuple[int, int]]]:
    """Returns the flags and the edges that hold a lockfile in place while the `updated` packages move.

    All other packages are preferred, and those that no updated package leads to are locked. After an edit of the
    manifests, Cargo locks none. `releases` has the solver's number for each package.
    """
    unlocked = {
        0,
        *(releases[package] for package in (lockfile.dependencies if is_edited else lockfile.below(updated))),
    }
    flags = dict.fromkeys(releases.values(), PREFERRED | LOCKED) | dict.fromkeys(unlocked, PREFERRED)
    for release in (0, *(releases[package] for package in updated)):
        flags.pop(release, None)
    # An edge matters only if it leads to a patch, or to a crate of which the lockfile has several releases.
    counts = Counter(package.crate for package in lockfile.dependencies)
    namesakes = {package for package in lockfile.dependencies if counts[package.crate] > 1} | {*patches}
    edges = [
        (releases[parent], releases[child])
        for parent, children in lockfile.dependencies.items()
        for child in children
        if child in namesakes and releases[parent] not in unlocked and releases[child] not in unlocked
    ]
    return flags, edges
