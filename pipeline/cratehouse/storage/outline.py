"""Opens the catalog of a store's snapshot with empty tables, so that it can be described without fetching them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cratehouse.common import shipped
from cratehouse.common.database import Connection, qualified, read_files
from cratehouse.storage.client import DamagedFile, Store, StoreError
from cratehouse.storage.records import HOW_TO_REPAIR, StoredSnapshot, checked_manifest
from cratehouse.warehouse import catalog, integrity
from cratehouse.warehouse.manifest import MANIFEST, Manifest
from cratehouse.warehouse.schema.history import TEST_RESULTS
from cratehouse.warehouse.sealing import TWIN
from cratehouse.warehouse.stored_files import stored_name


class SnapshotOutline:
    """The small files of a snapshot in a store: its manifest, its catalog and the results of its tests."""

    def __init__(self, store: Store, snapshot: StoredSnapshot, folder: Path, nearby: Path | None) -> None:
        self._store, self._folder, self._nearby = store, folder, nearby
        content = self._fetched(snapshot.manifest_name, MANIFEST).read_bytes()
        self.manifest: Manifest = checked_manifest(content, store, snapshot)
        self.catalog = self._fetched(snapshot.catalog_name)

    @contextmanager
    def opened(self) -> Iterator[Connection]:
        """Yields a copy of the catalog in which only `test_results` has rows, and which can read no file or URL."""
        parts = self.manifest.parts_of([TEST_RESULTS.name])
        results = [self._fetched(stored_name(part.sha256), part.file) for part in parts]
        with catalog.opened(Path(shutil.copyfile(self.catalog, self._folder / "empty.duckdb"))) as db:
            db.execute("PRAGMA disable_checkpoint_on_shutdown")
            db.begin()
            tables = {entry.name: entry for entry in self.manifest.entries if entry.kind == "table"}
            for name, nulls in db.execute(shipped.query("warehouse/null_rows")).fetchall():
                if entry := tables.get(name.removeprefix(TWIN)):
                    db.execute(f"CREATE OR REPLACE VIEW {qualified(name)} AS SELECT {nulls} WHERE false")
                    if name == TEST_RESULTS.name:
                        db.execute(f"DROP VIEW {name}; CREATE TABLE {name} AS FROM {read_files(results)}")
                    if "." not in name:
                        catalog.comment_on(db, entry, "TABLE" if name == TEST_RESULTS.name else "VIEW")
            db.commit()
            db.execute("SET enable_external_access = false")
            yield db

    def _fetched(self, name: str, in_a_snapshot: str = "") -> Path:
        """Returns the path of a file of the store, which is downloaded unless the snapshot on this machine has it."""
        here = self._nearby and self._nearby / in_a_snapshot
        if here and here.is_file() and integrity.checksum(here) == Path(name).stem:
            return here
        try:
            self._store.download(name, target := self._folder / Path(name).name)
        except DamagedFile as error:
            raise StoreError(f"{error}. {HOW_TO_REPAIR}") from None
        return target


@contextmanager
def outline_of(store: Store, snapshot: StoredSnapshot, nearby: Path | None = None) -> Iterator[SnapshotOutline]:
    """Fetches a snapshot's small files for the length of the block. `nearby` is a folder that may hold the snapshot."""
    with TemporaryDirectory(prefix="cratehouse-") as folder:
        yield SnapshotOutline(store, snapshot, Path(folder), nearby)
