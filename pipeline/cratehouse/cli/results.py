"""Formats a query's result as a table, CSV or JSON for standard output. DuckDB turns the values into text."""

import csv
import json
import sys
from collections.abc import Iterator
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, Literal

import msgspec
from duckdb import DuckDBPyRelation

from cratehouse.common.database import literal
from cratehouse.common.terminal import UNPRINTABLE, log, printable
from cratehouse.common.text_tables import aligned
from cratehouse.exporting.result_files import as_texts, fit_for_json

_MOST_TABLE_ROWS = 10_000
_NUMBERS = ("int", "integer", "decimal", "double", "float")


Format = Literal["table", "csv", "json"]


def spell_result(result: DuckDBPyRelation, format: Format) -> Iterator[str]:
    """Formats a result piece by piece, so that a large one streams. There is always at least one piece."""
    return {"table": _table, "csv": _csv, "json": _json}[format](result)


def print_json(document: object) -> None:
    print(_escaped_json(json.dumps(msgspec.to_builtins(document), indent=2, ensure_ascii=False)))


def _escaped_json(text: str) -> str:
    """Rewrites the control characters in a JSON text as `\\uXXXX`, so that a terminal does not obey them."""
    return "\n".join(UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", line) for line in text.split("\n"))


def _table(result: DuckDBPyRelation) -> Iterator[str]:
    if result.columns == ["explain_key", "explain_value"]:
        yield "".join(printable(line) + "\n" for _, plan in result.fetchall() for line in plan.splitlines())
        return
    rows = as_texts(result.limit(_MOST_TABLE_ROWS + 1)).fetchall()
    cells = (["NULL" if cell is None else cell for cell in row] for row in rows[:_MOST_TABLE_ROWS])
    numeric = {place for place, dtype in enumerate(result.types) if dtype.id.endswith(_NUMBERS)}
    for line in aligned([result.columns, *cells], numeric, header=True):
        yield line.rstrip() + "\n"
    if len(rows) > _MOST_TABLE_ROWS:
        log.warning(f"Only the first {_MOST_TABLE_ROWS:,} rows are shown. -o FILE, or --format csv, gives them all.")


def _csv(result: DuckDBPyRelation) -> Iterator[str]:
    # The writer quotes a carriage return only if its line ending has one, so that is cut off afterwards.
    writer = csv.writer(SimpleNamespace(write=lambda row: row[:-2] + "\n"), lineterminator="\r\n")
    # A file or a pipe gets the text as it is. Only a terminal would obey it.
    on_terminal = sys.stdout.isatty()
    batches = _batches(as_texts(result))
    for batch in chain([[tuple(result.columns), *next(batches, [])]], batches):
        rows = [[cell and printable(cell) for cell in row] for row in batch] if on_terminal else batch
        yield "".join(map(writer.writerow, rows))


def _json(result: DuckDBPyRelation) -> Iterator[str]:
    result = fit_for_json(result)
    members = ", ".join(f"{literal(name)}, #{place}" for place, name in enumerate(result.columns, 1))
    separator = "["
    for batch in _batches(result.select(f"json_object({members})::VARCHAR")):
        yield separator + ",\n".join(_escaped_json(row[0]) for row in batch)
        separator = ",\n"
    yield "[]\n" if separator == "[" else "]\n"


def _batches(result: DuckDBPyRelation) -> Iterator[list[tuple[Any, ...]]]:
    rows = result.iter_rows()
    while batch := list(islice(rows, 10_000)):
        yield batch
