"""Finds the folders and archives that enclose a file of a source."""

import polars as pl


def with_enclosing_paths(rows: pl.DataFrame) -> pl.DataFrame:
    """Repeats each row: once with its own `path`, and once for each folder or archive that encloses it.

    An archive that is damaged beyond recognition is a reject under its own path, and not under those of its members.
    """
    names = pl.col("path").str.split("/")
    return (
        rows.with_columns(depth=pl.int_ranges(1, names.list.len() + 1))
        .explode("depth")
        .with_columns(path=names.list.head(pl.col("depth")).list.join("/"))
        .drop("depth")
    )
