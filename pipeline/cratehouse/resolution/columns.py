"""The solver's results as Arrow columns. Text is made once for each variant, and rows only refer to it."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cratehouse.resolution.kernel.index import OPTIONAL
from cratehouse.resolution.reasons import EXACT, Verdict, verdict_of
from cratehouse.resolution.solver import Solved
from cratehouse.resolution.workspace import Array

# What `internal.edges_in` takes apart.
_BETWEEN_FIELDS, _BETWEEN_EDGES = "\x1f", "\x1e"


class Columns:
    def __init__(self, solved: Solved) -> None:
        self.solved, self.registry = solved, solved.registry

    @cached_property
    def row_counts(self) -> Array:
        return np.diff(self.solved["result_last_row"], prepend=0)

    @cached_property
    def result_of_row(self) -> Array:
        return np.repeat(np.arange(len(self.row_counts)), self.row_counts)

    @cached_property
    def release_of_row(self) -> Array:
        return np.asarray(self.solved["variant_release"][self.solved["row_variant"]])

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """One for each result."""
        ends, notes = self.solved["result_last_note"].tolist(), self.solved["notes"].tolist()
        bounds = zip([0, *ends], ends, strict=False)
        return [verdict_of(self.registry, notes[start:end]) if start < end else EXACT for start, end in bounds]

    def verdict_columns(self) -> dict[str, pa.Array]:
        columns = zip(Verdict._fields, zip(*self.verdicts, strict=True), strict=True)
        return {name: pa.array(values, pa.string()) for name, values in columns}

    def rows_by_depth(self) -> Array:
        """The rows of each result by depth, crate and version."""
        crates = self._ranks(self.registry["release_crate"][self.solved["variant_release"]])[self.solved["row_variant"]]
        return np.lexsort((crates << 32 | self.release_of_row, self.result_of_row << 32 | self.solved["row_depth"]))

    def rows_by_name(self) -> Array:
        """The rows of each result by crate and the text of the version, which is the order of a table's key."""
        releases = self.solved["variant_release"]
        crates, versions = (self._ranks(self.registry[name][releases]) for name in ("release_crate", "release_version"))
        places = np.empty(len(releases), np.int64)
        places[np.lexsort((versions, crates))] = np.arange(len(releases))
        return np.argsort(self.result_of_row << 32 | places[self.solved["row_variant"]])

    def repeated_crates(self, rows: Array) -> tuple[Array, pa.ListArray]:
        """For each crate that a result holds several times: one of its rows, and its versions from the lowest up.

        `rows` are those of `rows_by_name`.
        """
        groups = self.result_of_row << 32 | self.registry["release_crate"][self.release_of_row[rows]]
        counts = np.diff(np.flatnonzero(np.diff(groups, prepend=-1, append=-1)))
        rows, ends = rows[np.repeat(counts > 1, counts)], np.cumsum(counts[counts > 1])
        releases = np.sort(_owners(ends) << 32 | self.release_of_row[rows]).astype(np.int32)
        return rows[ends - 1], lists_of(ends, self.names_of(releases)[1])

    def names_of(self, releases: Array) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
        """The crate and the version of each release, or NULL for 0."""
        distinct = pa.array(releases, mask=releases == 0).dictionary_encode()
        numbers = distinct.dictionary.to_numpy()
        crates, versions = (self.texts(self.registry[name][numbers]) for name in ("release_crate", "release_version"))
        return crates.take(distinct.indices), versions.take(distinct.indices)

    def texts(self, numbers: Array) -> pa.DictionaryArray:
        distinct = pa.array(numbers, mask=numbers == 0).dictionary_encode()
        return pa.DictionaryArray.from_arrays(distinct.indices, self.registry.texts(distinct.dictionary.to_numpy()))

    def features(self) -> pa.ListArray:
        """Of each variant, sorted."""
        return self._sorted_lists(self.solved["variant_last_feature"], self.solved["variant_features"])

    def passed_over(self) -> pa.ListArray:
        """For each result, the crates that its search consulted and its lockfile does not hold."""
        return self._sorted_lists(self.solved["result_last_passed_over"], self.solved["passed_over"])

    def dependencies(self) -> pa.ListArray:
        """Of each variant: the distinct `name version`, sorted."""
        ends = self.solved["variant_last_edge"]
        crates, versions = (names.cast(pa.string()) for names in self.names_of(self.solved["variant_children"]))
        titles = pc.binary_join_element_wise(crates, versions, " ")
        owners = _owners(ends)
        kept = np.unique(owners << 32 | _dense_ranks(titles), return_index=True)[1]
        return lists_of(np.cumsum(np.bincount(owners[kept], minlength=len(ends))), titles.take(kept))

    def edges(self) -> pa.Array:
        """Of each variant, as one text."""
        registry, children = self.registry, self.solved["variant_children"]
        dependencies = registry["declaration_dependency"][self.solved["variant_declarations"]]

        def field(name: str, rows: Array) -> pa.Array:
            texts = self.texts(registry[name][rows])
            # No real registry has these control characters.
            safe = pc.replace_substring_regex(texts.dictionary, f"[{_BETWEEN_FIELDS}{_BETWEEN_EDGES}]", "\ufffd")
            return safe.take(texts.indices)

        fields = [
            field("release_crate", children),
            field("release_version", children),
            field("dependency_req", dependencies),
            field("dependency_kind", dependencies),
            pa.array(["", "optional"]).take(registry["dependency_flags"][dependencies] & OPTIONAL),
            field("dependency_target", dependencies),
        ]
        edges = pc.binary_join_element_wise(*fields, _BETWEEN_FIELDS, null_handling="skip")
        return pc.binary_join(lists_of(self.solved["variant_last_edge"], edges), _BETWEEN_EDGES)

    def _ranks(self, numbers: Array) -> Array:
        """Integers that sort as these texts do."""
        texts = self.texts(numbers)
        return np.asarray(_dense_ranks(texts.dictionary)[texts.indices.to_numpy()])

    def _sorted_lists(self, ends: Array, numbers: Array) -> pa.ListArray:
        return lists_of(ends, self.texts(numbers[np.argsort(_owners(ends) << 32 | self._ranks(numbers))]))


def _owners(ends: Array) -> Array:
    return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))


def _dense_ranks(texts: pa.Array) -> Array:
    return np.asarray(pc.rank(texts, tiebreaker="dense"), np.int64)


def lists_of(ends: Array, values: pa.Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), values)
