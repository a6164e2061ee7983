from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from cratehouse.builder.options import as_typed
from cratehouse.builder.summary import count_lines
from cratehouse.cli import options
from cratehouse.cli.arguments import TextFormat, parse_age
from cratehouse.cli.results import print_json
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import is_remote
from cratehouse.querying.health import require_recent_success
from cratehouse.querying.state import status_of


def status(
    verify: Annotated[bool, typer.Option("--verify", help="Check the checksum of every file.")] = False,
    format: Annotated[TextFormat, typer.Option(help="`json` is one object.")] = "table",
    max_age: Annotated[
        timedelta | None,
        typer.Option(
            metavar="DURATION",
            parser=parse_age,
            help="Exit 1 if the last build failed, or none succeeded in this time.",
        ),
    ] = None,
    data: options.Data = None,
) -> None:
    """Show the sources with their commit or content hash, the snapshot and its age, row counts and the last error.

    Example: `cratehouse status --data /srv/cratehouse`
    """
    from cratehouse.common.templates import render

    state = status_of(data, verify)
    if format == "json":
        print_json(state)
    else:
        kind = "Store" if is_remote(state.data) else "File" if Path(state.data).is_file() else "Data folder"
        typed = as_typed(state.options)
        print(render("cli/status.txt.jinja", status=state, options=typed, kind=kind, count_lines=count_lines))
    if not state.snapshot:
        raise CratehouseError("There is no warehouse here yet. Run `cratehouse build`, or pass --data.")
    if state.damaged and is_remote(state.data):
        raise CratehouseError("The snapshot is damaged. The manual's page on buckets says how to repair it.")
    if state.damaged:
        raise CratehouseError(
            "The snapshot is damaged. Delete any file whose checksum is wrong, and run `cratehouse build` to repair it."
        )
    if max_age is not None:
        require_recent_success(state, max_age)
