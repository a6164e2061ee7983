"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from cratehouse.errors import CratehouseError
from cratehouse.request import memory_bytes


def _check_size(size: str | None) -> str | None:
    try:
        memory_bytes(size)
    except CratehouseError as error:
        raise typer.BadParameter(str(error)) from None
    return size


Data = Annotated[
    Path | None, typer.Option("--data", metavar="DIR", help="The data folder. Default: CRATEHOUSE_DATA, or ./data.")
]
Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SOURCE]...",
        help="A file, folder or archive, a Cargo home, a git index, a `sparse+https://` registry, or `crates.io`. "
        "Default: the sources of the last build, or DATA/raw.",
    ),
]
Crates = Annotated[
    list[str] | None, typer.Option("--crate", metavar="NAME", help="With a sparse registry: a crate to start from.")
]
Advisories = Annotated[str | None, typer.Option("--advisories", metavar="PATH|URL", help="The RustSec database.")]
Dump = Annotated[str | None, typer.Option("--dump", metavar="PATH|URL", help="The crates.io database dump.")]
Models = Annotated[str | None, typer.Option("--models", metavar="DIR", help="Your own SQL models, built after ours.")]
Memory = Annotated[
    str | None, typer.Option("--memory", metavar="SIZE", callback=_check_size, help="A memory budget. Default: 3GB.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Fail on any rejected record.")]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="Accept that more than 10% of the crates, and more than 100, are gone.")
]
Dask = Annotated[
    str | None,
    typer.Option(
        "--dask", metavar="ADDRESS", help="Normalize and resolve on a Dask cluster that shares the data folder."
    ),
]
