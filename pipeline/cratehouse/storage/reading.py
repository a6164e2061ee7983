"""Opens a snapshot in a store for queries. Nothing is written to the store.

DuckDB works out the arguments of `read_parquet` when it plans a query. The reader's copy of the catalog makes those a
call of a Python function, which fetches the table's files then. The query itself reads local files.
"""

import shutil
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb
import msgspec

from cratehouse.common.database import Connection, unglobbed
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing, writing
from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import log, progress
from cratehouse.storage.cache import Cache
from cratehouse.storage.catalogs import STORED_CATALOG, define_files, write_stored_catalog
from cratehouse.storage.client import TRANSFERS, DamagedFile, Store, StoreError
from cratehouse.storage.records import HOW_TO_REPAIR, StoredSnapshot, checked_manifest, existing_record
from cratehouse.warehouse import catalog, integrity, snapshots
from cratehouse.warehouse.manifest import FORMAT_VERSION, MANIFEST, Manifest, Snapshot, shipped_fingerprint
from cratehouse.warehouse.stored_files import FETCHING_FUNCTION, stored_name

# The error is raised in SQL, because DuckDB would add a traceback to the message of a Python exception.
_PATHS_OR_ERROR = """system.main.list_transform(
    [{function}(_checksums)],
    lambda _got: CASE WHEN _got['error'] IS NULL THEN _got['paths'] ELSE system.main.error(_got['error']) END
)[1]"""


_open_snapshots: "weakref.WeakValueDictionary[str, FetchedSnapshot]" = weakref.WeakValueDictionary()


def release(function: str) -> None:
    """Deletes the folder of the snapshot whose files this SQL function fetches, once that snapshot is detached."""
    if fetched := _open_snapshots.pop(function, None):
        fetched.close()


# A database still calls a function after the connection that created it is gone, and crashes if Python has freed it.
@cache
def _caller_of(function: str) -> Callable[[list[str]], dict[str, Any]]:
    """Returns the Python function behind a SQL function. It lasts for the whole process, so it holds no snapshot."""

    def call(checksums: list[str]) -> dict[str, Any]:
        if fetched := _open_snapshots.get(function):
            return fetched.answer(checksums)
        return {"error": "The connection that attached this store is gone. Attach it again.", "paths": None}

    return call


