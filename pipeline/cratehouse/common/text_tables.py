"""Lays out rows of text in columns, for a terminal."""

from collections.abc import Container, Iterable

from rich.cells import cell_len

from cratehouse.common.terminal import printable


def aligned(rows: Iterable[Iterable[str]], right_aligned: Container[int] = (), *, header: bool = False) -> list[str]:
    """Returns one line for each row, all of the same width, with control characters spelled out.

    `right_aligned` holds column numbers, from 0. With `header`, the first row is underlined.
    """
    # Rich's own `Table` takes seconds for the 10,000 rows that `cratehouse sql` may show.
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if header:
        cells.insert(1, ["─" * width for width in widths])

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return padding + cell if column in right_aligned else cell + padding

    return ["  ".join(padded(column, cell) for column, cell in enumerate(row)) for row in cells]
