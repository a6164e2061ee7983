"""Prints a query's result as a table, CSV or JSON. DuckDB spells the values, and rows stream."""

import csv
import sys
from collections.abc import Iterator
from enum import StrEnum
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any

from duckdb import DuckDBPyRelation
from rich.cells import cell_len

from cratehouse.common.database import literal
from cratehouse.common.terminal import UNPRINTABLE, log, printable

_MOST_TABLE_ROWS = 10_000
_NUMBERS = ("int", "integer", "decimal", "double", "float")


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def print_result(result: DuckDBPyRelation, format: Format) -> None:
    {Format.table: _table, Format.csv: _csv, Format.json: _json}[format](result)


def _table(result: DuckDBPyRelation) -> None:
    if result.columns == ["explain_key", "explain_value"]:
        print(*(printable(line) for _, plan in result.fetchall() for line in plan.splitlines()), sep="\n")
        return
    rows = list(islice(_each_column(result, "{}::VARCHAR").iter_rows(), _MOST_TABLE_ROWS + 1))
    cells = [
        [printable("NULL" if cell is None else cell) for cell in row]
        for row in (result.columns, *rows[:_MOST_TABLE_ROWS])
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [dtype.id.endswith(_NUMBERS) for dtype in result.types]
    cells.insert(1, ["─" * width for width in widths])
    for row in cells:
        padding = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        print(
            "  ".join(
                pad + cell if right else cell + pad for cell, pad, right in zip(row, padding, numeric, strict=True)
            ).rstrip()
        )
    if len(rows) > _MOST_TABLE_ROWS:
        log.warning(f"Only the first {_MOST_TABLE_ROWS:,} rows are shown. --format csv or json gives them all.")


def _csv(result: DuckDBPyRelation) -> None:
    # The writer quotes a carriage return only if its line ending has one, so that is cut off afterwards.
    writer = csv.writer(SimpleNamespace(write=lambda row: sys.stdout.write(row[:-2] + "\n")), lineterminator="\r\n")
    # A file or a pipe gets the text as it is. Only a terminal would obey it.
    on_terminal = sys.stdout.isatty()
    batches = _batches(_each_column(result, "{}::VARCHAR"))
    for batch in chain([[tuple(result.columns), *next(batches, [])]], batches):
        writer.writerows([[cell and printable(cell) for cell in row] for row in batch] if on_terminal else batch)


def _json(result: DuckDBPyRelation) -> None:
    names = _distinct(result.columns)
    # JSON has no NaN or infinity.
    values = [
        f"if(isfinite(#{place}), #{place}, NULL)" if dtype.id in ("double", "float") else f"#{place}"
        for place, dtype in enumerate(result.types, 1)
    ]
    members = ", ".join(f"{literal(name)}, {value}" for name, value in zip(names, values, strict=True))
    separator = "["
    for batch in _batches(result.select(f"json_object({members})::VARCHAR")):
        objects = (UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", row[0]) for row in batch)
        sys.stdout.write(separator + ",\n".join(objects))
        separator = ",\n"
    print("[]" if separator == "[" else "]")


def _distinct(names: list[str]) -> list[str]:
    """A repeated column name gets a number, because a repeated key would hide a value."""
    taken: list[str] = []
    for name in names:
        taken.append(next(each for each in (name, *(f"{name}_{n}" for n in range(1, len(names)))) if each not in taken))
    return taken


def _each_column(result: DuckDBPyRelation, expression: str) -> DuckDBPyRelation:
    return result.select(", ".join(expression.format(f"#{place}") for place in range(1, len(result.columns) + 1)))


def _batches(result: DuckDBPyRelation) -> Iterator[list[tuple[Any, ...]]]:
    rows = result.iter_rows()
    while batch := list(islice(rows, 10_000)):
        yield batch
