"""The ranges of crate names that the partitioned tables share."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

import polars as pl


@dataclass(frozen=True)
class Range:
    """The crates whose names sort from `first` up to `beyond`. Part `number` of a partitioned table holds them."""

    number: int
    first: str
    beyond: str | None
    # The part of the previous snapshot that holds this range.
    previous_part: int | None
    # False where that part has since been split.
    as_before: bool

    def holds(self, column: str) -> pl.Expr:
        from_first = pl.col(column) >= self.first
        return from_first if self.beyond is None else from_first & (pl.col(column) < self.beyond)


def ranges_of(boundaries: list[str], previous: list[str]) -> list[Range]:
    """The ranges that begin at these names. `previous` has the boundaries of the last snapshot, or is empty."""
    before = set(pairwise([*previous, None]))
    return [
        Range(number, first, beyond, bisect_right(previous, first) - 1 if previous else None, (first, beyond) in before)
        for number, (first, beyond) in enumerate(zip(boundaries, [*boundaries[1:], None], strict=True))
    ]


def range_numbers(boundaries: list[str], crates: pl.Series) -> pl.Series:
    return pl.Series(boundaries).search_sorted(crates, side="right") - 1
