"""Finds the releases that repeat the one before them, so that work on their features is done once."""

import numpy as np
import polars as pl

from cratehouse.arrays import spans


class Likeness:
    """Frames are in the order of `release`, which numbers the releases from 0.

    A release is an original unless it has the same rows as its predecessor in every one of `frames`.
    """

    def __init__(self, release_count: int, *frames: pl.DataFrame) -> None:
        self.original = np.arange(release_count) == 0
        for rows in frames:
            release = rows["release"].to_numpy()
            counts = np.bincount(release, minlength=release_count)
            self.original[1:] |= counts[1:] != counts[:-1]
            # With equal counts, this is the same row of the release before.
            before = np.maximum(np.arange(len(rows)) - counts[release], 0)
            values = rows.drop("release")
            differs = values.select(pl.any_horizontal(pl.all().ne_missing(pl.all().gather(before))))
            self.original[release[differs.to_series().to_numpy()]] = True

    def originals(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(self.original[rows["release"].to_numpy()])

    def spread(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Gives every release the `rows` of its original."""
        models = np.flatnonzero(self.original)[self.original.cumsum() - 1]
        offsets = np.searchsorted(rows["release"].to_numpy(), np.arange(len(models) + 1))
        release, row = spans(offsets[models], offsets[models + 1])
        return rows[row].with_columns(release=release.astype(np.uint32))
