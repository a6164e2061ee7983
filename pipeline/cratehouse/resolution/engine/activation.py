"""Works out what some features turn on in one package.

It calls the solver's own functions, so that a build and a search cannot disagree.
"""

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

# No search runs here. The cache must hold the features of one package, and one real release has 23,000.
_ROOM = {"cache": 1 << 20, "search": 1}


class Activation(NamedTuple):
    """The features that are on in a package, and the dependencies that they turn on."""

    features: Features
    # The dependencies that are on, each with the features that are asked of it, `default` among them.
    needs: list[tuple[Declaration, Features]]


class Activator:
    def __init__(self, arrays: GrowingArrays) -> None:
        self._arrays = arrays
        self._state: State | None = None

    def activate(
        self, release: int, declarations: Sequence[Declaration], features: Features, for_build: bool
    ) -> Activation:
        """Returns the features and the dependencies that are on once `features` are asked of a release.

        Only the given `declarations` count, and the release must have all of the `features`. With `for_build`, a
        feature `a?/b` does not turn `a` on.
        """
        arrays, s = self._arrays, self._ready().fields
        names, is_every = 0, features == EVERY_FEATURE
        for name in () if is_every else features:
            names = pair(s, FEATURE_LIST, names, arrays.numbers[name])
        aliases = [arrays.numbers[declaration.alias] for declaration in declarations]
        reset_aliases(s, release)
        # `a/b` turns the feature `a` on only where the optional dependency `a` counts.
        for declaration in arrays.declarations(release):
            s.alias_optional[arrays.numbers[declaration.alias]] = 0
        for declaration, alias in zip(declarations, aliases, strict=True):
            s.alias_optional[alias] |= declaration.optional
        turn_on_requested(s, release, pair(s, REQUEST, names, EVERYTHING if is_every else WITHOUT_DEFAULTS))
        turn_on_implied(s, release, 1, for_build)

        needs = []
        for declaration, alias in zip(declarations, aliases, strict=True):
            if not declaration.optional or s.alias_enabled[alias]:
                asked, names = list(declaration.features), s.alias_features[alias]
                if declaration.default_features:
                    asked.append("default")
                while names:
                    asked.append(arrays.text(s.pair_right[names]))
                    names = s.pair_left[names]
                needs.append((declaration, frozenset(asked)))
        turned_on = s.turned_on[1 : s.turned_on_count + 1].tolist()
        for feature in turned_on:
            s.is_turned_on[feature] = 0
        return Activation(frozenset(arrays.text(s.feature_name[feature]) for feature in turned_on), needs)

    def _ready(self) -> State:
        """Returns the solver's memory, with its cache emptied and with access to all crates loaded so far."""
        sizes = _ROOM | self._arrays.sizes()
        if not self._state or self._state.sizes != sizes:
            self._state = State(sizes, compiled=False)
        self._state.give(self._arrays.named)
        empty_cache(self._state.fields)
        return self._state
