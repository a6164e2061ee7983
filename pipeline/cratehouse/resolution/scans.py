"""Where the solver reads a partitioned table's rows for some crates."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path

from cratehouse.common.database import read_files
from cratehouse.warehouse.layout import part_path

# Gives what to write after FROM for a table and some crates. It may hold the rows of other crates too.
Scan = Callable[[str, Sequence[str]], str]


def whole_table(table: str, crates: Sequence[str]) -> str:
    return table


def scan_of_parts(snapshot: Path, boundaries: list[str]) -> Scan:
    """Names only the parts that hold the crates. A view opens every part, and so takes longer."""

    def scan(table: str, crates: Sequence[str]) -> str:
        numbers = {max(0, bisect_right(boundaries, crate) - 1) for crate in crates}
        return read_files(part_path(snapshot, table, number) for number in sorted(numbers))

    return scan
