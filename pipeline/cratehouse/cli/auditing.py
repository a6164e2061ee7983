"""The options and exit codes that `audit` and `fix` share."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, NoReturn

import duckdb
import typer

from cratehouse.builder.options import MOST_DAYS
from cratehouse.cli.arguments import parse_age
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import say

Paths = Annotated[
    list[Path] | None,
    typer.Argument(metavar="PATH", help="A lockfile, a manifest, or a folder to search. Default: the project here."),
]
Excluded = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Folders that a search leaves out, as in .gitignore. Repeatable."),
]


MaxAge = Annotated[
    timedelta,
    typer.Option(
        metavar="DURATION", parser=parse_age, help="Exit 2 if the index or the advisories were last read longer ago."
    ),
]
# Typer hands a default to the option's parser too.
DEFAULT_MAX_AGE: Any = "30d"
MinAge = Annotated[int, typer.Option(metavar="DAYS", min=0, max=MOST_DAYS, help="A fix brings in no younger release.")]


@contextmanager
def exit_code_2_on_errors() -> Iterator[None]:
    """Prints any exception and exits with code 2. Code 1 means a finding, so not even a crash may end in it."""
    try:
        yield
    except Exception as error:
        expected = isinstance(error, CratehouseError | OSError | duckdb.Error)
        say(f"error: {error}" if expected else traceback.format_exc())
        raise typer.Exit(2) from None


def finish(text: str | None, errors: list[str], fails: bool) -> NoReturn:
    """Prints the output and the errors, and exits with 2 on errors, with 1 if a finding `fails`, or with 0."""
    # A reader that leaves early must not turn a finding into success.
    with exit_code_2_on_errors(), suppress(BrokenPipeError):
        if text:
            print(text, flush=True)
    if errors:
        say("\n".join(f"error: {error}" for error in errors))
    raise typer.Exit(2 if errors else int(fails))
