"""Keeps the loaded crates in the integer arrays that the solver searches, which `kernel/index.py` declares.

Outside the kernel, only this module knows their layout.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cratehouse.parsing.manifest import Declaration
from cratehouse.parsing.rust_version import RustVersion, parse_rust_version
from cratehouse.resolution.kernel.index import DEFAULT_FEATURES, FOREIGN, INVALID, OPTIONAL, YANKED, Index
from cratehouse.resolution.model import Release

Array = NDArray[Any]
# Pairs of some release numbers and the bits to add to their flags.
Flags = Sequence[tuple[Array | Sequence[int], int]]

# The publish time of a release that has none.
UNDATED = -(2**63)
# The solver names a project's own package NAME, this mark and a number, so that no crate has the same name.
OWN_MARK = "\0"

_DTYPES = {name: kind.__metadata__[0] for name, kind in get_type_hints(Index, include_extras=True).items()}
# The search does not read these arrays. They are needed to report its results.
_DTYPES |= dict.fromkeys(("release_version", "release_invalid_reason", "dependency_kind"), "int32")
_BY_TEXT = [name for name in _DTYPES if name.startswith(("crate_", "value_", "req_"))]


class ReleaseRows(NamedTuple):
    """The dependencies or the features of some releases, as rows that several releases may share."""

    rows: pa.Table
    # One element for each row of each release, in the order of the releases: the release, and the index in `rows`.
    releases: Array
    places: Array

    @classmethod
    def of(cls, rows: pa.Table) -> "ReleaseRows":
        """Groups rows by their column `release`, and orders each group by `position` if there is such a column."""
        releases = rows["release"].to_numpy()
        positions = rows["position"].to_numpy() if "position" in rows.column_names else 0
        order = np.argsort(releases << 32 | positions, kind="stable")
        return cls(rows, releases[order], order)


class Crates(NamedTuple):
    """The releases, dependencies and features of some crates, as `reading.py` reads them for the solver."""

    names: list[str]
    # By crate, and then in version order.
    releases: pa.Table
    # These name a release by its row in `releases`.
    declarations: ReleaseRows
    features: ReleaseRows


class Bounds(NamedTuple):
    """The versions that a requirement accepts, as the macro `internal.req_bounds` gives them.

    Their sort keys run from `low` up to but not including `high`. A pre-release is accepted only if its major, minor
    and patch numbers are also among `prerelease_numbers`.
    """

    low: str
    high: str
    prerelease_numbers: list[str]

    def hold(self, key: str) -> bool:
        """Whether the requirement accepts the version with this key. It is the macro `internal.within` in Python."""
        return self.low <= key < self.high and ("~" in key or key.partition("-")[0] in self.prerelease_numbers)


def rust_number(version: RustVersion | None) -> int:
    """Packs a Rust version into one integer that sorts as the version does. No version gives 0.

    Cargo reads a `rust_version` as a caret requirement on the compiler. No compiler meets 0.x, so that sorts last.
    """
    if not version:
        return 0
    major, minor, patch = (min(number, 2**20 - 1) for number in version)
    return major << 40 | minor << 20 | patch if major else 2**62


def _rust_version(number: int) -> RustVersion | None:
    """Unpacks the result of `rust_number`. It gives None for no version, and for 0.x."""
    return (number >> 40, number >> 20 & 2**20 - 1, number & 2**20 - 1) if 0 < number < 2**62 else None


class Arrays:
    """Read access to the crates that are loaded for the solver.

    Texts, releases and declarations are numbered from 1. An array may be longer than what it holds.
    """

    def __init__(self, named: dict[str, Array]) -> None:
        self.named = named
        self.most_releases_of_a_crate = int(named["crate_release_count"].max(initial=1))

    @classmethod
    def open(cls, folder: Path) -> "Arrays":
        """Maps the arrays that `save` wrote into memory, so that all processes that open them share one copy."""
        return cls({path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.iterdir()})

    def sizes(self) -> dict[str, int]:
        """Returns how many texts, releases, dependencies and features the arrays have room for."""
        measured = {"texts": "text_end", "releases": "release_crate", "dependencies": "dependency_crate"}
        return {size: len(self.named[name]) for size, name in (measured | {"features": "feature_name"}).items()}

    @contextmanager
    def altered(self, flags: Flags = (), **values: Mapping[int, int]) -> Iterator[None]:
        """Within the block, releases have more `flags`, and the arrays that are named have other values at some places.

        A project is solved thousands of times, and copying the arrays each time would take longer than the search.
        """
        saved = []
        try:
            for name, places, new in (
                *(("release_flags", places, bits) for places, bits in flags if len(places)),
                *((name, list(changes), list(changes.values())) for name, changes in values.items() if changes),
            ):
                array, places = self.named[name], np.asarray(places)
                saved.append((name, places, old := array[places]))
                array[places] = old | new if isinstance(new, int) else new
            yield
        finally:
            for name, places, old in reversed(saved):
                self.named[name][places] = old

    def text(self, number: int) -> str:
        return self.named["text_bytes"][self._rows("text_end", number)].tobytes().decode() if number else ""

    def texts(self, numbers: Array) -> pa.Array:
        """Returns the texts with these numbers. The number 0 gives NULL."""
        buffers = [None, pa.py_buffer(self.named["text_end"]), pa.py_buffer(self.named["text_bytes"])]
        every_text = pa.Array.from_buffers(pa.string(), int(numbers.max(initial=0)), buffers)
        return every_text.take(pa.array(numbers - 1, mask=numbers == 0))

    def of_releases(self, field: str, releases: Array | Sequence[int]) -> Array:
        """Returns a field of each release: `flags`, `published`, or the number of its `crate`, `version` or `links`."""
        return np.asarray(self.named[f"release_{field}"][releases])

    def dependencies_of(self, declarations: Array) -> Array:
        """Returns the number of each declaration's dependency. Declarations that are spelled alike share one."""
        return np.asarray(self.named["declaration_dependency"][declarations])

    def of_dependencies(self, field: str, dependencies: Array) -> Array:
        """Returns a field of each dependency: `flags`, or the text number of `crate`, `req`, `kind` or `target`."""
        return np.asarray(self.named[f"dependency_{field}"][dependencies])

    def targets(self) -> list[int]:
        """Returns the text number of each `target` that a loaded dependency is limited to."""
        return [number for number in pc.unique(self.named["dependency_target"]).to_pylist() if number]

    def text_of(self, field: str, release: int) -> str:
        """Returns a text field of one release: `crate`, `version`, `links` or `invalid_reason`."""
        return self.text(self.named[f"release_{field}"].item(release)).partition(OWN_MARK)[0]

    def declaration(self, number: int) -> Declaration:
        return self._dependency(self.named["declaration_dependency"].item(number))

    def _dependency(self, number: int) -> Declaration:
        crate, alias, req, kind, target, flags = (
            self.named[f"dependency_{field}"].item(number)
            for field in ("crate", "alias", "req", "kind", "target", "flags")
        )
        features = self.named["dependency_features"][self._rows("dependency_features_end", number)].tolist()
        return Declaration(
            self.text(crate).partition(OWN_MARK)[0],
            self.text(alias),
            self.text(req),
            self.text(kind),
            target=self.text(target) or None,
            optional=bool(flags & OPTIONAL),
            default_features=bool(flags & DEFAULT_FEATURES),
            features=tuple(map(self.text, features)),
            elsewhere=bool(flags & FOREIGN),
        )

    def _rows(self, ends: str, item: int) -> slice:
        """Returns the slice of rows that belong to `item`, given the name of the array that says where they end."""
        return slice(self.named[ends].item(max(0, item - 1)), self.named[ends].item(item))


