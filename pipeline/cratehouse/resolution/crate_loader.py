"""Turns crates into the arrays of a `Registry`. A crate is loaded once, with all of its releases."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cratehouse.common.database import Connection
from cratehouse.resolution.kernel import index
from cratehouse.resolution.reading import Crates, read_bounds, read_in_chunks
from cratehouse.resolution.registry import Registry
from cratehouse.resolution.scans import Scan
from cratehouse.resolution.workspace import FIELDS, Array

_RESULT_ARRAYS = (
    *("release_version", "release_invalid_reason", "declaration_position"),
    *("dependency_kind", "dependency_target"),
)
_BY_TEXT = (
    *("crate_first_release", "crate_release_count", "value_alias", "value_feature", "value_weak"),
    *("req_low", "req_high", "req_first_prerelease", "req_prerelease_count"),
)


def rust_version_key(text: str) -> int:
    """Cargo reads a `rust_version` as a caret requirement on the compiler, which no compiler meets if it is 0.x."""
    numbers = [*text.split("."), "0", "0"][:3]
    if not all(number.strip().isdecimal() for number in numbers):
        return 0
    major, minor, patch = (min(int(number), 2**20 - 1) for number in numbers)
    return major << 40 | minor << 20 | patch if major else 2**62


class Bounds(NamedTuple):
    """What `internal.req_bounds` gives for a requirement."""

    low: str
    high: str
    prerelease_numbers: list[str]

    def hold(self, key: str) -> bool:
        """`internal.within`, for a version's key."""
        return self.low <= key < self.high and ("~" in key or key.partition("-")[0] in self.prerelease_numbers)


