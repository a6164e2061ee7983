import shutil
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cratehouse.cli import options
from cratehouse.cli.arguments import TextFormat
from cratehouse.cli.results import print_json
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, printable_lines
from cratehouse.common.text_tables import aligned
from cratehouse.connection import connect
from cratehouse.querying.provenance import manifest_of
from cratehouse.querying.running import plain_errors

if TYPE_CHECKING:
    from cratehouse.querying.contents import Item


def describe(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME|WORD", help="A table, view or macro, or a word to search for.")
    ] = None,
    format: Annotated[
        TextFormat, typer.Option(help="`json` is an object for a name, else an array.")
    ] = TextFormat.table,
    data: options.Data = None,
) -> None:
    """List the tables, views and macros, explain one, or search their descriptions.

    Example: `cratehouse describe feature_impact`
    """
    with connect(data) as db:
        print_description(db, data, name, format)


def print_description(
    db: Connection, data: Path | None, name: str | None, format: TextFormat = TextFormat.table
) -> None:
    """Prints the table, view or macro called `name`, or else those that mention it. Without `name`, lists all."""
    from cratehouse.querying.contents import public_items
    from cratehouse.querying.describing import columns, example, search

    with plain_errors():
        manifest = manifest_of(db, data)
        items = public_items(db, manifest)
        for failure in manifest.failures:
            # A model or test that has failed in every build has no table, so the list below cannot mention it.
            if failure.good_at:
                continue
            if not name:
                log.warning(str(failure))
            elif (failure.kind, failure.name) == ("model", name.lower()):
                raise CratehouseError(str(failure))
        document: object
        if item := next((item for item in items if name and item.name.lower() == name.lower()), None):
            details = {"columns": list(map(asdict, columns(db, item))), "example": example(db, item)}
            document = asdict(item) | {"parameters": item.parameters} | details
            lines = _in_full(item, **details)
        else:
            found = search(db, items, name) if name else items
            document = [{key: value for key, value in asdict(match).items() if key != "sql"} for match in found]
            lines = _by_topic(found)
    if format is TextFormat.json:
        print_json(document)
    else:
        print(printable_lines("\n".join(lines).strip()))


def _by_topic(items: list["Item"]) -> Iterator[str]:
    for topic, members in groupby(items, lambda item: item.topic):
        yield f"\n{topic}"
        for item in members:
            yield f"  {_title(item)}"
            yield _wrapped(item.description, 6)
            yield from (_wrapped(note, 6) for note in (item.lacking, item.failure) if note)


def _in_full(item: "Item", columns: Any, example: Any) -> Iterator[str]:
    yield _title(item)
    yield _wrapped(" ".join([item.description, item.lacking or "", item.failure or ""]), 2)
    if columns:
        yield "\nColumns"
        starts = aligned(("", column["name"], column["type"], "") for column in columns)
        for start, column in zip(starts, columns, strict=True):
            yield (start + _wrapped(column["description"] or "", len(start)).lstrip()).rstrip()
    for heading, names in (("Key", item.key), ("Reads", item.reads), ("Read by", item.read_by)):
        if names:
            yield f"\n{heading}\n{_wrapped(', '.join(names), 2)}"
    yield f"\nExample\n  {example}"
    if item.sql:
        yield f"\nSQL\n{textwrap.indent(item.sql.expandtabs(4), '  ')}"


def _title(item: "Item") -> str:
    call = f"({', '.join(item.parameters)})" if "macro" in item.kind else ""
    rows = "" if item.row_count is None else f", {item.row_count:,} {'row' if item.row_count == 1 else 'rows'}"
    return f"{item.name}{call}  [{item.kind}{rows}]"


def _wrapped(text: str, indent: int) -> str:
    width = max(min(shutil.get_terminal_size((120, 0)).columns, 120) - indent, 30)
    return textwrap.indent(textwrap.fill(text, width, break_on_hyphens=False), " " * indent)
