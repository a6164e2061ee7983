"""The `cratehouse` command: one module for each subcommand, which imports heavy libraries only when it runs."""

import os
import signal
import sys
from importlib import import_module, metadata
from pkgutil import iter_modules
from typing import Annotated

import typer

from cratehouse.common import terminal
from cratehouse.common.errors import CratehouseError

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


@app.callback(invoke_without_command=True)
def _top(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    """The crates.io index as Parquet tables and a DuckDB catalog, with Cargo's own answers in SQL."""
    if version:
        print(f"cratehouse {metadata.version('cratehouse')}")
        raise typer.Exit


def main() -> None:
    terminal.show_messages()
    # A stopped service clears up after itself, as on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="cratehouse")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (CratehouseError, OSError) as error:
        terminal.say(f"error: {error}")
        sys.exit(1)
