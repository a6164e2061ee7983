"""Writes the text of a notification. It is plain text, which Apprise escapes for a service that needs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cratehouse.common import shipped
from cratehouse.common.database import Connection, records
from cratehouse.common.markdown import without_mentions
from cratehouse.common.terminal import printable
from cratehouse.warehouse.deliveries import News

_MOST_LISTED = 15
_LONGEST_LINE = 400
_EVENT_NAMES = ("opened", "closed", "unwatched")


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    # One of Apprise's types: `success`, `warning` or `failure`.
    type: str


def read_events(db: Connection, ranges: list[tuple[int, int]]) -> list[dict[str, Any]]:
    """Reads the rows of `project_events` in these (start, end) ranges of row numbers, the worst problem first."""
    return records(db, shipped.query("notify/events"), {"ranges": list(map(list, ranges))})


def compose(events: Sequence[dict[str, Any]], news: News, delayed_since: datetime | None) -> Iterator[Message]:
    """Yields ever shorter messages with the same news, for the sender to pick the first that fits.

    The last has only the counts, and no text from the user's projects.
    """
    from cratehouse.common.templates import render

    lists = {event: [row for row in events if row["event"] == event] for event in _EVENT_NAMES}
    type = (
        "failure" if news.failures else "warning" if lists["opened"] or lists["unwatched"] or news.unread else "success"
    )
    for most in range(_MOST_LISTED, -1, -1):
        text = render(
            "builder/notifying/message.txt.jinja",
            news=news,
            delayed_since=delayed_since,
            most=most,
            line=_line,
            **lists,
        )
        title, _, body = text.partition("\n\n")
        yield Message(title, body, type)


def _line(text: str) -> str:
    text = without_mentions(printable(text.replace("\n", " ")))
    return text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"
