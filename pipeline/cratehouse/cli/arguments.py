"""Values that several commands take."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer


class TextFormat(StrEnum):
    table = "table"
    json = "json"


def name_and_version(text: str) -> tuple[str, str | None]:
    name, at, version = text.partition("@")
    if not name or (at and not version):
        raise typer.BadParameter(f"Write {text!r} as NAME or NAME@VERSION, such as serde@1.0.200.")
    return name, version or None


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
