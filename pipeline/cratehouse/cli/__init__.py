"""The `cratehouse` command: one module for each subcommand, which imports heavy libraries only when it runs."""

from importlib import import_module, metadata
from pkgutil import iter_modules
from typing import Annotated

import typer

from cratehouse.cli.arguments import add_command

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # The help that Typer draws with Rich shows `<bool>` beside every flag, as if the flag took a value.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
# A module of this package offers a function, or a group of subcommands, under its own name.
for module in iter_modules(__path__):
    command = getattr(import_module(f"{__name__}.{module.name}"), module.name, None)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=module.name)
    elif command:
        add_command(app, command)


@app.callback(invoke_without_command=True)
def _top(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    """The crates.io index as Parquet tables and a DuckDB catalog, with Cargo's own answers in SQL."""
    if version:
        print(f"cratehouse {metadata.version('cratehouse')}")
        raise typer.Exit