class Loader:
    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        given = {name: field.dtype for name, field in FIELDS.items() if field and name in index.Index.__annotations__}
        dtypes = given | dict.fromkeys(_RESULT_ARRAYS, "int32")
        # Row 0 of each array stands for none, so the first real row begins at 1.
        self.registry = Registry({name: np.zeros(1024, dtype) for name, dtype in dtypes.items()})
        self.lengths = dict.fromkeys(dtypes, 1)
        for name in dtypes:
            self.registry[name][0] = name.endswith("_end")
        self.numbers: dict[str | None, int] = {None: 0}
        self.texts = [""]
        self._loaded: set[str] = set()
        self._releases_by_version: dict[str, dict[str, int]] = {}
        self._bounds: dict[str, Bounds | None] = {}
        self.number_texts(["default"])
        # The digests of the dependencies, sorted, and the number of each.
        self._digests, self._dependencies = np.zeros(1, np.uint64), np.zeros(1, np.int32)

    def is_loaded(self, crate: str) -> bool:
        return crate in self._loaded

    def releases_of(self, crate: str) -> range:
        return self.registry.releases_of(self.numbers.get(crate, 0))

    def find_release(self, crate: str, version: str) -> int:
        """0 if the crate has no such release."""
        if not self._releases_by_version.get(crate):
            releases = self.releases_of(crate)
            versions = self.registry["release_version"][releases.start : releases.stop].tolist()
            self._releases_by_version[crate] = dict(zip(map(self.texts.__getitem__, versions), releases, strict=True))
        return self._releases_by_version[crate].get(version, 0)

    def find_releases(self, crates: Sequence[str], versions: Sequence[str]) -> Array:
        """`find_release` for many. Each of them must be loaded."""
        owners, numbers = (self.registry[name][: self.lengths[name]] for name in ("release_crate", "release_version"))
        wanted = self.number_texts(crates).astype(np.int64) << 32 | self.number_texts(versions)
        # `to_numpy` refuses a NULL. The compiled kernel would take it for a release and read past its arrays.
        return np.asarray(pc.index_in(wanted, pa.array(owners.astype(np.int64) << 32 | numbers)).to_numpy())

    def bounds_of(self, db: Connection, req: str) -> Bounds | None:
        """None for an invalid requirement."""
        if req not in self._bounds:
            self.load_reqs(db, [req])
            names = ("low", "high", "first_prerelease", "prerelease_count")
            low, high, first, count = (self.registry[f"req_{name}"][self.numbers[req]] for name in names)
            named = [self.texts[number] for number in self.registry["prereleases"][first : first + count]]
            self._bounds[req] = Bounds(self.texts[low], self.texts[high], named) if high else None
        return self._bounds[req]

    def load(self, db: Connection, crates: Iterable[str], only_versions: Mapping[str, str] = {}) -> None:
        """Of a crate in `only_versions` only that release is loaded, which will do if nothing depends on the crate."""
        if names := sorted(set(crates).difference(self._loaded)):
            self.number_texts(names)
            for chunk in read_in_chunks(db, names, self.scan, only_versions):
                self._add(db, chunk)

    def _add(self, db: Connection, crates: Crates) -> None:
        first, count = self.lengths["release_crate"], len(crates.releases)
        self._add_declarations(db, crates.declarations, count)
        self._add_features(crates.features, count)
        owners = self._add_releases(crates.releases)
        names = self.number_texts(crates.names)
        distinct, starts, counts = np.unique(owners, return_index=True, return_counts=True)
        self.registry["crate_release_count"][distinct] = counts
        self.registry.most_releases_of_a_crate = int(counts.max(initial=self.registry.most_releases_of_a_crate))
        # A crate that the warehouse lacks is loaded too, with no releases.
        self.registry["crate_first_release"][names] = first
        self.registry["crate_first_release"][distinct] = first + starts
        self._loaded.update(crates.names)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for name, array in self.registry.arrays.items():
            np.save(folder / name, array[: len(self.numbers) if name in _BY_TEXT else self.lengths[name]])

    def number_texts(self, texts: Sequence[str | None]) -> Array:
        numbers = self.numbers
        new = [text for text in dict.fromkeys(texts) if text is not None and text not in numbers]
        if new:
            encoded = [text.encode() for text in new]
            self.append_lists("text_end", "text_bytes", [*map(len, encoded)], np.frombuffer(b"".join(encoded), "uint8"))
            numbers.update(zip(new, range(len(numbers), len(numbers) + len(new)), strict=True))
            self.texts += new
            for name in _BY_TEXT:
                self._reserve(name, len(numbers))
        return np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))

    def _number_column(self, column: pa.ChunkedArray) -> Array:
        distinct, places = _distinct(column)
        return self.number_texts(distinct)[places]

    def _add_releases(self, releases: pa.Table) -> Array:
        """Returns each release's crate."""
        crates, ranges = self._number_column(releases["crate"]), _distinct(releases["compatible_range"])[1]
        begins_range = np.ones(len(releases), bool)
        begins_range[1:] = (crates[1:] != crates[:-1]) | (ranges[1:] != ranges[:-1])
        numbers = self.lengths["release_crate"] + np.arange(len(releases))
        self.append("release_range", np.maximum.accumulate(numbers * begins_range))
        self.append("release_crate", crates)
        self.append("release_key", self._number_column(releases["version_key"]))
        for column in ("version", "prerelease", "links", "invalid_reason"):
            self.append(f"release_{column}", self._number_column(releases[column]))
        for column in ("flags", "published"):
            self.append(f"release_{column}", releases[column].to_numpy())
        distinct, places = _distinct(releases["rust_version"])
        self.append("release_rust_version", np.array([rust_version_key(text or "") for text in distinct])[places])
        return crates

    def _add_declarations(self, db: Connection, declarations: pa.Table, release_count: int) -> None:
        owners, positions = declarations["release"].to_numpy(), declarations["position"].to_numpy()
        order = np.argsort(owners << 32 | positions, kind="stable")
        lists = np.bincount(owners, minlength=release_count), self._number_dependencies(db, declarations)[order]
        self.append_lists("release_declarations_end", "declaration_dependency", *lists)
        self.append("declaration_position", positions[order])

    def _number_dependencies(self, db: Connection, declarations: pa.Table) -> Array:
        """Most declarations repeat from release to release, and only the first of each is looked at."""
        encoded = declarations["digest"].combine_chunks().dictionary_encode()
        digests, places = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
        examples = np.empty(len(digests), np.int64)
        examples[places] = np.arange(len(places))
        found = np.searchsorted(self._digests, digests, side="right")
        numbers: Array = self._dependencies[found - 1]
        new = np.flatnonzero(self._digests[found - 1] != digests)
        numbers[new] = self.lengths["dependency_crate"] + np.arange(len(new))
        self._add_dependencies(db, declarations.take(examples[new]))
        new = new[np.argsort(digests[new])]
        self._digests = np.insert(self._digests, found[new], digests[new])
        self._dependencies = np.insert(self._dependencies, found[new], numbers[new])
        return np.asarray(numbers.take(places))

    def _add_dependencies(self, db: Connection, rows: pa.Table) -> None:
        self.append("dependency_crate", self._number_column(rows["dependency"]))
        self.append("dependency_flags", rows["flags"].to_numpy())
        for column in ("alias", "req", "kind", "target"):
            self.append(f"dependency_{column}", self._number_column(rows[column]))
        self.load_reqs(db, _distinct(rows["req"])[0])
        # Cargo drops an empty name from a dependency's features.
        names = pc.list_flatten(rows["features"])
        named = pc.not_equal(names, "")
        lengths = np.bincount(pc.list_parent_indices(rows["features"]).filter(named), minlength=len(rows))
        self.append_lists(
            "dependency_features_end", "dependency_features", lengths, self._number_column(names.filter(named))
        )

    def load_reqs(self, db: Connection, reqs: list[str]) -> None:
        numbers = self.number_texts(reqs)
        new = self.registry["req_high"][numbers] == 0
        if not new.any():
            return
        bounds = read_bounds(db, list(compress(reqs, new)))
        numbers, counts = numbers[new], _lengths(bounds["prerelease_numbers"])
        starts = self.lengths["prereleases"] + np.cumsum(counts) - counts
        self.append("prereleases", self._number_column(pc.list_flatten(bounds["prerelease_numbers"])))
        low, high = self._number_column(bounds["low"]), self._number_column(bounds["high"])
        for name, values in (("first_prerelease", starts), ("prerelease_count", counts), ("low", low), ("high", high)):
            self.registry[f"req_{name}"][numbers] = values

    def _add_features(self, features: pa.Table, release_count: int) -> None:
        owners, names = features["release"].to_numpy(), self._number_column(features["feature"])
        order = np.argsort(owners << 32 | names, kind="stable")
        self.append_lists(
            "release_features_end", "feature_name", np.bincount(owners, minlength=release_count), names[order]
        )
        distinct, places = _distinct(pc.list_flatten(features["enables"]))
        lists = _take_lists(_lengths(features["enables"]), self.number_values(distinct)[places], order)
        self.append_lists("feature_values_end", "feature_values", *lists)

    def number_values(self, values: Sequence[str]) -> Array:
        """`number_texts`, for what features enable."""
        numbers = self.number_texts(values)
        new = np.flatnonzero((self.registry["value_alias"][numbers] | self.registry["value_feature"][numbers]) == 0)
        if len(new):
            aliases, enabled, weak = zip(*(take_value_apart(values[at]) for at in new.tolist()), strict=True)
            parts = {"weak": weak, "alias": self.number_texts(aliases), "feature": self.number_texts(enabled)}
            for name, part in parts.items():
                self.registry[f"value_{name}"][numbers[new]] = part
        return numbers

    def append_lists(self, ends: str, items: str, lengths: Array | list[int], values: Array | list[int]) -> None:
        self.append(ends, self.lengths[items] + np.cumsum(lengths))
        self.append(items, values)

    def append(self, name: str, values: Array | list[int]) -> None:
        start = self.lengths[name]
        self._reserve(name, start + len(values))
        self.registry[name][start : start + len(values)] = values
        self.lengths[name] += len(values)

    def _reserve(self, name: str, length: int) -> None:
        old = self.registry[name]
        if length > len(old):
            self.registry.arrays[name] = np.zeros(1 << length.bit_length(), old.dtype)
            self.registry[name][: len(old)] = old


def take_value_apart(value: str) -> tuple[str | None, str | None, bool]:
    """The alias, the feature and whether it is weak, of `a/b`, `a?/b`, `dep:a` or a plain feature."""
    head, slash, feature = value.partition("/")
    if slash:
        return head.removesuffix("?"), feature, head.endswith("?")
    return (value.removeprefix("dep:"), None, False) if value.startswith("dep:") else (None, value, False)


def _distinct(column: pa.ChunkedArray) -> tuple[list[str], Array]:
    """The distinct values, NULL included, and each row's place among them."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _lengths(lists: pa.ChunkedArray) -> Array:
    return np.asarray(pc.list_value_length(lists).fill_null(0))


def _take_lists(lengths: Array, values: Array, rows: Array) -> tuple[Array, Array]:
    """Chooses `rows` of the lists that have these `lengths` and `values`."""
    chosen = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), values).take(rows)
    return lengths[rows], chosen.flatten().to_numpy()