class GrowingArrays(Arrays):
    """The solver's arrays, to which crates are added as they are needed. A crate is added only once."""

    def __init__(self) -> None:
        super().__init__({name: np.zeros(1024, dtype) for name, dtype in _DTYPES.items()})
        # Row 0 of each array stands for none, so the first real row begins at 1.
        self._lengths = dict.fromkeys(_DTYPES, 1)
        for name in _DTYPES:
            self.named[name][0] = name.endswith("_end")
        self.numbers: dict[str | None, int] = {None: 0}
        self._texts = [""]
        self.number_texts(["default"])
        # The digests of the dependencies, sorted, and the number of each.
        self._digests, self._dependencies = np.zeros(1, np.uint64), np.zeros(1, np.int32)
        self._declarations: dict[int, Declaration] = {}

    def text(self, number: int) -> str:
        return self._texts[number]

    def has(self, crate: str) -> bool:
        """Whether the crate has been added. A crate that the warehouse lacks is added with no releases."""
        return bool(self.named["crate_first_release"].item(self.numbers.get(crate, 0)))

    def published_after(self, microseconds: int) -> list[int]:
        times = self.named["release_published"][: self._lengths["release_published"]]
        return list(np.flatnonzero(times > microseconds).tolist())

    def releases_of(self, crate: str) -> range:
        first = self.named["crate_first_release"].item(number := self.numbers.get(crate, 0))
        return range(first, first + self.named["crate_release_count"].item(number))

    def find_release(self, crate: str, version: str) -> int:
        """Returns the number of this release, or 0 if the crate has no such version."""
        releases = self.releases_of(crate)
        [found] = (self.named["release_version"][releases.start : releases.stop] == self.numbers.get(version)).nonzero()
        return releases[found[0]] if len(found) else 0

    def find_releases(self, crates: Iterable[str], versions: Iterable[str]) -> list[int]:
        """Returns the release number for each pair of a crate and a version. All of them must be loaded."""
        crate, version = (np.fromiter(map(self.numbers.__getitem__, texts), np.int64) for texts in (crates, versions))
        known = self.named["release_crate"].astype(np.int64) << 32 | self.named["release_version"]
        return list(pc.index_in(crate << 32 | version, pa.array(known)).to_numpy().tolist())

    def default_release(self, releases: Sequence[int]) -> int:
        """Returns the default one of these releases: the greatest by (valid, not yanked, no pre-release, version)."""
        flags, prerelease = self.named["release_flags"].item, self.named["release_prerelease"].item
        return max(releases, key=lambda at: (not flags(at) & INVALID, not flags(at) & YANKED, not prerelease(at), at))

    def candidates(self, crate: str) -> list[Release]:
        """Returns the crate's releases that are valid and not yanked, from the lowest up."""
        numbers = self.releases_of(crate)
        is_usable = self.named["release_flags"][numbers.start : numbers.stop] & (INVALID | YANKED) == 0
        return list(compress(self.releases(numbers), is_usable.tolist()))

    def releases(self, numbers: range) -> list[Release]:
        crates, versions, keys, ranges, prereleases, rusts = (
            self.named[f"release_{field}"][numbers.start : numbers.stop].tolist()
            for field in ("crate", "version", "key", "range", "prerelease", "rust_version")
        )
        rows = zip(
            numbers,
            map(self.text, crates),
            map(self.text, versions),
            map(self.text, keys),
            ranges,
            map(bool, prereleases),
            map(_rust_version, rusts),
            strict=True,
        )
        return list(map(Release._make, rows))

    def key(self, release: int) -> str:
        return self.text(self.named["release_key"].item(release))

    def first_declaration(self, release: int) -> int:
        """Returns the number of the release's first declaration. The others follow it."""
        return int(self._rows("release_declarations_end", release).start)

    def declarations(self, release: int) -> list[Declaration]:
        numbers = self.named["declaration_dependency"][self._rows("release_declarations_end", release)].tolist()
        for number in numbers:
            if number not in self._declarations:
                self._declarations[number] = self._dependency(number)
        return [self._declarations[number] for number in numbers]

    def features(self, release: int) -> frozenset[str]:
        """Returns the names of the release's features, including the implicit ones of its optional dependencies."""
        return frozenset(
            map(self.text, self.named["feature_name"][self._rows("release_features_end", release)].tolist())
        )

    def bounds(self, req: str) -> Bounds | None:
        """Returns the interval of versions that a requirement accepts.

        The result is None if the requirement is invalid, or if the caller has not yet stored its interval by
        `add_bounds`.
        """
        fields, number = ("low", "high", "first_prerelease", "prerelease_count"), self.numbers.get(req, 0)
        low, high, first, count = (self.named[f"req_{field}"].item(number) for field in fields)
        named = self.named["prereleases"][first : first + count].tolist() if count else []
        return Bounds(self.text(low), self.text(high), list(map(self.text, named))) if high else None

    def without_bounds(self, reqs: Sequence[str]) -> list[str]:
        numbers = self.number_texts(reqs)
        return [reqs[at] for at in np.flatnonzero(self.named["req_high"][numbers] == 0).tolist()]

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for name, array in self.named.items():
            np.save(folder / name, array[: len(self.numbers) if name in _BY_TEXT else self._lengths[name]])

    def add(self, crates: Crates) -> list[str]:
        """Adds crates to the solver's arrays, and returns the version requirements of their new dependencies.

        The caller must pass the bounds of those requirements to `add_bounds` before the solver runs.
        """
        first, count = self._lengths["release_crate"], len(crates.releases)
        reqs = self._add_declarations(crates.declarations, count)
        self._add_features(crates.features, count)
        owners = self._add_releases(crates.releases)
        names = self.number_texts(crates.names)
        distinct, starts, counts = np.unique(owners, return_index=True, return_counts=True)
        self.named["crate_release_count"][distinct] = counts
        self.most_releases_of_a_crate = int(counts.max(initial=self.most_releases_of_a_crate))
        self.named["crate_first_release"][names] = first
        self.named["crate_first_release"][distinct] = first + starts
        return reqs

    def with_reqs(self, reqs: Mapping[int, str]) -> dict[int, int]:
        """Adds a copy of each declaration's dependency that has another requirement, and returns its number."""
        originals, first = self.named["declaration_dependency"][list(reqs)], self._lengths["dependency_crate"]
        for field in ("crate", "flags", "alias", "kind", "target"):
            self._append(f"dependency_{field}", self.named[f"dependency_{field}"][originals])
        self._append("dependency_req", self.number_texts(list(reqs.values())))
        features = [self.named["dependency_features"][self._rows("dependency_features_end", at)] for at in originals]
        self._append_lists("dependency_features_end", "dependency_features", [*map(len, features)], np.hstack(features))
        return dict(zip(reqs, range(first, first + len(reqs)), strict=True))

    def add_bounds(self, reqs: Sequence[str], bounds: pa.Table) -> None:
        """Stores the versions that each requirement accepts. `bounds` has a row of `internal.req_bounds` for each."""
        numbers, counts = self.number_texts(reqs), _lengths(bounds["prerelease_numbers"])
        starts = self._lengths["prereleases"] + np.cumsum(counts) - counts
        self._append("prereleases", self._number_column(pc.list_flatten(bounds["prerelease_numbers"])))
        low, high = self._number_column(bounds["low"]), self._number_column(bounds["high"])
        for name, values in (("first_prerelease", starts), ("prerelease_count", counts), ("low", low), ("high", high)):
            self.named[f"req_{name}"][numbers] = values

    def _add_releases(self, releases: pa.Table) -> Array:
        """Appends the fields of these releases, and returns the text number of each one's crate."""
        crates, ranges = self._number_column(releases["crate"]), _distinct(releases["compatible_range"])[1]
        begins_range = np.ones(len(releases), bool)
        begins_range[1:] = (crates[1:] != crates[:-1]) | (ranges[1:] != ranges[:-1])
        numbers = self._lengths["release_crate"] + np.arange(len(releases))
        self._append("release_range", np.maximum.accumulate(numbers * begins_range))
        self._append("release_crate", crates)
        self._append("release_key", self._number_column(releases["version_key"]))
        for column in ("version", "prerelease", "links", "invalid_reason"):
            self._append(f"release_{column}", self._number_column(releases[column]))
        for column in ("flags", "published"):
            self._append(f"release_{column}", releases[column].to_numpy())
        distinct, places = _distinct(releases["rust_version"])
        self._append(
            "release_rust_version", np.array([rust_number(parse_rust_version(text)) for text in distinct])[places]
        )
        return crates

    def _add_declarations(self, declarations: ReleaseRows, release_count: int) -> list[str]:
        """Appends the dependencies of some releases, and returns the requirements of those not seen before.

        Most declarations repeat from release to release, so each distinct one is stored once.
        """
        encoded = declarations.rows["digest"].combine_chunks().dictionary_encode()
        digests, places = encoded.dictionary.to_numpy(), encoded.indices.to_numpy()
        examples = np.empty(len(digests), np.int64)
        examples[places] = np.arange(len(places))
        found = np.searchsorted(self._digests, digests, side="right")
        numbers = self._dependencies[found - 1]
        new = np.flatnonzero(self._digests[found - 1] != digests)
        numbers[new] = self._lengths["dependency_crate"] + np.arange(len(new))
        reqs = self._add_dependencies(declarations.rows.take(examples[new]))
        new = new[np.argsort(digests[new])]
        self._digests = np.insert(self._digests, found[new], digests[new])
        self._dependencies = np.insert(self._dependencies, found[new], numbers[new])

        lists = np.bincount(declarations.releases, minlength=release_count), numbers[places][declarations.places]
        self._append_lists("release_declarations_end", "declaration_dependency", *lists)
        return reqs

    def _add_dependencies(self, rows: pa.Table) -> list[str]:
        self._append("dependency_crate", self._number_column(rows["dependency"]))
        self._append("dependency_flags", rows["flags"].to_numpy())
        for column in ("alias", "req", "kind", "target"):
            self._append(f"dependency_{column}", self._number_column(rows[column]))
        # Cargo drops an empty name from a dependency's features.
        names = pc.list_flatten(rows["features"])
        named = pc.not_equal(names, "")
        lengths = np.bincount(pc.list_parent_indices(rows["features"]).filter(named), minlength=len(rows))
        numbers = self._number_column(names.filter(named))
        self._append_lists("dependency_features_end", "dependency_features", lengths, numbers)
        return _distinct(rows["req"])[0]

    def _add_features(self, feature_rows: ReleaseRows, release_count: int) -> None:
        features, owners, rows = feature_rows
        names = self._number_column(features["feature"])
        order = rows[np.argsort(owners << 32 | names[rows], kind="stable")]
        counts = np.bincount(owners, minlength=release_count)
        self._append_lists("release_features_end", "feature_name", counts, names[order])
        distinct, places = _distinct(pc.list_flatten(features["enables"]))
        lengths = _lengths(features["enables"])
        values = lists_of(np.cumsum(lengths), self._number_values(distinct)[places]).take(order).flatten()
        self._append_lists("feature_values_end", "feature_values", lengths[order], values.to_numpy())

    def _number_values(self, values: Sequence[str]) -> Array:
        """Returns the text numbers of feature values such as `a/b`, and stores the parts of each new one."""
        numbers = self.number_texts(values)
        new = np.flatnonzero((self.named["value_alias"][numbers] | self.named["value_feature"][numbers]) == 0)
        if len(new):
            aliases, enabled, weak = zip(*(_take_value_apart(values[at]) for at in new.tolist()), strict=True)
            parts = {"weak": weak, "alias": self.number_texts(aliases), "feature": self.number_texts(enabled)}
            for name, part in parts.items():
                self.named[f"value_{name}"][numbers[new]] = part
        return numbers

    def number_texts(self, texts: Sequence[str | None]) -> Array:
        """Returns the number of each text, and gives new texts the next free numbers."""
        numbers = self.numbers
        if new := [text for text in dict.fromkeys(texts) if text is not None and text not in numbers]:
            encoded = [text.encode() for text in new]
            self._append_lists(
                "text_end", "text_bytes", [*map(len, encoded)], np.frombuffer(b"".join(encoded), "uint8")
            )
            numbers.update(zip(new, range(len(numbers), len(numbers) + len(new)), strict=True))
            self._texts += new
            for name in _BY_TEXT:
                self._reserve(name, len(numbers))
        return np.fromiter(map(numbers.__getitem__, texts), np.int32, len(texts))

    def _number_column(self, column: pa.ChunkedArray) -> Array:
        distinct, places = _distinct(column)
        return self.number_texts(distinct)[places]

    def _append_lists(self, ends: str, items: str, lengths: Array | list[int], values: Array) -> None:
        self._append(ends, self._lengths[items] + np.cumsum(lengths))
        self._append(items, values)

    def _append(self, name: str, values: Array) -> None:
        start = self._lengths[name]
        self._reserve(name, start + len(values))
        self.named[name][start : start + len(values)] = values
        self._lengths[name] += len(values)

    def _reserve(self, name: str, length: int) -> None:
        if length > len(old := self.named[name]):
            self.named[name] = np.zeros(1 << length.bit_length(), old.dtype)
            self.named[name][: len(old)] = old


def lists_of(ends: Array, values: pa.Array) -> pa.ListArray:
    """Cuts `values` into an Arrow array of lists that end at the offsets `ends`."""
    return pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), values)


def _take_value_apart(value: str) -> tuple[str | None, str | None, bool]:
    """Splits `a/b`, `a?/b`, `dep:a` or `b` into the dependency `a`, the feature `b`, and whether it has the `?`."""
    head, slash, feature = value.partition("/")
    if slash:
        return head.removesuffix("?"), feature, head.endswith("?")
    return (value.removeprefix("dep:"), None, False) if value.startswith("dep:") else (None, value, False)


def _distinct(column: pa.ChunkedArray) -> tuple[list[str], Array]:
    """Returns the distinct values of a column, NULL included, and each row's index among them."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _lengths(lists: pa.ChunkedArray) -> Array:
    return np.asarray(pc.list_value_length(lists).fill_null(0))
