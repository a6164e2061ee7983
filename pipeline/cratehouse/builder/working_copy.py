"""The steps before and after a build whose `--data` is a URL. The build itself runs in a data folder in the cache."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from cratehouse.builder.options import BuildOptions, kept_for
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.exporting.sharing import refuse_private_contents
from cratehouse.querying.provenance import redacted
from cratehouse.reporting.catalog import page_of_store
from cratehouse.storage import downloading, sweeping
from cratehouse.storage.client import DamagedFile
from cratehouse.storage.records import StoredSnapshot, checked_manifest, manifest_bytes
from cratehouse.storage.writing import Overtaken, Writer
from cratehouse.warehouse import deliveries, integrity, last_build, snapshots
from cratehouse.warehouse.last_build import Outcome
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import MANIFEST, Manifest, Part, Snapshot
from cratehouse.warehouse.stored_files import stored_name


class WorkingCopy:
    """Makes a data folder in the cache equal to the warehouse in a store, and commits to the store what a build did.

    The caller must hold the data folder's lock. Nothing in that folder counts until it is committed.
    """

    def __init__(self, data: DataFolder) -> None:
        """Takes the last build's outcome and the waiting messages from the store.

        If the store cannot be used, each later step raises that error, so that it is reported as the build's failure.
        """
        assert data.url
        self.data, self.is_downloaded, self._has_published = data, False, False
        # It exists once the data folder has held a snapshot that the store had published.
        self._mark = data.state / "was-published"
        # The manifest of the snapshot that the store has published, once it is known.
        self.manifest: Manifest | None = None
        self._damaged: set[str] = set()
        self._opened: Writer | CratehouseError
        try:
            self._opened = Writer(data.url)
        except CratehouseError as error:
            self._opened = error
            return
        last_build.save(data, self._writer.record.last_build)
        deliveries.save(data, self._writer.record.deliveries)

    @property
    def _writer(self) -> Writer:
        if isinstance(self._opened, CratehouseError):
            raise self._opened
        return self._opened

    def published_count(self, table: str) -> int:
        """Counts the rows of a table in the snapshot that the store has published. The data folder may be ahead."""
        stored = self._writer.record.published
        return self._manifest(stored).row_counts.get(table, 0) if stored else 0

    def download(self) -> None:
        """Makes the store's published snapshot that of the data folder. Only missing files are fetched."""
        data, stored = self.data, self._writer.record.published
        if not stored and self._mark.exists():
            self._keep_aside()
        if not (stored and self._is_published_here(stored)):
            shutil.rmtree(data.scratch, ignore_errors=True)
            (staged := data.scratch / "snapshots").mkdir(parents=True)
            if stored:
                self._download_snapshots(stored, staged)
            # The build then finds the snapshot as in a data folder that was moved, and makes its catalog.
            for link in (data.catalog, data.current):
                link.unlink(missing_ok=True)
            for snapshot in snapshots.retained(data):
                snapshots.discard(data, snapshot)
            staged.replace(data.snapshots)
        if stored:
            self._mark.touch()
        self.is_downloaded = True

    def upload(self, manifest: Manifest, options: BuildOptions, now: datetime) -> str:
        """Publishes the data folder's snapshot in the store, if it is new there. Returns a few words for the log."""
        writer = self._writer
        before, settings = writer.record, options.settings_of_the_store(writer.record.settings)
        is_new = not before.published or before.published.id != manifest.id
        if replace(before, settings=settings).is_shared and (is_new or settings != before.settings):
            with connect(self.data.root) as db:
                refuse_private_contents(db)
        kept = before.snapshots
        # Listing all files would move a megabyte in each run, so one without news looks only for these two.
        if is_new or not all(map(writer.store.exists, (kept[-1].manifest_name, kept[-1].catalog_name))):
            stored = writer.upload(Snapshot(self.data.snapshots / manifest.id, manifest), damaged=self._damaged)
            kept = writer.kept_with(stored, now, kept_for(manifest.settings.get("keep")))
        elif settings == before.settings:
            return "nothing new"
        writer.commit(snapshots=kept, settings=settings, deliveries=deliveries.at_rest(self.data))
        self.manifest, self._has_published = manifest, True
        self._mark.touch()
        writer.write_top(page_of_store, self.data.current)
        sweeping.delete_unnamed_files(writer)
        return f"{len(writer.uploaded_sizes):,} files, {sum(writer.uploaded_sizes) / 1e6:,.1f} MB"

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Commits the outcome that the block leaves in the data folder, whether it succeeds or fails."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Overtaken):
                with suppress(CratehouseError):
                    self.commit()
            raise
        try:
            self.commit()
        except Overtaken:
            # The other build began from this one's snapshot, and its outcome is the later one.
            if not self._has_published:
                raise
        sweeping.delete_old_records(self._writer.store)

    def commit(self, is_busy: bool = False) -> None:
        """Commits the build's outcome and the record of sent messages. A message may be sent only after a busy one."""
        outcome = last_build.last_outcome(self.data)
        outcome = outcome and redacted(outcome, Outcome)
        self._writer.commit(is_busy, last_build=outcome, deliveries=deliveries.at_rest(self.data))
        if not is_busy:
            self._writer.write_top(page_of_store, self.data.current)

    def _download_snapshots(self, published: StoredSnapshot, folder: Path) -> None:
        """Puts the published snapshot into `folder`. For a damaged table, it adds the earlier states too."""
        manifest = self._manifest(published)
        count = self._download_tables(manifest, self._content, folder)
        log.info(f"Fetched {count:,} files of snapshot {published.id} from {self.data.url}.")
        damaged = {
            entry.name
            for entry in manifest.entries
            for part in entry.parts
            if stored_name(part.sha256) in self._damaged
        }
        for earlier in self._writer.record.snapshots[:-1] if damaged else ():
            content = manifest_bytes(self._writer.store, earlier)
            listed = checked_manifest(content, self._writer.store, earlier)
            entries = [entry for entry in listed.entries if entry.name in damaged]
            self._download_tables(replace(listed, entries=entries), content, folder)

    def _download_tables(self, manifest: Manifest, encoded: bytes, folder: Path) -> int:
        """Makes a snapshot in `folder` with the tables that `manifest` lists, and returns how many files it fetched."""
        (target := folder / manifest.id).mkdir()
        missing = downloading.link_known_files(self.data, manifest, target)
        downloading.complete(manifest, target, missing, self._download_part)
        Manifest.save_encoded(encoded, target)
        return len(missing)

    def _keep_aside(self) -> None:
        """Moves the snapshots to a data folder of their own. The store has lost them, so they may be the last copy."""
        aside = DataFolder(self.data.root.with_suffix(f".kept-{datetime.now(UTC):%Y%m%dT%H%M%S%f}"))
        if snapshots.retained(self.data):
            aside.root.mkdir(mode=0o700)
            aside.snapshots.parent.mkdir()
            self.data.snapshots.rename(aside.snapshots)
            log.warning(
                f"{self.data.url} no longer holds the warehouse that was built here. Its last copy is kept as "
                f"{aside.root}, from where `cratehouse copy` brings it back."
            )
        self._mark.unlink()

    def _manifest(self, stored: StoredSnapshot) -> Manifest:
        if not self.manifest:
            held = self.data.snapshots / stored.id / MANIFEST
            is_held = held.exists() and integrity.checksum(held) == stored.manifest
            self._content = held.read_bytes() if is_held else manifest_bytes(self._writer.store, stored)
            self.manifest = checked_manifest(self._content, self._writer.store, stored)
        return self.manifest

    def _is_published_here(self, stored: StoredSnapshot) -> bool:
        path, manifest = self.data.snapshots / stored.id, self._manifest(stored)
        return (
            snapshots.retained(self.data)[-1:] == [path] == [snapshots.linked(self.data)]
            and Manifest.has_both_copies(path)
            and (path / MANIFEST).read_bytes() == self._content
            and not integrity.find_damage(Snapshot(path, manifest), "modified")
        )

    def _download_part(self, part: Part, target: Path) -> None:
        """Fetches one Parquet file. A damaged one is left out, and the build repairs that as in any data folder."""
        try:
            self._writer.store.download(name := stored_name(part.sha256), target)
        except DamagedFile as error:
            log.warning(f"{error}.")
            self._damaged.add(name)
