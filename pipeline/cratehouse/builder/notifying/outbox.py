"""Works out what each `--notify` address has not been told yet, sends it, and keeps what fails for the next build.

Each address has a count of the rows of `project_events` that it was sent. The count moves only after a message was
accepted or saved for later, so a killed build loses no news. One that is killed just after sending makes the next build
send it again.

With a store, a build commits before each message. So of two builds that hold the same news, only one can send it.
"""

import hashlib
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from datetime import UTC, datetime
from typing import Any

import duckdb
import msgspec

from cratehouse.builder.notifying import addresses
from cratehouse.builder.notifying.message import compose, read_events
from cratehouse.builder.notifying.sending import send
from cratehouse.builder.summary import PartlyFailed, Summary, project_part
from cratehouse.builder.working_copy import WorkingCopy
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.common.signals import held_back
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.storage.writing import Overtaken
from cratehouse.warehouse import deliveries, last_build, snapshots
from cratehouse.warehouse.deliveries import Delivery, News, Refusal
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest


@contextmanager
def notifying(data: DataFolder, working_copy: WorkingCopy | None) -> Iterator["Outbox"]:
    """Wraps a build, and notifies the `--notify` addresses when it ends or fails.

    The caller must hold the lock that keeps other builds out of the data folder.
    """
    outbox = Outbox(data, working_copy)
    try:
        yield outbox
    except Overtaken:
        # The build that committed sends the news.
        raise
    # Prefect cancels a run by raising something that is no `Exception`, and so do Ctrl-C and SIGTERM.
    except BaseException as error:
        # Ctrl-C reaches both `serve` and its run. `serve` then sends SIGTERM, which must not cut off this message.
        with held_back(signal.SIGTERM):
            outbox.close(None if isinstance(error, PartlyFailed) else last_build.cause_of(error))
        raise
    outbox.close(None)


