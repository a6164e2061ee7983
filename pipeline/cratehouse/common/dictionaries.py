"""Helpers for dictionary-encoded Arrow columns, which hold each distinct text once and an integer for each row.

Repeating or writing the rows of such a column copies only the integers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]


def dictionary_of(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Returns the distinct values of a column, and for each row the index of its value among them."""
    encoded = values.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    return pl.Series(encoded.dictionary), pl.Series(encoded.indices)


def repeated(rows: pl.DataFrame, places: Array) -> dict[str, pa.Array]:
    """Returns the columns of the rows at the indices `places`, which may repeat, with texts dictionary-encoded."""
    return {column.name: encoded(column.rechunk().to_arrow()).take(places) for column in rows}


def with_dictionaries(rows: pa.Table) -> pa.Table:
    """Returns the table with its text columns dictionary-encoded."""
    return pa.table(list(map(encoded, rows.columns)), rows.column_names)


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """Joins tables with the same columns end to end, with one dictionary for each text column."""
    first, *others = map(with_dictionaries, tables)
    return pa.concat_tables([first, *(table.cast(first.schema) for table in others)]).combine_chunks()


def encoded(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns a column as one array, with its texts in a dictionary that has no unused entries."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        offsets = column.offsets.to_numpy()
        nulls = column.is_null() if column.null_count else None
        return pa.ListArray.from_arrays((offsets - offsets[0]).astype(np.int32), encoded(column.flatten()), mask=nulls)
    if pa.types.is_dictionary(column.type):
        is_used = np.zeros(len(column.dictionary), bool)
        is_used[column.indices.drop_null().to_numpy()] = True
        numbers = column.indices if is_used.all() else pc.take(np.cumsum(is_used, dtype=np.int32) - 1, column.indices)
        return pa.DictionaryArray.from_arrays(numbers, column.dictionary.filter(is_used).cast(pa.string()), safe=False)
    return column.cast(pa.string()).dictionary_encode() if column.type in (pa.string(), pa.large_string()) else column


def ranks(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Returns for each row of a dictionary-encoded column the rank of its text, from 1 up, or NULL for NULL."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    return pc.rank(column.dictionary, tiebreaker="dense").cast(pa.int32()).take(column.indices)


def owners_of(counts: Array) -> Array:
    """Returns the index of the list that each item belongs to, given the lists' lengths: `[2, 1]` gives `[0, 0, 1]`."""
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts)


def spans(starts: Array, counts: Array) -> Array:
    """Concatenates `range(start, start + count)` for each start and its count."""
    shifts: Array = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return shifts + np.arange(len(shifts))
