"""Steps on whole columns that neither Polars nor NumPy has as one call."""

import numpy as np
import polars as pl


def spans(first: np.ndarray, beyond: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row for each number from `first[i]` up to `beyond[i]`: its `i`, and the number."""
    lengths = beyond - first
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, (beyond - lengths.cumsum())[owner] + np.arange(len(owner))


def dictionary(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct texts, and the place of each text among them."""
    encoded = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
    return pl.Series(encoded.dictionary), pl.Series(encoded.indices)
