"""The `cratehouse` command."""

import os
import signal
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from cratehouse import commands, terminal
from cratehouse.errors import CratehouseError

app = typer.Typer(
    help="The crates.io index as Parquet tables and a DuckDB catalog, with Cargo's own answers in SQL.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
# A module of `commands` offers a function, or a group of subcommands, under its own name.
for module in iter_modules(commands.__path__):
    command = getattr(import_module(f"{commands.__name__}.{module.name}"), module.name, None)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=module.name)
    elif command:
        app.command()(command)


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
