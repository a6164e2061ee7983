"""Releases and what they declare, as Python objects. They are made from the crates that the solver has loaded."""

from itertools import repeat
from typing import NamedTuple

from cratehouse.parsing.manifest import Declaration
from cratehouse.resolution.crate_loader import Loader
from cratehouse.resolution.kernel.index import DEFAULT_FEATURES, FOREIGN, INVALID, OPTIONAL, YANKED


class Release(NamedTuple):
    number: int
    crate: str
    version: str
    key: str
    # The number of the lowest release in it.
    compatible_range: int
    is_prerelease: bool
    # Valid and not yanked.
    is_candidate: bool


class Declarations:
    def __init__(self, loader: Loader) -> None:
        self.loader, self.registry = loader, loader.registry
        self._by_dependency: dict[int, Declaration] = {}

    def releases(self, crate: str) -> list[Release]:
        """From the lowest up, without those whose version Cargo cannot read."""
        numbers, text = self.loader.releases_of(crate), self.loader.texts.__getitem__
        versions, keys, ranges, prereleases, flags = (
            self.registry[f"release_{name}"][numbers.start : numbers.stop]
            for name in ("version", "key", "range", "prerelease", "flags")
        )
        rest = ranges.tolist(), (prereleases != 0).tolist(), (flags & (INVALID | YANKED) == 0).tolist()
        found = map(Release, numbers, repeat(crate), map(text, versions.tolist()), map(text, keys.tolist()), *rest)
        return [release for release in found if release.key]

    def signature(self, release: int) -> tuple[bytes, ...]:
        """Equal for releases that declare the same dependencies and features."""
        features = self._rows("release_features_end", release)
        ends = self.registry["feature_values_end"][features.start - 1 : features.stop]
        return (
            self.registry["declaration_dependency"][self._rows("release_declarations_end", release)].tobytes(),
            self.registry["feature_name"][features].tobytes(),
            (ends - ends[0]).tobytes(),
            self.registry["feature_values"][ends[0] : ends[-1]].tobytes(),
        )

    def dependencies(self, release: int) -> list[Declaration]:
        numbers = self.registry["declaration_dependency"][self._rows("release_declarations_end", release)]
        return [self.dependency(number) for number in numbers.tolist()]

    def features(self, release: int) -> dict[str, list[str]]:
        texts, rows = self.loader.texts, self._rows("release_features_end", release)
        ends = self.registry["feature_values_end"][rows.start - 1 : rows.stop].tolist()
        values = [texts[number] for number in self.registry["feature_values"][ends[0] : ends[-1]].tolist()]
        return {
            texts[name]: values[start - ends[0] : end - ends[0]]
            for name, start, end in zip(self.registry["feature_name"][rows].tolist(), ends, ends[1:], strict=False)
        }

    def dependency(self, number: int) -> Declaration:
        if number not in self._by_dependency:
            texts, names = self.loader.texts, ("crate", "alias", "req", "kind", "target", "flags")
            crate, alias, req, kind, target, flags = (
                int(self.registry[f"dependency_{name}"][number]) for name in names
            )
            features = self.registry["dependency_features"][self._rows("dependency_features_end", number)].tolist()
            self._by_dependency[number] = Declaration(
                crate=texts[crate],
                alias=texts[alias],
                req=texts[req],
                kind=texts[kind],
                target=texts[target] if target else None,
                optional=bool(flags & OPTIONAL),
                default_features=bool(flags & DEFAULT_FEATURES),
                features=tuple(texts[feature] for feature in features),
                elsewhere=bool(flags & FOREIGN),
            )
        return self._by_dependency[number]

    def _rows(self, ends: str, item: int) -> slice:
        return slice(*self.registry[ends][item - 1 : item + 1].tolist())
