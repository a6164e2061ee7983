"""What each address of `--notify` was told, and what still waits. It lies outside `state/`, which may be deleted."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from cratehouse.common.files import replacing
from cratehouse.warehouse.layout import DataFolder

_MOST_KEPT = 100


class News(msgspec.Struct):
    """What one message is to say."""

    # Ranges of rows of `project_events`, each from its first row to the one after its last.
    events: list[tuple[int, int]] = []
    failures: list[str] = []
    # The projects that can no longer be read, each with the cause.
    unread: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.events or self.failures or self.unread)

    def __add__(self, newer: "News") -> "News":
        return News(
            self.events + newer.events, (self.failures + newer.failures)[-_MOST_KEPT:], self.unread + newer.unread
        )


class Refusal(msgspec.Struct):
    # The address's place and service, such as `address 1 (Slack)`. The address itself is a secret.
    address: str
    since: datetime
    cause: str


class Delivery(msgspec.Struct):
    # How many rows of `project_events` were sent, or wait in `waiting`.
    events: int
    # The news that no message has been tried for yet, beside the later events.
    failures: list[str] = []
    unread: list[str] = []
    waiting: News = msgspec.field(default_factory=News)
    refusal: Refusal | None = None
    # The troubles of the last build that may last. Each is told again only after a build without it.
    lasting: list[str] = []
    # When the running build began. The next build finds it here only if that one was killed.
    running_since: datetime | None = None


def load(data: DataFolder) -> dict[str, Delivery]:
    """By a hash of the address. Raises `msgspec.DecodeError` if the file is damaged."""
    with suppress(FileNotFoundError):
        return msgspec.json.decode(path(data).read_bytes(), type=dict[str, Delivery])
    return {}


def save(data: DataFolder, deliveries: dict[str, Delivery]) -> None:
    with replacing(path(data)) as draft:
        draft.write_bytes(msgspec.json.encode(deliveries))


def refusals(data: DataFolder) -> list[Refusal]:
    with suppress(OSError, msgspec.DecodeError):
        return [each.refusal for each in load(data).values() if each.refusal]
    return []


def path(data: DataFolder) -> Path:
    return data.root / "notified.json"
