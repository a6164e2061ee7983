"""Remembers how much each address has been told, so that what could not be sent goes with the next run.

Events are published with their snapshot, and an address's count moves only after its message was accepted. So a run
that is killed at any point loses nothing. Killed just after sending, it has the next run send the same again.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import duckdb
import msgspec

from cratehouse.builder.notifying import addresses
from cratehouse.builder.notifying.message import compose, read_events
from cratehouse.builder.summary import unread_projects
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.warehouse import snapshots
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest

if TYPE_CHECKING:
    from apprise import Apprise

_MOST_FAILURES_KEPT = 100


class _Told(msgspec.Struct):
    # How many rows of `project_events` need not be sent any more.
    events: int
    # The failed builds that still have to be sent.
    failures: list[str] = []
    was_refused: bool = False


@contextmanager
def notifying(data: DataFolder) -> Iterator[None]:
    """Goes around a build, inside its writer lock."""
    if not (services := {_digest(url): service for url, service in addresses.services().items()}):
        yield
        return
    outbox = _Outbox(data, services)
    try:
        yield
    except Exception as error:
        cause = credentials.redact(str(error) or type(error).__name__)
        outbox.send(f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, in {data.root}: {cause}")
        raise
    outbox.send(None)


class _Outbox:
    def __init__(self, data: DataFolder, services: dict[str, "Apprise"]) -> None:
        self.data, self.services, self.path = data, services, data.state / "notified.json"
        self.told: dict[str, _Told] = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self.told = msgspec.json.decode(self.path.read_bytes(), type=dict[str, _Told])
        count = self._event_count()
        if new := services.keys() - self.told.keys():
            # A new address is likely the remedy for one that stopped working, and takes over what that one missed.
            replaced = [key for key, each in self.told.items() if each.was_refused and key not in services]
            missed = min(map(self.told.pop, replaced), key=lambda each: each.events, default=_Told(count or 0))
            self.told |= {key: _Told(missed.events, [*missed.failures]) for key in new}
        for told in self.told.values() if count is not None else ():
            # The tables may have been restored from a backup.
            told.events = min(told.events, count or 0)
        self._save()

    def send(self, failure: str | None) -> None:
        """Never fails the build."""
        for key in self.services if failure else ():
            self.told[key].failures = [*self.told[key].failures, failure or ""][-_MOST_FAILURES_KEPT:]
        self._save()
        count = self._event_count() or 0
        for place, (key, service) in enumerate(self.services.items(), 1):
            told = self.told[key]
            events, unread = self._news(told.events, count)
            if not (events or told.failures):
                continue
            message = compose(events, told.failures, unread)
            if service.notify(message.body, message.title, message.type, body_format="text"):
                self.told[key] = _Told(told.events + len(events))
                log.info(f"Sent a message to address {place}.")
            else:
                told.was_refused = True
                log.warning(f"The message to address {place} could not be sent. It goes with the next run.")
            self._save()

    def _news(self, start: int, end: int) -> tuple[list[dict[str, Any]], list[str]]:
        # What made the build fail may keep the tables from being read, and that failure must still be told.
        with suppress(CratehouseError, OSError, duckdb.Error):
            if start < end:
                with connect(self.data.root) as db:
                    return read_events(db, start, end), unread_projects(db)
        return [], []

    def _event_count(self) -> int | None:
        """None if the published snapshot cannot be read."""
        try:
            # In a folder that was just moved, no snapshot is linked yet.
            published = snapshots.linked(self.data) or next(reversed(snapshots.retained(self.data)), None)
            return Manifest.load(published).row_counts.get("project_events", 0) if published else 0
        except (CratehouseError, OSError):
            return None

    def _save(self) -> None:
        try:
            with replacing(self.path) as draft:
                draft.write_bytes(msgspec.json.encode(self.told))
        except CratehouseError as error:
            log.warning(f"{error}. A message may be sent twice.")


def _digest(url: str) -> str:
    """Slow to compute, since a URL may hold a password that could be guessed."""
    return hashlib.pbkdf2_hmac("sha256", url.encode(errors="replace"), b"cratehouse", 100_000).hex()[:16]
