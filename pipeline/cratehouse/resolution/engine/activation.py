"""Works out what some features turn on in one package, and what a build of a given lockfile compiles.

It calls the kernel's own functions, so that the answers for a project and for a stored lockfile cannot disagree.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution.engine.state import State
from cratehouse.resolution.kernel.builds import FOR_HOST, FOR_TARGET, SIDES, walk_build
from cratehouse.resolution.kernel.cache import FEATURE_LIST, REQUEST, pair
from cratehouse.resolution.kernel.features import (
    EVERYTHING,
    WITHOUT_DEFAULTS,
    empty_cache,
    mark_optional_aliases,
    reset_aliases,
    turn_on_implied,
    turn_on_requested,
)
from cratehouse.resolution.kernel.lockfiles import Lockfiles
from cratehouse.resolution.kernel.memory import CacheFull
from cratehouse.resolution.model import EVERY_FEATURE, Features
from cratehouse.resolution.platforms import Platforms
from cratehouse.resolution.store.arrays import GrowingArrays


class Activation(NamedTuple):
    """The features that are on in a package, and the dependencies that they turn on."""

    features: Features
    # The dependencies that are on, each with the features that are asked of it, `default` among them.
    needs: list[tuple[Declaration, Features]]


class Locked(NamedTuple):
    """A package of a lockfile, in the kernel's numbers."""

    release: int
    # The features that are asked of a root. Other packages have None.
    features: Features | None
    # Pairs of a declaration and of the place in the lockfile, counted from 1, of a package that satisfies it.
    links: list[tuple[int, int]]


class Unit(NamedTuple):
    """A package as a build compiles it, for the target or for the host."""

    features: Features
    # The indices, in the package's `links`, of the dependencies that it is compiled with.
    links: list[int]


class Activator:
    def __init__(self, arrays: GrowingArrays) -> None:
        self.arrays = arrays
        self._state: State | None = None
        # Half of the cache must hold the features of one package, and one real release has 23,000.
        self._room = {"cache": 1 << 20, "search": 1 << 16}

    def activate(self, release: int, declarations: Sequence[Declaration], features: Features) -> Activation:
        """Returns the features and the dependencies that a lockfile turns on once `features` are asked of a release.

        The release must have all of the `features`.
        """
        arrays, s = self.arrays, self._ready().fields
        first = s.turned_on_count + 1
        reset_aliases(s, release)
        mark_optional_aliases(s, release)
        turn_on_requested(s, release, self._request(s, features))
        turn_on_implied(s, release, first, False)

        needs = []
        for declaration in declarations:
            alias = arrays.numbers[declaration.alias]
            if not declaration.optional or s.alias_enabled[alias]:
                asked, names = list(declaration.features), s.alias_features[alias]
                if declaration.default_features:
                    asked.append("default")
                while names:
                    asked.append(arrays.text(s.pair_right[names]))
                    names = s.pair_left[names]
                needs.append((declaration, frozenset(asked)))
        last, s.turned_on_count = s.turned_on_count, first - 1
        for at in range(first, last + 1):
            s.is_turned_on[s.turned_on[at]] = 0
        return Activation(self._names(s, first, last), needs)

    def build(
        self, lockfile: Sequence[Locked], platforms: Platforms, with_dev: bool, joins_features: bool
    ) -> list[dict[int, Unit]]:
        """Returns the units that a build compiles for the target, and those for the host, by their index in `lockfile`.

        `joins_features` asks for Cargo's resolver 1.
        """
        ends = [0, *accumulate(len(package.links) for package in lockfile)]
        needed = max(SIDES * (len(lockfile) + 2), ends[-1])
        self._room["search"] = max(self._room["search"], 1 << needed.bit_length())
        state = self._ready()
        state.give_platforms(self.arrays, platforms)
        s = state.fields
        s.package_count, s.with_dev, s.joins_features = len(lockfile), with_dev, joins_features
        try:
            for place, (release, features, links) in enumerate(lockfile, 1):
                s.package_release[place], s.package_last_link[place] = release, ends[place]
                s.package_request[place] = 0 if features is None else self._request(s, features)
                for link, (declaration, child) in enumerate(links, ends[place - 1] + 1):
                    s.link_declaration[link], s.link_package[link] = declaration, child
            walk_build(s)
        except CacheFull:
            self._room["cache"] *= 4
            return self.build(lockfile, platforms, with_dev, joins_features)

        def unit(index: int, side: int, expansion: int) -> Unit:
            sides = s.link_sides[ends[index] + 1 : ends[index + 1] + 1]
            first, last = s.expansion_last_feature[expansion - 1] + 1, s.expansion_last_feature[expansion]
            return Unit(self._names(s, first, last), [at for at, bits in enumerate(sides) if bits & 1 << side])

        return [
            {
                index: unit(index, side, expansion)
                for index in range(len(lockfile))
                if (expansion := s.unit_expansion[SIDES * (index + 1) + side])
            }
            for side in (FOR_TARGET, FOR_HOST)
        ]

    def _request(self, s: Lockfiles, features: Features) -> int:
        if features == EVERY_FEATURE:
            return pair(s, REQUEST, 0, EVERYTHING)
        names = 0
        for name in features:
            names = pair(s, FEATURE_LIST, names, self.arrays.numbers[name])
        return pair(s, REQUEST, names, WITHOUT_DEFAULTS)

    def _names(self, s: Lockfiles, first: int, last: int) -> Features:
        """Returns the names of the features in `s.turned_on`, from the index `first` up to `last`."""
        return frozenset(self.arrays.text(s.feature_name[s.turned_on[at]]) for at in range(first, last + 1))

    def _ready(self) -> State:
        """Returns the kernel's memory, with access to all crates loaded so far and at least half of its cache free."""
        sizes = self._room | self.arrays.sizes()
        if not self._state or self._state.sizes != sizes:
            self._state = State(sizes, compiled=False)
        self._state.give(self.arrays.named)
        s = self._state.fields
        if max(2 * s.pair_count, s.turned_on_count, s.need_count) > s.cache_room // 2:
            empty_cache(s)
        return self._state
