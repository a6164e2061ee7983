"""Reads the lockfiles that one run of the solver's search found, as NumPy and Arrow columns.

A *result* is one lockfile, and a *row* is one package of it. A *variant* is a release with certain features and
dependencies. Many rows share one variant, so its texts are made only once.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cratehouse.resolution.engine.state import State
from cratehouse.resolution.engine.verdicts import EXACT, Verdict, verdict_of
from cratehouse.resolution.kernel.index import OPTIONAL
from cratehouse.resolution.model import Failure, SearchLimit
from cratehouse.resolution.store.arrays import Array, Arrays, lists_of

# The separators in the text of a package's edges, which the macro `internal.edges_in` takes apart.
_BETWEEN_FIELDS, _BETWEEN_EDGES = "\x1f", "\x1e"


class Results:
    """The lockfiles that one call of the solver's search found, copied out of its arrays and numbered from 0."""

    def __init__(self, arrays: Arrays, state: State, places: Array) -> None:
        def copy(name: str, length: int) -> Array:
            return state.arrays[name][1 : length + 1].copy()

        def lists(ends: str, length: int, *names: str) -> list[Array]:
            """Copies a column of lists: first the offset at which each list ends, and then the values."""
            return [copy(ends, length), *(copy(name, state.arrays[ends][length]) for name in names)]

        self._arrays, results, variants = arrays, state.fields.result_count, state.fields.variant_count
        self.places = places[copy("result_root", results)]
        self.row_ends, self.variant_of_row, self.depth_of_row, self.parent_of_row, self._is_built = lists(
            "result_last_row", results, "row_variant", "row_depth", "row_parent", "row_is_built"
        )
        self.variant_of_row -= 1
        self.release_of_variant = copy("variant_release", variants)
        self._notes = lists("result_last_note", results, "notes")
        self._passed_over = lists("result_last_passed_over", results, "passed_over")
        self._features = lists("variant_last_feature", variants, "variant_features")
        self._edge_ends, self._declarations, self._children = lists(
            "variant_last_edge", variants, "variant_declarations", "variant_children"
        )

    @cached_property
    def row_counts(self) -> Array:
        return np.diff(self.row_ends, prepend=0)

    @cached_property
    def result_of_row(self) -> Array:
        return _owners(self.row_ends)

    @cached_property
    def release_of_row(self) -> Array:
        return np.asarray(self.release_of_variant[self.variant_of_row])

    @cached_property
    def first_releases(self) -> Array:
        """For each lockfile, the number of the release that it was resolved for."""
        return np.asarray(self.release_of_row[self.row_ends - self.row_counts])

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The status of each lockfile, with the reason if it is not `exact`."""
        return [verdict_of(self._arrays, note) if note else EXACT for note in _split(*self._notes)]

    def is_built(self) -> Array:
        """Returns for each row whether a build compiles its package, if the solver was given `built_for`.

        A root without a solution builds only itself.
        """
        has_solution = np.array([verdict.status != "unresolvable" for verdict in self.verdicts])
        return np.asarray((self._is_built != 0) & (has_solution[self.result_of_row] | (self.depth_of_row == 0)))

    def failure(self) -> Failure | None:
        """Returns why the only search has failed, if it has. Raises `SearchLimit` if it was given up."""
        [(status, code, reason)] = self.verdicts
        if code == "search_limit":
            raise SearchLimit(reason)
        if status != "unresolvable":
            return None
        _, declaration, _, _, rival, *_ = next(_split(*self._notes))
        colliding = filter(None, (declaration, rival)) if "conflict" in (code or "") else ()
        return Failure(code or "", reason or "", tuple(map(self._arrays.declaration, colliding)))

    def edges_by_number(self) -> tuple[Array, Array]:
        """Returns the parent and the child of each edge of the only lockfile, as release numbers."""
        return self.release_of_variant[_owners(self._edge_ends)], self._children

    def fingerprint(self) -> bytes:
        """Returns bytes that are equal for two searches of one project exactly if their lockfiles are."""
        return b"".join(array.tobytes() for array in (self.release_of_variant, self._declarations, self._children))

    def chosen(self) -> dict[int, int]:
        """Returns the release that satisfies each declaration of the only lockfile, all by their numbers."""
        return dict(zip(self._declarations.tolist(), self._children.tolist(), strict=True))

    def verdict_columns(self) -> dict[str, pa.Array]:
        columns = zip(Verdict._fields, zip(*self.verdicts, strict=True), strict=True)
        return {name: pa.array(values, pa.string()) for name, values in columns}

    def children(self) -> Iterator[list[int]]:
        """Yields the release numbers of the locked dependencies of each distinct package in these lockfiles.

        A release counts once for each combination of features and dependencies that it has in these lockfiles.
        """
        return _split(self._edge_ends, self._children)

    def declarations(self) -> Iterator[list[int]]:
        """Yields the numbers of the declarations behind the locked dependencies of each distinct package.

        A release counts once for each combination of features and dependencies that it has in these lockfiles.
        """
        return _split(self._edge_ends, self._declarations)

    def rows_by_depth(self) -> Array:
        """Returns the row numbers of all locked packages, in the order of lockfile, depth, crate and version."""
        crates = self._ranks(self._arrays.of_releases("crate", self.release_of_variant))[self.variant_of_row]
        return np.lexsort((crates << 32 | self.release_of_row, self.result_of_row << 32 | self.depth_of_row))

    def rows_by_name(self) -> Array:
        """Returns the row numbers of all locked packages, in the order of lockfile, crate and version text."""
        releases = self.release_of_variant
        crates, versions = (self._ranks(self._arrays.of_releases(field, releases)) for field in ("crate", "version"))
        places = np.empty(len(releases), np.int64)
        places[np.lexsort((versions, crates))] = np.arange(len(releases))
        return np.argsort(self.result_of_row << 32 | places[self.variant_of_row])

    def repeated_crates(self, rows: Array) -> tuple[Array, pa.ListArray]:
        """Finds the crates that a lockfile holds several versions of.

        A row is one package of one lockfile, and `rows` is the result of `rows_by_name`. Returns one row of each such
        crate, and the crate's versions from the lowest up.
        """
        groups = self.result_of_row << 32 | self._arrays.of_releases("crate", self.release_of_row[rows])
        counts = np.diff(np.flatnonzero(np.diff(groups, prepend=-1, append=-1)))
        rows, ends = rows[np.repeat(counts > 1, counts)], np.cumsum(counts[counts > 1])
        releases = np.sort(_owners(ends) << 32 | self.release_of_row[rows]).astype(np.int32)
        return rows[ends - 1], lists_of(ends, self.names_of(releases)[1])

    def names_of(self, releases: Array) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
        """Returns the crate and the version of each release number. Both are NULL for the number 0."""
        crates, versions = (self._texts(self._arrays.of_releases(field, releases)) for field in ("crate", "version"))
        return crates, versions

    def features(self) -> pa.ListArray:
        """Returns the sorted names of the features that are on in each distinct package in these lockfiles.

        A release counts once for each combination of features and dependencies that it has in these lockfiles.
        """
        return self._sorted_lists(*self._features)

    def passed_over(self) -> pa.ListArray:
        """Returns, for each lockfile, the crates that its search looked at and that it does not hold."""
        return self._sorted_lists(*self._passed_over)

    def dependencies(self) -> pa.ListArray:
        """Returns the locked dependencies of each distinct package, as sorted `name version` texts without repeats.

        A release counts once for each combination of features and dependencies that it has in these lockfiles.
        """
        crates, versions = (names.cast(pa.string()) for names in self.names_of(self._children))
        titles = pc.binary_join_element_wise(crates, versions, " ")
        owners = _owners(self._edge_ends)
        kept = np.unique(owners << 32 | _dense_ranks(titles), return_index=True)[1]
        return lists_of(np.cumsum(np.bincount(owners[kept], minlength=len(self._edge_ends))), titles.take(kept))

    def edges(self) -> pa.Array:
        """Returns the dependencies of each distinct package, packed into one text for the macro `internal.edges_in`.

        A release counts once for each combination of features and dependencies that it has in these lockfiles.
        """

        def spelled(numbers: Array) -> pa.Array:
            texts = self._texts(numbers)
            # No real registry has these control characters.
            safe = pc.replace_substring_regex(texts.dictionary, f"[{_BETWEEN_FIELDS}{_BETWEEN_EDGES}]", "\ufffd")
            return safe.take(texts.indices)

        # Most edges are spelled like another one, and each spelling is made once.
        pairs = self._arrays.dependencies_of(self._declarations).astype(np.int64) << 32 | self._children
        distinct = pa.array(pairs).dictionary_encode()
        dependencies, children = np.divmod(distinct.dictionary.to_numpy(), 1 << 32)
        child = (spelled(self._arrays.of_releases(field, children)) for field in ("crate", "version"))
        req, kind, flags, target = (
            self._arrays.of_dependencies(field, dependencies) for field in ("req", "kind", "flags", "target")
        )
        fields = [
            *child,
            spelled(req),
            spelled(kind),
            pa.array(["", "optional"]).take(flags & OPTIONAL),
            spelled(target),
        ]
        edges = pc.binary_join_element_wise(*fields, _BETWEEN_FIELDS, null_handling="skip")
        return pc.binary_join(lists_of(self._edge_ends, edges.take(distinct.indices)), _BETWEEN_EDGES)

    def _texts(self, numbers: Array) -> pa.DictionaryArray:
        distinct = pa.array(numbers, mask=numbers == 0).dictionary_encode()
        return pa.DictionaryArray.from_arrays(distinct.indices, self._arrays.texts(distinct.dictionary.to_numpy()))

    def _ranks(self, numbers: Array) -> Array:
        """Returns integers that sort as the texts with these numbers do."""
        texts = self._texts(numbers)
        return np.asarray(_dense_ranks(texts.dictionary)[texts.indices.to_numpy()])

    def _sorted_lists(self, ends: Array, numbers: Array) -> pa.ListArray:
        return lists_of(ends, self._texts(numbers[np.argsort(_owners(ends) << 32 | self._ranks(numbers))]))


def _split(ends: Array, values: Array) -> Iterator[list[int]]:
    """Cuts `values` into lists that end at the offsets `ends`."""
    listed = values.tolist()
    return (listed[start:end] for start, end in pairwise([0, *ends.tolist()]))


def _owners(ends: Array) -> Array:
    """Returns, for each value in lists that end at the offsets `ends`, the number of its list."""
    return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))


def _dense_ranks(texts: pa.Array) -> Array:
    return np.asarray(pc.rank(texts, tiebreaker="dense"), np.int64)
