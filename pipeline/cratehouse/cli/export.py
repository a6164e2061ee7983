from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from cratehouse.cli import options
from cratehouse.common.terminal import printable

export = typer.Typer(help="Write the input formats back.", no_args_is_help=True)


def _parse_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        raise typer.BadParameter(f"{text!r} is not a time. Write it like 2025-01-31 or 2025-01-31T12:00:00Z.") from None


Folder = Annotated[Path, typer.Argument(metavar="DIR", help="An absent or empty folder.")]
Crates = Annotated[
    list[str] | None, typer.Option("--crate", metavar="NAME", help="Only this crate and what it needs. Repeatable.")
]
AsOf = Annotated[
    datetime | None,
    typer.Option("--as-of", metavar="TIME", parser=_parse_time, help="Leave out later releases. UTC by default."),
]


@export.command()
def index(folder: Folder, crates: Crates = None, as_of: AsOf = None, data: options.Data = None) -> None:
    """Write a registry index that Cargo can use.

    Example: `cratehouse export index registry/index --crate serde --as-of 2025-01-01`
    """
    from cratehouse.exporting.index import write_index
    from cratehouse.exporting.run import run_export

    print(printable(run_export(write_index, folder, data, crates or [], as_of)))


@export.command()
def sidecars(folder: Folder, crates: Crates = None, as_of: AsOf = None, data: options.Data = None) -> None:
    """Write one JSON document per release, in the layout of a crate mirror.

    Example: `cratehouse export sidecars mirror --crate cubecl`
    """
    from cratehouse.exporting.run import run_export
    from cratehouse.exporting.sidecars import write_sidecars

    print(printable(run_export(write_sidecars, folder, data, crates or [], as_of)))
