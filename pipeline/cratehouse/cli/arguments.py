"""Parses the values that several commands take, and registers a command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from cratehouse.common.durations import parse_duration, parse_time
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import refuse_url

TextFormat = Literal["table", "json"]


@contextmanager
def as_wrong_usage() -> Iterator[None]:
    """Turns a `CratehouseError` into a usage error, which exits with code 2."""
    try:
        yield
    except CratehouseError as error:
        raise typer.BadParameter(str(error)) from None


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Lists the arguments and options in `--help`. Typer would add each argument's Python type, such as `<str>`."""
        parameters = self.get_params(ctx)
        arguments = [(given.metavar, given.help) for given in parameters if isinstance(given, TyperArgument)]
        options = [given.get_help_record(ctx) for given in parameters if isinstance(given, TyperOption)]
        for heading, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(filter(None, rows))


def add_command(group: typer.Typer, command: Callable[..., None]) -> None:
    """Adds a subcommand, which then refuses a URL in each of its parameters that is a `Path`, or a list of them."""

    @group.command(cls=_Command, short_help=str(command.__doc__).partition("\n")[0])
    @wraps(command)
    def checked(**values: Any) -> None:
        with as_wrong_usage():
            for value in values.values():
                for path in value if isinstance(value, list) else [value]:
                    if isinstance(path, Path):
                        refuse_url(path, "This command")
        command(**values)


def name_and_version(text: str) -> tuple[str, str | None]:
    name, at, version = text.partition("@")
    if not name or (at and not version):
        raise typer.BadParameter(f"Write {text!r} as NAME or NAME@VERSION, such as serde@1.0.200.")
    return name, version or None


def parse_age(text: str) -> timedelta:
    with as_wrong_usage():
        return parse_duration(text)


def _parse_as_of(text: str) -> datetime:
    with as_wrong_usage():
        return parse_time(text)


AsOf = Annotated[
    datetime | None,
    typer.Option("--as-of", metavar="TIME", parser=_parse_as_of, help="Leave out later releases. UTC by default."),
]
