"""Records which notifications each address of `--notify` has been sent, and which still wait.

The record lies outside `state/`, because users may delete that folder.
"""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.warehouse.layout import DataFolder

_MOST_KEPT = 100


class News(msgspec.Struct):
    """The content of one notification: new rows of `project_events`, failures, and projects that cannot be read."""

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
    """The reason why notifications cannot be delivered to an address, and since when."""

    # The address's position among those of `--notify`, and its service, such as `address 1 (Slack)`. The URL is secret.
    address: str
    since: datetime
    cause: str


class Delivery(msgspec.Struct):
    """What has been sent to one address of `--notify`, and what is still to be sent."""

    # How many rows of `project_events` were sent, or wait in `waiting`.
    events: int
    # The failures and unreadable projects that no message has included yet.
    failures: list[str] = []
    unread: list[str] = []
    # The content of the messages that could not be delivered, to be sent again.
    waiting: News = msgspec.field(default_factory=News)
    refusal: Refusal | None = None
    # The last build's failures that may recur. Each is reported again only after a build that did not have it.
    lasting: list[str] = []
    # When the running build began. The next build finds it here only if that one was killed.
    running_since: datetime | None = None


def load(data: DataFolder) -> dict[str, Delivery]:
    """Reads the record of each address, keyed by a hash of the address. A damaged file raises `msgspec.DecodeError`."""
    with suppress(FileNotFoundError):
        return msgspec.json.decode(path(data).read_bytes(), type=dict[str, Delivery])
    return {}


def at_rest(data: DataFolder) -> dict[str, Delivery]:
    """Reads the record for use on another machine, where a build must not take the one running here for killed."""
    try:
        return {key: msgspec.structs.replace(told, running_since=None) for key, told in load(data).items()}
    except msgspec.DecodeError as error:
        raise CratehouseError(f"{path(data)} is damaged: {error}. A build with --notify writes it again.") from None


def save(data: DataFolder, deliveries: dict[str, Delivery]) -> None:
    with replacing(path(data)) as draft:
        draft.write_bytes(msgspec.json.encode(deliveries))


def refusals(data: DataFolder) -> list[Refusal]:
    """Lists the addresses to which the last notification could not be delivered, each with the cause."""
    with suppress(OSError, msgspec.DecodeError):
        return [delivery.refusal for delivery in load(data).values() if delivery.refusal]
    return []


def path(data: DataFolder) -> Path:
    return data.root / "notified.json"
