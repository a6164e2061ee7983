"""The steps before and after a build whose `--data` is a URL. The build itself runs in a data folder in the cache."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from cratehouse.builder.options import BuildOptions, kept_for
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.exporting.sharing import refuse_private_contents
from cratehouse.querying.provenance import redacted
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
        self.data, self._has_published = data, False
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
        if stored and self._is_published_here(stored):
            return
        shutil.rmtree(data.scratch, ignore_errors=True)
        (staged := data.scratch / "download").mkdir(parents=True)
        if stored:
            manifest = self._manifest(stored)
            missing = downloading.link_known_files(data, manifest, staged)
            downloading.complete(manifest, staged, missing, self._download_part)
            Manifest.save_encoded(self._content, staged)
            log.info(f"Fetched {len(missing):,} files of snapshot {stored.id} from {data.url}.")
        # The build then finds the snapshot as in a data folder that was moved, and makes its catalog.
        for link in (data.catalog, data.current):
            link.unlink(missing_ok=True)
        for snapshot in snapshots.retained(data):
            snapshots.discard(data, snapshot)
        if stored:
            data.snapshots.mkdir(exist_ok=True)
            staged.rename(data.snapshots / stored.id)

    def upload(self, manifest: Manifest, options: BuildOptions, now: datetime) -> str:
        """Publishes the data folder's snapshot in the store, if it is new there. Returns a few words for the log."""
        writer = self._writer
        before, settings = writer.record, options.settings_of_the_store(writer.record.settings)
        is_new = not before.published or before.published.id != manifest.id
        if replace(before, settings=settings).is_shared and (is_new or settings != before.settings):
            with connect(self.data.root) as db:
                refuse_private_contents(db)
        kept = before.snapshots
        if is_new:
            stored = writer.upload(Snapshot(self.data.snapshots / manifest.id, manifest), damaged=self._damaged)
            kept = writer.kept_with(stored, now, kept_for(manifest.settings.get("keep")))
        elif settings == before.settings:
            return "nothing new"
        writer.commit(snapshots=kept, settings=settings, deliveries=deliveries.at_rest(self.data))
        self.manifest, self._has_published = manifest, True
        writer.write_top()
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
            self._writer.write_top()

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
