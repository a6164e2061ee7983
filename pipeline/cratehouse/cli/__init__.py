"""The `cratehouse` command: one module for each subcommand, which imports heavy libraries only when it runs."""

from importlib import import_module, metadata
from pkgutil import iter_modules
from typing import Annotated

import typer

from cratehouse.cli.arguments import with_local_paths

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
# A module of this package offers a function, or a group of subcommands, under its own name.
for module in iter_modules(__path__):
    command = getattr(import_module(f"{__name__}.{module.name}"), module.name, None)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=module.name)
    elif command:
        app.command()(command)
# This is done here for all commands, so that a new parameter cannot be without the check.
for group in (app, *(each.typer_instance for each in app.registered_groups if each.typer_instance)):
    for registered in group.registered_commands:
        registered.callback = registered.callback and with_local_paths(registered.callback)


@app.callback(invoke_without_command=True)
def _top(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    """The crates.io index as Parquet tables and a DuckDB catalog, with Cargo's own answers in SQL."""
    if version:
        print(f"cratehouse {metadata.version('cratehouse')}")
        raise typer.Exit
