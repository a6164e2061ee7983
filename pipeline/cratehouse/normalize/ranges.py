"""The ranges of crate names that the partitioned tables share."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

import polars as pl


@dataclass(frozen=True)
class Range:
    number: int
    first: str
    beyond: str | None
    # The previous snapshot's part that holds this range, and whether it holds no more than that.
    previous_part: int | None
    as_before: bool

    def holds(self, column: str) -> pl.Expr:
        from_first = pl.col(column) >= self.first
        return from_first if self.beyond is None else from_first & (pl.col(column) < self.beyond)


def ranges_of(boundaries: list[str], previous: list[str]) -> list[Range]:
    """A boundary is the least name of a range. `previous` is empty, or some of `boundaries`."""
    before = set(pairwise([*previous, None]))
    return [
        Range(number, first, beyond, bisect_right(previous, first) - 1 if previous else None, (first, beyond) in before)
        for number, (first, beyond) in enumerate(zip(boundaries, [*boundaries[1:], None], strict=True))
    ]


def range_numbers(boundaries: list[str], crates: pl.Series) -> pl.Series:
    return pl.Series(boundaries).search_sorted(crates, side="right") - 1
