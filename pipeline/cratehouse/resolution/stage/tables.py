"""Turns the solver's results into the rows of `lockfiles`, `resolutions` and the other tables that it fills."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from cratehouse.common.dictionaries import Array, encoded, ranks, with_dictionaries
from cratehouse.resolution.engine.results import Results
from cratehouse.warehouse.schema import write_parts
from cratehouse.warehouse.schema.resolution import (
    LOCKED_EDGES,
    LOCKFILES,
    REACH_COUNTS,
    REPEATED_CRATES,
    RESOLUTIONS,
    SEARCHES,
    SOLVED,
)

# By the names of the tables.
Tables = dict[str, pa.Table]


def tables_of(all_results: Iterable[Results]) -> Tables:
    """Turns the solver's results into rows of `lockfiles` and the other tables in `SOLVED`, in the results' order."""
    batches = [*map(_tables, all_results)] or [{table.name: table.empty().to_arrow() for table in SOLVED}]
    if len(batches) == 1:
        return batches[0]
    # Parquet's writer stops using a dictionary where a second one begins.
    return {name: with_dictionaries(pa.concat_tables(batch[name] for batch in batches)) for name in batches[0]}


def write_part(tables: Tables, snapshot: Path, part: int) -> None:
    """Writes one range's file of these tables, and with `lockfiles` also that of `internal.reach_counts`."""
    if LOCKFILES.name in tables:
        tables = tables | {REACH_COUNTS.name: _reach_counts(tables[LOCKFILES.name])}
    write_parts(tables, snapshot, part)


def _tables(results: Results) -> Tables:
    rows = results.rows_by_name()
    variants, roots = results.variant_of_row[rows], results.names_of(results.first_releases)
    packages = results.names_of(results.release_of_variant)
    keys = [*(names.take(results.result_of_row) for names in roots), *(names.take(variants) for names in packages)]
    places = [results.depth_of_row[rows], *results.names_of(results.parent_of_row[rows])]
    features, is_built = results.features(), results.is_built()[rows]
    lockfiles = pa.table([*keys, *places, features.take(variants), is_built], list(LOCKFILES.columns))

    edges = results.edges()
    has_edges = pc.not_equal(edges, "").take(variants)
    locked_edges = pa.table([*keys, edges.dictionary_encode().take(variants)], list(LOCKED_EDGES.columns))

    examples, versions = results.repeated_crates(rows)
    repeated = [names.take(results.result_of_row[examples]) for names in roots]
    repeated += [packages[0].take(results.variant_of_row[examples]), versions]

    verdicts = results.verdict_columns() | {"package_count": results.row_counts.astype(np.int32)}
    resolutions = pa.table({"crate": roots[0], "version": roots[1]} | verdicts)

    passed_over = results.passed_over()
    of_rows = _hashes(_hashes(*packages, features, edges)[variants], *places, is_built)
    of_lockfiles = np.add.reduceat(of_rows, results.row_ends - results.row_counts)
    digests = _hashes(of_lockfiles, passed_over, *verdicts.values()).view(np.int64)
    return {
        LOCKFILES.name: lockfiles,
        LOCKED_EDGES.name: locked_edges.filter(has_edges),
        RESOLUTIONS.name: with_dictionaries(resolutions.select(list(RESOLUTIONS.columns))),
        SEARCHES.name: pa.table([roots[0], passed_over, digests], list(SEARCHES.columns)),
        REPEATED_CRATES.name: with_dictionaries(pa.table(repeated, list(REPEATED_CRATES.columns))),
    }


def _hashes(*columns: pa.Array | Array) -> Array:
    """Returns a hash of each row of these columns. It depends on their texts, and not on how they are numbered."""

    def comparable(column: pa.Array | Array) -> pa.Array | Array:
        if isinstance(column, pa.DictionaryArray):
            return pl.Series(column.dictionary).hash().to_arrow().take(column.indices)
        if isinstance(column, pa.ListArray):
            return pa.ListArray.from_arrays(column.offsets, comparable(column.values))
        return column

    return (
        pl.DataFrame({str(number): comparable(column) for number, column in enumerate(columns)}).hash_rows().to_numpy()
    )


def _reach_counts(lockfiles: pa.Table) -> pa.Table:
    """Counts for each crate the lockfiles that build it and that hold it. The rows are sorted by root and crate."""
    crates = encoded(lockfiles["crate"])
    places = ranks(crates).to_numpy() - 1
    # Several versions of a crate in one lockfile are neighbours, and count once.
    pairs = encoded(lockfiles["root"]).indices.to_numpy().astype(np.int64) << 32 | places
    counts = [
        np.bincount(rows[np.diff(rows, prepend=-1) != 0].astype(np.int32), minlength=len(crates.dictionary))
        for rows in (pairs[lockfiles["is_built"].to_numpy()], pairs)
    ]
    return pa.table([crates.dictionary.sort(), *(each.astype(np.int32) for each in counts)], list(REACH_COUNTS.columns))
