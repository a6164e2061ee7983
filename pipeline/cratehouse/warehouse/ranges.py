"""The ranges of crate names that the partitioned tables share."""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import polars as pl

from cratehouse.warehouse.layout import new_part, part_path
from cratehouse.warehouse.manifest import Snapshot


@dataclass(frozen=True)
class Range:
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
    """A boundary is the least name of a range. `previous` is empty, or some of `boundaries`."""
    before = set(pairwise([*previous, None]))
    return [
        Range(number, first, beyond, bisect_right(previous, first) - 1 if previous else None, (first, beyond) in before)
        for number, (first, beyond) in enumerate(zip(boundaries, [*boundaries[1:], None], strict=True))
    ]


def range_numbers(boundaries: list[str], crates: pl.Series) -> pl.Series:
    return pl.Series(boundaries).search_sorted(crates, side="right") - 1


def keep_other_parts(
    ranges: list[Range], rewritten: Collection[int], previous: Snapshot | None, snapshot: Path, table: str
) -> None:
    """Shares with the `previous` snapshot each part of `table` that was not `rewritten`."""
    for each in ranges:
        if each.number not in rewritten:
            assert previous and each.previous_part is not None
            new_part(snapshot, table, each.number).hardlink_to(part_path(previous.path, table, each.previous_part))
