"""Has the kernel say what some features turn on in one package, so that a build and a search follow the same code."""

from collections.abc import Sequence
from typing import NamedTuple

from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution.engine.state import State
from cratehouse.resolution.kernel.cache import FEATURE_LIST, REQUEST, pair
from cratehouse.resolution.kernel.features import (
    EVERYTHING,
    WITHOUT_DEFAULTS,
    empty_cache,
    reset_aliases,
    turn_on_implied,
    turn_on_requested,
)
from cratehouse.resolution.model import EVERY_FEATURE, Features
from cratehouse.resolution.store.arrays import GrowingArrays

# No search runs here. The cache holds one package's features, of which a real release has 23,000.
_ROOM = {"cache": 1 << 20, "search": 1}


class Activation(NamedTuple):
    features: Features
    # The dependencies that are on, each with the features that are asked of it, `default` among them.
    needs: list[tuple[Declaration, Features]]


class Activator:
    def __init__(self, arrays: GrowingArrays) -> None:
        self._arrays = arrays
        self._state: State | None = None
        self._generation = 0

    def activate(
        self, release: int, declarations: Sequence[Declaration], features: Features, for_build: bool
    ) -> Activation:
        """`declarations` are those of the release that count, and the release must have the `features`."""
        arrays, s = self._arrays, self._ready().fields
        names, is_every = 0, features == EVERY_FEATURE
        for name in () if is_every else features:
            names = pair(s, FEATURE_LIST, names, arrays.numbers[name])
        aliases = [arrays.numbers[each.alias] for each in declarations]
        reset_aliases(s, release)
        # `a/b` turns the feature `a` on only where the optional dependency `a` counts.
        for each in arrays.declarations(release):
            s.alias_optional[arrays.numbers[each.alias]] = 0
        for each, alias in zip(declarations, aliases, strict=True):
            s.alias_optional[alias] |= each.optional
        turn_on_requested(s, release, pair(s, REQUEST, names, EVERYTHING if is_every else WITHOUT_DEFAULTS))
        turn_on_implied(s, release, 1, for_build)

        needs = []
        for each, alias in zip(declarations, aliases, strict=True):
            if not each.optional or s.alias_enabled[alias]:
                asked, names = [*each.features, *["default"] * each.default_features], s.alias_features[alias]
                while names:
                    asked.append(arrays.text(s.pair_right[names]))
                    names = s.pair_left[names]
                needs.append((each, frozenset(asked)))
        turned_on = s.turned_on[1 : s.turned_on_count + 1].tolist()
        for feature in turned_on:
            s.is_turned_on[feature] = 0
        return Activation(frozenset(arrays.text(s.feature_name[feature]) for feature in turned_on), needs)

    def _ready(self) -> State:
        if not self._state or self._generation != self._arrays.generation:
            sizes = _ROOM | self._arrays.sizes()
            if not self._state or self._state.sizes != sizes:
                self._state = State(sizes, compiled=False)
            self._state.give(self._arrays.named)
            self._generation = self._arrays.generation
        empty_cache(self._state.fields)
        return self._state