class FetchedSnapshot:
    """One connection's folder for a snapshot of a store. The Parquet files arrive there as queries need them.

    The folder is deleted with this object, so the connection and its cursors must hold on to it.
    """

    def __init__(self, url: str, typed: str | None) -> None:
        """Opens the published snapshot, or the one that `typed` names as for `--snapshot`."""
        self._store = Store(url)
        kept = {snapshot.id: snapshot for snapshot in existing_record(self._store).snapshots}
        if not kept:
            raise StoreError(f"No build has succeeded at {url} yet. `cratehouse status` has the cause.")
        stored = kept[snapshots.named(typed, [*kept])] if typed else [*kept.values()][-1]
        self._cache, self._turn, self.function = Cache(), threading.Lock(), FETCHING_FUNCTION + uuid4().hex
        self.close = weakref.finalize(self, self._cache.close)
        _open_snapshots[self.function] = self
        self.spill = self._cache.own_folder / "spill"
        self._open(stored, "stored")
        if self.manifest.format_version < FORMAT_VERSION:
            self._upgrade(stored)
        self.catalog = self._cache.own_folder / "warehouse.duckdb"
        self._write_catalog()

    def install(self, db: Connection) -> None:
        """Gives a connection the function that `self.catalog` calls."""
        answer = db.sqltype("STRUCT(error VARCHAR, paths VARCHAR[])")
        db.create_function(self.function, _caller_of(self.function), ["VARCHAR[]"], answer, side_effects=True)

    def answer(self, checksums: list[str]) -> dict[str, Any]:
        """Fetches the files that have these checksums, and returns their `paths`, or else an `error`."""
        try:
            with self._turn:
                self._fetch_parts(checksums)
        except (CratehouseError, OSError) as error:
            return {"error": str(error), "paths": None}
        return {"error": None, "paths": [unglobbed(self._places[stored_name(name)][0]) for name in checksums]}

    def _open(self, stored: StoredSnapshot, label: str) -> None:
        """Starts a new folder with a snapshot's manifest and catalog."""
        self._folder = self._cache.own_folder / label / stored.id
        self._places: dict[str, list[Path]] = defaultdict(list)
        self._places[stored.manifest_name].append(self._folder / MANIFEST)
        self._places[stored.catalog_name].append(self._folder / STORED_CATALOG)
        self._held: set[str] = set()
        self._fetch([*self._places])
        self.manifest: Manifest = checked_manifest((self._folder / MANIFEST).read_bytes(), self._store, stored)
        for part in self.manifest.parts:
            self._places[stored_name(part.sha256)].append(self._folder / part.file)

    def _fetch_parts(self, checksums: Iterable[str]) -> None:
        if not (names := set(map(stored_name, checksums))) <= self._places.keys():
            raise StoreError(f"Snapshot {self.manifest.id} of {self._store.url} has no file with such a checksum.")
        self._fetch(names)

    def _fetch(self, names: Iterable[str]) -> None:
        """Puts these files into the snapshot's folder, from the cache if it has them, and otherwise from the store."""
        if not (wanted := sorted({*names} - self._held)):
            return
        try:
            with progress("files fetched", len(wanted)) as advance:
                for _ in threaded(self._fetch_one, wanted, TRANSFERS):
                    advance(1)
        except DamagedFile as error:
            raise StoreError(
                f"{error}. If this connection is more than a day old, open a new one. Otherwise the warehouse is "
                f"damaged. {HOW_TO_REPAIR}"
            ) from None
        finally:
            self._cache.trim()

    def _fetch_one(self, name: str) -> None:
        first, *copies = self._places[name]
        for path in (first, *copies):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
        if not self._cache.link(name, first):
            self._store.download(name, first)
            self._cache.add(name, first)
        for path in copies:
            path.hardlink_to(first)
        self._held.add(name)

    def _upgrade(self, stored: StoredSnapshot) -> None:
        """Turns to a copy of the snapshot in today's format, which is worked out unless the cache still holds it."""
        from cratehouse.upgrading.derived import write_upgraded

        old, in_the_store = Snapshot(self._folder, self.manifest), {part.sha256 for part in self.manifest.parts}
        note = self._cache.root / stored_name(f"{stored.manifest}-{shipped_fingerprint()}", ".upgraded")
        with suppress(OSError, msgspec.DecodeError, StoreError):
            self._open(msgspec.json.decode(note.read_bytes(), type=StoredSnapshot), "cached")
            # The store lacks these, so they must be taken before the cache can lose them.
            self._fetch_parts({part.sha256 for part in self.manifest.parts} - in_the_store)
            return
        log.info(f"Making a copy of snapshot {stored.id}, which has an earlier format, that is up to date.")
        self._open(stored, "stored")
        self._fetch_parts(in_the_store)
        folder = self._cache.own_folder / "upgraded" / stored.id
        (manifest := write_upgraded(old, folder)).save(folder)
        write_stored_catalog(folder / STORED_CATALOG, Snapshot(folder, manifest))
        upgraded = StoredSnapshot(stored.id, *map(integrity.checksum, (folder / MANIFEST, folder / STORED_CATALOG)))
        files = {stored_name(part.sha256): part.file for part in manifest.parts}
        files |= {upgraded.manifest_name: MANIFEST, upgraded.catalog_name: STORED_CATALOG}
        self._folder, self.manifest, self._held = folder, manifest, set(files)
        self._places = {name: [folder / file] for name, file in files.items()}
        for name, file in files.items():
            self._cache.add(name, folder / file)
        with replacing(note) as draft:
            draft.write_bytes(msgspec.json.encode(upgraded))
        self._cache.trim()

    def _write_catalog(self) -> None:
        with writing(self.catalog):
            shutil.copyfile(self._folder / STORED_CATALOG, self.catalog)
            try:
                with catalog.opened(self.catalog) as db:
                    self.install(db)
                    define_files(db, _PATHS_OR_ERROR.format(function=self.function), self._folder)
                    db.execute("CHECKPOINT")
            except duckdb.Error as error:
                raise StoreError(f"Cannot open the catalog of {self._store.url}: {error}") from None
