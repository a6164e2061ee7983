"""Turns the options that `BuildOptions` declares into command-line options."""

from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import typer

from cratehouse.builder.options import OPTIONS, check, with_each_option_as_a_parameter
from cratehouse.cli.arguments import as_wrong_usage
from cratehouse.warehouse.layout import DataFolder


def with_build_options(command: Callable[..., None]) -> Callable[..., None]:
    return with_each_option_as_a_parameter(command, _annotation)


def _annotation(declared: Any, name: str) -> Any:
    """Returns Typer's annotation for one build option. Typer takes no union of types, so a path arrives as text."""
    repeats = any(get_origin(choice) is list for choice in get_args(declared))
    return Annotated[bool if declared is bool else (list[str] if repeats else str) | None, _parameter(name)]


def _parameter(name: str) -> Any:
    def checked(value: Any) -> Any:
        with as_wrong_usage():
            check(name, value)
        return value

    option = OPTIONS[name]
    flag, _, metavar = option.usage.partition(" ")
    if not flag.startswith("-"):
        return typer.Argument(metavar=flag.strip("[]."), help=option.help, callback=checked)
    return typer.Option(flag, metavar=metavar or None, help=option.help, callback=checked)


def _checked_data(data: str | None) -> str | None:
    if data:
        with as_wrong_usage():
            DataFolder.at(data)
    return data


Data = Annotated[
    str | None,
    typer.Option(
        "--data",
        metavar="DIR|URL",
        help="The data folder, or a URL such as s3://BUCKET/PREFIX. Default: CRATEHOUSE_DATA or ./data",
        callback=_checked_data,
    ),
]
# `--notify` is not among the build options, because those are given to Prefect and stored, and an address is a secret.
Notify = Annotated[
    list[str] | None,
    typer.Option(
        "--notify",
        metavar="URL",
        help="Where Apprise is to report changed findings and failures. Default: CRATEHOUSE_NOTIFY",
    ),
]
