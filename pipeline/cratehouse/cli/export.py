import re
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cratehouse.cli import options
from cratehouse.cli.arguments import AsOf, add_command, name_and_version
from cratehouse.common.terminal import printable, printable_lines

export = typer.Typer(help="Write an index, sidecars, or the warehouse as one file.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="An absent or empty folder.")]
Crates = Annotated[
    list[str] | None, typer.Option("--crate", metavar="NAME", help="Only this crate and what it needs. Repeatable.")
]

Registry = Annotated[
    str | None, typer.Option(metavar="NAME|URL", help="Which of several registries to write. Default: that of --crate.")
]


def index(
    folder: Folder,
    crates: Crates = None,
    as_of: AsOf = None,
    registry: Registry = None,
    locked: Annotated[
        bool,
        typer.Option(
            "--locked", help="Only the releases in the lockfile of each `--crate NAME[@VERSION]` and --lockfile."
        ),
    ] = False,
    lockfiles: Annotated[
        list[Path] | None, typer.Option("--lockfile", metavar="PATH", help="With --locked: a Cargo.lock. Repeatable.")
    ] = None,
    dl: Annotated[str | None, typer.Option(metavar="URL", help="Where Cargo is to download `.crate` files.")] = None,
    data: options.Data = None,
) -> None:
    """Write a registry index that Cargo can use.

    Example: `cratehouse export index mirror/index --locked --lockfile Cargo.lock --dl https://mirror.example/crates`
    """
    if locked and not (crates or lockfiles):
        raise typer.BadParameter("--locked needs a --crate or a --lockfile.")
    if not locked and (lockfiles or any("@" in crate for crate in crates or [])):
        raise typer.BadParameter("--lockfile and --crate NAME@VERSION need --locked.")
    if dl is not None and not re.fullmatch(r"(https?|file)://\S+", dl):
        raise typer.BadParameter("--dl takes a URL, such as https://mirror.example/crates.")

    from cratehouse.exporting.index import write_index
    from cratehouse.exporting.run import run_export
    from cratehouse.exporting.selection import Wanted

    wanted = Wanted([name_and_version(crate) for crate in crates or []], as_of, registry, locked, lockfiles or [])
    print(printable(run_export(partial(write_index, dl=dl), folder, data, wanted)))


def sidecars(
    folder: Folder, crates: Crates = None, as_of: AsOf = None, registry: Registry = None, data: options.Data = None
) -> None:
    """Write one JSON document per release, in the layout of a crate mirror.

    Example: `cratehouse export sidecars mirror --crate cubecl`
    """
    from cratehouse.exporting.run import run_export
    from cratehouse.exporting.selection import Wanted
    from cratehouse.exporting.sidecars import write_sidecars

    wanted = Wanted([(name, None) for name in crates or []], as_of, registry)
    print(printable(run_export(write_sidecars, folder, data, wanted)))


def warehouse(
    file: Annotated[Path, typer.Argument(metavar="FILE.duckdb", help="The file to write, or to replace.")],
    snapshot: Annotated[
        str | None, typer.Option(metavar="ID", help="An earlier snapshot, as `status` lists it.")
    ] = None,
    private: Annotated[
        bool,
        typer.Option(
            "--private", help="Also share your projects, the models that read them, local paths and private registries."
        ),
    ] = False,
    data: options.Data = None,
) -> None:
    """Write the warehouse as one file that opens anywhere, in DuckDB and as `--data`.

    Example: `cratehouse export warehouse study.duckdb`
    """
    if file.suffix != ".duckdb" or (file.exists() and not file.is_file()):
        raise typer.BadParameter("Name a file that ends in .duckdb.")

    from cratehouse.exporting.warehouse_file import export_warehouse
    from cratehouse.querying.running import plain_errors

    with plain_errors():
        print(printable_lines(export_warehouse(file, data, snapshot, private)))


for command in (index, sidecars, warehouse):
    add_command(export, command)