class Outbox:
    """Tracks, during one build, what each `--notify` address has been told and what it is still owed."""

    def __init__(self, data: DataFolder, working_copy: WorkingCopy | None) -> None:
        self.data, self.working_copy, self.now = data, working_copy, datetime.now(UTC)
        self.services = {_digest(url): (url, service) for url, service in addresses.services().items()}
        # The build sets this if it gets to its end.
        self.summary: Summary | None = None
        self.told: dict[str, Delivery] = {}
        if self.services:
            self._open()

    def close(self, failure: str | None) -> None:
        """Sends each address its news, including `failure`, the cause if the build failed. Never fails the build."""
        if not self.services:
            return
        for key in self.services:
            self._note_outcome(self.told[key], failure)
        self._save()
        count, remaining = self._event_count() or 0, dict(enumerate(self.services, 1))
        try:
            for place, key in [*remaining.items()]:
                self._send_all(place, key, count)
                del remaining[place]
            if self.working_copy:
                self.working_copy.commit()
        except CratehouseError as error:
            if not failure and not isinstance(error, Overtaken):
                log.warning(f"A message may go with the next run, or be sent twice. {error}")
            # The store says who may send the news. No other build knows of this failure, so that is sent regardless.
            for key in remaining.values() if failure else ():
                send(*self.services[key], compose([], News(failures=[self._dated(str(failure), self.now)]), None))

    def _send_all(self, place: int, key: str, count: int) -> None:
        """Sends one address what waits for it, and then its news up to row `count` of `project_events`."""
        told = self.told[key]
        # What was refused before goes in a message of its own, so that it cannot hold back the newer news.
        if told.waiting and self._send(place, key, told.waiting, told.refusal.since if told.refusal else None):
            told.waiting, told.refusal = News(), None
            self._save()
        events = [(told.events, count)] if self._read([(told.events, count)]) else []
        news = News(events, told.failures, told.unread)
        if news and not self._send(place, key, news, None):
            told.waiting += news
        told.events, told.failures, told.unread = count if events else told.events, [], []
        self._save()

    def _open(self) -> None:
        """Loads what each address was told, and records that a build is running, so that a kill is noticed."""
        count = self._event_count()
        start = Delivery(count or 0)
        try:
            self.told = deliveries.load(self.data)
        except msgspec.DecodeError:
            log.warning("The record of sent messages is damaged, so the next message covers all events.")
            start = Delivery(0)
        if new := self.services.keys() - self.told.keys():
            # A new address is likely the remedy for one that stopped working, and takes over what that one missed.
            replaced = [key for key, told in self.told.items() if told.refusal and key not in self.services]
            missed = min(
                map(self.told.pop, replaced),
                key=lambda told: told.waiting.events[:1] or [(told.events, 0)],
                default=start,
            )
            self.told |= {key: deepcopy(missed) for key in new}
        if count is not None:
            # Tables that were restored from a backup may have fewer events than were sent.
            for told in self.told.values():
                told.events = min(told.events, count)
        for told in (self.told[key] for key in self.services):
            if told.running_since:
                cause = "The build was killed, as by a power failure or a lack of memory."
                told.failures.append(self._dated(cause, told.running_since))
            told.running_since = self.now
        self._save()

    def _note_outcome(self, told: Delivery, failure: str | None) -> None:
        """Adds this build's failures and unreadable projects to what one `--notify` address is still to be sent.

        A model, input or project that also failed in the previous build is not reported again.
        """
        told.running_since = None
        if failure:
            told.failures.append(self._dated(failure, self.now))
        if not (summary := self.summary):
            return
        errors = summary.projects.unread if summary.projects else {}
        unread = {project_part(name): (name, error) for name, error in errors.items()}
        if failed := [text for part, text in summary.failures.items() if part not in {*told.lasting, *unread}]:
            told.failures.append(self._dated("\n".join(failed), self.now))
        told.unread += [
            credentials.redact(f"{name}: {error}")
            for part, (name, error) in unread.items()
            if part not in told.lasting and not any(error in text for text in failed)
        ]
        told.lasting = [*dict.fromkeys([*summary.failures, *unread])]

    def _dated(self, cause: str, time: datetime) -> str:
        return f"{time:%Y-%m-%d %H:%M} UTC, in {self.data.location}: {credentials.redact(cause)}"

    def _send(self, place: int, key: str, news: News, delayed_since: datetime | None) -> bool:
        """Sends `news` to one `--notify` address. Returns False if it must be tried again with the next build.

        `place` is the address's position among those given, for the log, and `key` is the hash of its URL.
        """
        (url, service), told = self.services[key], self.told[key]
        events = self._read(news.events)
        if events is None:
            return False
        if not (events or news.failures or news.unread):
            return True
        if self.working_copy:
            self.working_copy.commit(is_busy=True)
        if not (cause := send(url, service, compose(events, news, delayed_since))):
            log.info(f"Sent a message to address {place}.")
            return True
        since = told.refusal.since if told.refusal else self.now
        told.refusal = Refusal(f"address {place} ({service[0].service_name})", since, cause)
        log.warning(f"The message to address {place} could not be sent, and goes with the next run. {cause}")
        return False

    def _read(self, ranges: list[tuple[int, int]]) -> list[dict[str, Any]] | None:
        """Reads these ranges of rows of `project_events`, or returns None if the warehouse cannot be read.

        An unreadable warehouse may be why the build failed, and that failure must still be sent.
        """
        if all(start >= end for start, end in ranges):
            return []
        # Until then the data folder may hold any other snapshot, in which these numbers mean other rows or none.
        if self.working_copy and not self.working_copy.is_downloaded:
            return None
        with suppress(CratehouseError, OSError, duckdb.Error), connect(self.data.root) as db:
            return read_events(db, ranges)
        return None

    def _event_count(self) -> int | None:
        """Counts the published rows of `project_events`, or returns None if the snapshot cannot be read."""
        try:
            if self.working_copy:
                return self.working_copy.published_count("project_events")
            # In a folder that was just moved, no snapshot is linked yet.
            published = snapshots.linked(self.data) or next(reversed(snapshots.retained(self.data)), None)
            return Manifest.load(published).row_counts.get("project_events", 0) if published else 0
        except (CratehouseError, OSError):
            return None

    def _save(self) -> None:
        try:
            deliveries.save(self.data, self.told)
        except CratehouseError as error:
            log.warning(f"{error}. A message may be sent twice.")


def _digest(url: str) -> str:
    """Hashes an address, to store in its place. The hash is slow, since the address may hold a guessable password."""
    return hashlib.pbkdf2_hmac("sha256", url.encode(errors="replace"), b"cratehouse", 100_000).hex()[:16]
