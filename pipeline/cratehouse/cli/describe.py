import shutil
import textwrap
from dataclasses import asdict
from typing import Annotated

import typer

from cratehouse.cli import options
from cratehouse.cli.arguments import TextFormat
from cratehouse.cli.results import print_json
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.common.text_tables import aligned
from cratehouse.connection import connect
from cratehouse.querying.provenance import manifest_of
from cratehouse.querying.running import plain_errors
from cratehouse.warehouse.layout import NamedData

_TEMPLATE = "cli/describe.txt.jinja"


def describe(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME|WORD", help="A table, view or macro, or a word to search for.")
    ] = None,
    format: Annotated[TextFormat, typer.Option(help="`json` is an object for a name, else an array.")] = "table",
    data: options.Data = None,
) -> None:
    """List the tables, views and macros, explain one, or search their descriptions.

    Example: `cratehouse describe feature_impact`
    """
    with connect(data) as db:
        print_description(db, data, name, format)


def print_description(db: Connection, data: NamedData, name: str | None, format: TextFormat = "table") -> None:
    """Prints the table, view or macro called `name`, or else those that mention it. Without `name`, lists all."""
    from cratehouse.common.templates import render
    from cratehouse.querying.contents import public_items
    from cratehouse.querying.describing import columns, example, search

    with plain_errors():
        manifest = manifest_of(db, data)
        items = public_items(db, manifest)
        for failure in manifest.failures:
            # A model or test that has failed in every build has no table, so the list below cannot mention it.
            if failure.good_at or failure.kind not in ("model", "test"):
                continue
            if not name:
                log.warning(str(failure))
            elif (failure.kind, failure.name) == ("model", name.lower()):
                raise CratehouseError(str(failure))
        item = next((item for item in items if name and item.name.lower() == name.lower()), None)
        if item:
            described, query = columns(db, item), example(db, item)
            details = {"parameters": item.parameters, "columns": described, "example": query}
            document: object = asdict(item) | details
            starts = aligned(("", column.name, column.type, "") for column in described)
            rows = [(start, column.description) for start, column in zip(starts, described, strict=True)]
            text = render(_TEMPLATE, wrapped=_wrapped, item=item, columns=rows, example=query)
        else:
            found = search(db, items, name) if name else items
            document = [{key: value for key, value in asdict(match).items() if key != "sql"} for match in found]
            text = render(_TEMPLATE, wrapped=_wrapped, item=None, items=found)
    if format == "json":
        print_json(document)
    else:
        print(text)


def _wrapped(text: str, start: str) -> list[str]:
    """Wraps a text to the terminal's width. The first line begins with `start`, and the others are indented as far."""
    width = max(min(shutil.get_terminal_size((120, 0)).columns, 120), len(start) + 30)
    return textwrap.wrap(text, width, initial_indent=start, subsequent_indent=" " * len(start), break_on_hyphens=False)
