"""The dependencies and features that a package declares, and which dependencies a set of features turns on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from cratehouse.parsing.manifest import Declaration

Features = frozenset[str]
# A dependency that is turned on, with the features that are asked of it, `default` among them.
Need = tuple[Declaration, Features]

# As a feature, this stands for all of them.
ALL = "*"
EVERY_FEATURE = frozenset([ALL])
_ALWAYS_OFFERED = frozenset(["default", ALL, ""])


class Declared:
    def __init__(self, declarations: Sequence[Declaration], features: Mapping[str, Sequence[str]]) -> None:
        self.declarations, self.features = declarations, features
        self.crates = {each.crate for each in declarations}
        self._optional = {each.alias for each in declarations if each.optional}
        self._needs: dict[tuple[Features, bool], list[Need]] = {}

    def has(self, features: Features) -> bool:
        """An entry such as `a/b` is taken on trust."""
        if features <= _ALWAYS_OFFERED:
            return True
        return all(name in self.features or name in _ALWAYS_OFFERED or "/" in name for name in features)

    def needs(self, features: Features, in_lockfile: bool = True) -> list[Need]:
        """In a lockfile `a?/b` turns `a` on. In a build it does not."""
        if (features, in_lockfile) not in self._needs:
            self._needs[features, in_lockfile] = self._activate(features, in_lockfile)
        return self._needs[features, in_lockfile]

    def _activate(self, features: Features, in_lockfile: bool) -> list[Need]:
        enabled = set(self._optional) if ALL in features else set()
        asked = defaultdict(set)
        pending = list(self.features if ALL in features else features)
        seen = set()
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            head, slash, feature = value.partition("/")
            if slash:
                alias = head.removesuffix("?")
                asked[alias].add(feature)
                if alias == head and alias in self._optional:
                    pending.append(alias)
                if alias == head or in_lockfile:
                    enabled.add(alias)
            elif value in self.features:
                pending += self.features[value]
            else:
                # A manifest does not list the feature that an optional dependency makes.
                enabled.add(value.removeprefix("dep:"))
        return [
            (each, _listed(each) | asked[each.alias] if each.alias in asked else _listed(each))
            for each in self.declarations
            if not each.optional or each.alias in enabled
        ]


@lru_cache(1 << 16)
def _listed(declaration: Declaration) -> Features:
    return frozenset([*declaration.features, *["default"] * declaration.default_features])
