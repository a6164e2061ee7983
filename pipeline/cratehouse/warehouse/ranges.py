"""The alphabetical ranges of crate names by which the large tables are all split into Parquet files."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from cratehouse.common.database import literal, quoted


@dataclass(frozen=True)
class Range:
    """The crates whose names sort from `first` up to, but not including, `beyond`.

    Each table that is split by crate name holds their rows in its Parquet file with this `number`.
    """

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

    def condition(self, column: str) -> str:
        """Returns the same condition as `holds`, in SQL."""
        from_first = f"{quoted(column)} >= {literal(self.first)}"
        return from_first if self.beyond is None else f"{from_first} AND {quoted(column)} < {literal(self.beyond)}"


def ranges_of(boundaries: list[str], previous: list[str]) -> list[Range]:
    """Returns the alphabetical ranges of crate names that begin at `boundaries`, each ending where the next begins.

    `previous` has the boundaries of the last snapshot, or is empty. It tells which earlier file held each range.
    """
    before = set(pairwise([*previous, None]))
    return [
        Range(number, first, beyond, bisect_right(previous, first) - 1 if previous else None, (first, beyond) in before)
        for number, (first, beyond) in enumerate(zip(boundaries, [*boundaries[1:], None], strict=True))
    ]


def range_numbers(boundaries: list[str], crates: pl.Series) -> pl.Series:
    return pl.Series(boundaries).search_sorted(crates, side="right") - 1
