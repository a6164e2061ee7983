"""Releases and what they declare, as Python objects. They are made from the crates that the solver has loaded."""

from functools import cache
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


class Declarations:
    def __init__(self, loader: Loader) -> None:
        self.loader, self.registry = loader, loader.registry
        self.dependency = cache(self._dependency)

    def candidates(self, crate: str) -> list[Release]:
        """The releases that are valid and not yanked, from the lowest up."""
        numbers, text = self.loader.releases_of(crate), self.loader.texts.__getitem__
        versions, keys, ranges, prereleases, flags = (
            self.registry[f"release_{name}"][numbers.start : numbers.stop].tolist()
            for name in ("version", "key", "range", "prerelease", "flags")
        )
        rows = zip(numbers, repeat(crate), map(text, versions), map(text, keys), ranges, map(bool, prereleases))
        return [Release._make(row) for row, bits in zip(rows, flags, strict=True) if not bits & (INVALID | YANKED)]

    def key(self, release: int) -> str:
        number: int = self.registry["release_key"].item(release)
        return self.loader.texts[number]

    def dependencies(self, release: int) -> list[Declaration]:
        numbers = self.registry["declaration_dependency"][self._rows("release_declarations_end", release)]
        return list(map(self.dependency, numbers.tolist()))

    def features(self, release: int) -> dict[str, list[str]]:
        texts, rows = self.loader.texts, self._rows("release_features_end", release)
        ends = self.registry["feature_values_end"][rows.start - 1 : rows.stop].tolist()
        values = [texts[number] for number in self.registry["feature_values"][ends[0] : ends[-1]].tolist()]
        return {
            texts[name]: values[start - ends[0] : end - ends[0]]
            for name, start, end in zip(self.registry["feature_name"][rows].tolist(), ends, ends[1:], strict=False)
        }

    def _rows(self, ends: str, item: int) -> slice:
        array = self.registry.arrays[ends]
        return slice(array.item(item - 1), array.item(item))

    def _dependency(self, number: int) -> Declaration:
        texts, arrays = self.loader.texts, self.registry.arrays
        flags = arrays["dependency_flags"].item(number)
        features = arrays["dependency_features"][self._rows("dependency_features_end", number)].tolist()
        return Declaration(
            crate=texts[arrays["dependency_crate"].item(number)],
            alias=texts[arrays["dependency_alias"].item(number)],
            req=texts[arrays["dependency_req"].item(number)],
            kind=texts[arrays["dependency_kind"].item(number)],
            target=texts[target] if (target := arrays["dependency_target"].item(number)) else None,
            optional=bool(flags & OPTIONAL),
            default_features=bool(flags & DEFAULT_FEATURES),
            features=tuple(map(texts.__getitem__, features)),
            elsewhere=bool(flags & FOREIGN),
        )
