"""Steps on whole columns that neither Polars nor NumPy has as one call."""

import numpy as np
import polars as pl


def spans(offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """All positions from `offsets[row]` up to `offsets[row + 1]`, for each row."""
    lengths = offsets[rows + 1] - offsets[rows]
    return np.asarray(np.repeat(offsets[rows + 1] - lengths.cumsum(), lengths) + np.arange(lengths.sum()))


def dictionary(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct texts, and the place of each text among them."""
    encoded = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    return pl.Series(encoded.dictionary), pl.Series(encoded.indices)
