"""Values that several commands take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from cratehouse.common.durations import parse_duration
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import refuse_url


class TextFormat(StrEnum):
    table = "table"
    json = "json"


@contextmanager
def as_wrong_usage() -> Iterator[None]:
    try:
        yield
    except CratehouseError as error:
        raise typer.BadParameter(str(error)) from None


def with_local_paths(command: Callable[..., Any]) -> Callable[..., Any]:
    """Makes the command refuse a URL in each of its parameters that is a `Path`, or a list of them."""

    @wraps(command)
    def checked(**values: Any) -> Any:
        given = (each for value in values.values() for each in (value if isinstance(value, list) else [value]))
        with as_wrong_usage():
            for path in (each for each in given if isinstance(each, Path)):
                refuse_url(path, "This command")
        return command(**values)

    return checked


def name_and_version(text: str) -> tuple[str, str | None]:
    name, at, version = text.partition("@")
    if not name or (at and not version):
        raise typer.BadParameter(f"Write {text!r} as NAME or NAME@VERSION, such as serde@1.0.200.")
    return name, version or None


def parse_age(text: str) -> timedelta:
    with as_wrong_usage():
        return parse_duration(text)


def parse_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        raise typer.BadParameter(f"{text!r} is not a time. Write it like 2025-01-31 or 2025-01-31T12:00:00Z.") from None


AsOf = Annotated[
    datetime | None,
    typer.Option("--as-of", metavar="TIME", parser=parse_time, help="Leave out later releases. UTC by default."),
]
