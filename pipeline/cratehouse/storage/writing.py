"""Changes the warehouse in a store. Each change is one new record, which the store creates only if it is absent."""

import time
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import log, progress
from cratehouse.storage.catalogs import STORED_CATALOG, write_stored_catalog
from cratehouse.storage.client import TRANSFERS, Listed, Store, StoreError
from cratehouse.storage.records import Record, StoredSnapshot, last_record, listed_files, listed_records, record_name
from cratehouse.storage.top import PageMaker, write_top
from cratehouse.warehouse import integrity, retention
from cratehouse.warehouse.manifest import MANIFEST, Part, Snapshot
from cratehouse.warehouse.snapshots import serial
from cratehouse.warehouse.stored_files import stored_name

# A writer that finds the last record busy waits this long for the next, and then takes the other writer for dead.
BUSY_SECONDS = 60.0
_POLL_SECONDS = 0.5


class Overtaken(StoreError):
    """Another build has committed to the store since this one read it."""


class Writer:
    """One build's or one copy's changes to a store, from the record that was the last when it began."""

    def __init__(self, url: str) -> None:
        self.store = Store(url, create=True)
        self.record, self._token = self._last_idle_record(), uuid4().hex
        self.store.require_conditional_writes()
        # The files that the store held before `upload` added any.
        self.listed: dict[str, Listed] = {}
        self.uploaded_sizes: list[int] = []

    def upload(
        self,
        snapshot: Snapshot,
        fetch: Callable[[list[Part]], None] = lambda parts: None,
        damaged: Collection[str] = (),
    ) -> StoredSnapshot:
        """Stores those files of a snapshot that the store lacks, or that are `damaged` there. No reader sees them yet.

        `fetch` is first given the missing Parquet files, for a snapshot that does not have them all on this machine.
        """
        self.listed = listed_files(self.store)
        sizes = {name: item.size for name, item in self.listed.items() if name not in damaged}
        parts = {stored_name(part.sha256): part for part in snapshot.manifest.parts}
        missing = {name: part for name, part in parts.items() if sizes.get(name) != part.size}
        fetch([*missing.values()])
        self._upload_all({name: snapshot.path / part.file for name, part in missing.items()})
        checksum, stored = integrity.checksum(snapshot.path / MANIFEST), self.record.published
        if not (stored and stored.manifest == checksum and stored.catalog_name in sizes):
            with TemporaryDirectory(prefix="cratehouse-") as folder:
                if not (catalog := snapshot.path / STORED_CATALOG).exists():
                    write_stored_catalog(catalog := Path(folder, STORED_CATALOG), snapshot)
                stored = StoredSnapshot(snapshot.manifest.id, checksum, integrity.checksum(catalog))
                self._upload_all({} if stored.catalog_name in sizes else {stored.catalog_name: catalog})
        self._upload_all({} if stored.manifest_name in sizes else {stored.manifest_name: snapshot.path / MANIFEST})
        return stored

    def kept_with(self, new: StoredSnapshot, now: datetime, keep: timedelta) -> list[StoredSnapshot]:
        """Returns the snapshots that the store is to keep once `new` is published, by the rule of a data folder."""
        # An upgrade raises the serial number, so a copy may bring a later state whose number is no higher.
        earlier = [snapshot for snapshot in self.record.snapshots if serial(snapshot.id) < serial(new.id)]
        kept = retention.to_keep([snapshot.id for snapshot in (*earlier, new)], now, keep)
        return [snapshot for snapshot in (*earlier, new) if snapshot.id in kept]

    def commit(self, is_busy: bool = False, **changes: Any) -> None:
        """Creates the next record, with these changes to its fields, or raises `Overtaken`.

        After a busy record, no other writer commits for `BUSY_SECONDS` or until this one's next record.
        """
        old, new = self.record, replace(self.record, is_busy=is_busy, **changes)
        new.address = new.settings.get("http_url") or self.store.address
        if new == old and not is_busy:
            return
        new.number, new.writer = old.number + 1, self._token
        if (new.published, new.address) != (old.published, old.address):
            new.published_in = new.number
        name, content = record_name(new.number), msgspec.json.encode(new)
        # Old records are deleted, so a very slow build could find its number free again.
        is_late = listed_records(self.store, after=new.number)
        # A request whose answer was lost is sent again, and then meets its own record.
        if is_late or not (self.store.create(name, content) or self.store.read(name) == content):
            raise Overtaken(
                f"Another build has written to {self.store.url} since this one began, so this one changed nothing "
                "there. Build again if you need its options."
            )
        self.record = new

    def write_top(self, page_of: PageMaker, nearby: Path | None) -> None:
        write_top(self.store, self.record, page_of, nearby)

    def _last_idle_record(self) -> Record:
        record, since = last_record(self.store) or Record(0, []), time.monotonic()
        if record.is_busy:
            log.info("Another build is sending a message or deleting old files. Waiting for it, for up to a minute.")
        while record.is_busy and time.monotonic() - since < BUSY_SECONDS:
            time.sleep(_POLL_SECONDS)
            if listed_records(self.store, after=record.number):
                record, since = last_record(self.store) or record, time.monotonic()
        return record

    def _upload_all(self, files: dict[str, Path]) -> None:
        """Uploads files under these names, which hold their checksums."""

        def upload_checked(name: str) -> int:
            # A file under a wrong name would spoil every later snapshot that has the right content.
            if not (file := files[name]).exists() or integrity.checksum(file) != Path(name).stem:
                raise CratehouseError(f"{file} is missing or has a wrong checksum. Delete it, and build to repair it.")
            self.store.upload(name, file)
            return file.stat().st_size

        with progress("files uploaded", len(files)) as advance:
            for size in threaded(upload_checked, files, TRANSFERS):
                self.uploaded_sizes.append(size)
                advance(1)
