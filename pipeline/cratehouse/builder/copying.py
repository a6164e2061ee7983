"""Copies a warehouse from one data folder or store to another."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from cratehouse.builder.options import OPTIONS, kept_for
from cratehouse.common.database import Connection, interruptible
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.common.locations import SAMPLE_IN_MANIFEST, STORES, is_remote
from cratehouse.common.terminal import log
from cratehouse.connection import connect, published_snapshot
from cratehouse.exporting.sharing import refuse_private_contents
from cratehouse.querying.contents import made_by_hand
from cratehouse.querying.provenance import redacted, snapshot_folder
from cratehouse.reporting.catalog import page_of_store
from cratehouse.storage import downloading, sweeping
from cratehouse.storage.client import Store
from cratehouse.storage.records import existing_record, read_manifest
from cratehouse.storage.writing import Writer
from cratehouse.upgrading.derived import write_upgraded
from cratehouse.upgrading.formats import move_files
from cratehouse.upgrading.tables import described
from cratehouse.warehouse import (
    deliveries,
    integrity,
    last_build,
    locks,
    publishing,
    recovery,
    retention,
    snapshots,
    stored_files,
)
from cratehouse.warehouse.deliveries import Delivery
from cratehouse.warehouse.exported import is_exported_file
from cratehouse.warehouse.last_build import Outcome
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest, Part, Snapshot


@dataclass(frozen=True)
class _Original:
    """The warehouse that is copied. The open connection keeps its snapshot, and fetches the files of a store."""

    db: Connection
    snapshot: Snapshot
    last_build: Outcome | None
    deliveries: dict[str, Delivery]

    def is_ahead_of(self, manifest: Manifest | None, outcome: Outcome | None, place: str) -> bool:
        """Tells whether the warehouse at `place` has an older outcome. Raises if a copy would lose its history."""
        ours, theirs = self.snapshot.manifest.ancestry, manifest.ancestry if manifest else ""
        if ours == theirs:
            return not outcome or bool(self.last_build and self.last_build.time > outcome.time)
        if ours.startswith(theirs):
            return True
        if theirs.startswith(ours):
            what = "a later state of this warehouse"
        elif ours[:8] == theirs[:8]:
            what = "a copy of this warehouse that has had builds of its own"
        else:
            what = "another warehouse"
        raise CratehouseError(f"{place} holds {what}, whose history would be lost. Copy to an empty place instead.")


def copy_warehouse(source: str, target: str) -> str:
    """Copies the published snapshot, the last build's outcome and the waiting messages. Returns a summary."""
    if is_exported_file(source) or is_exported_file(target):
        raise CratehouseError("`copy` takes data folders and URLs. An exported file is copied like any other file.")
    origin, destination = DataFolder.at(source), DataFolder.at(target, STORES)
    # They are read before the snapshot, so that they never describe a later build than the one that is copied.
    outcome, told, earlier = _state_of(origin)
    with interruptible(connect(source)) as db:
        original = _Original(db, Snapshot.load(snapshot_folder(db)), outcome, told)
        copied = _to_store(original, destination.url) if destination.url else _to_folder(original, destination)
        _tell_what_stays_behind(original, earlier)
    return f"{destination.location} holds snapshot {original.snapshot.manifest.id}. Files copied: {copied:,}."


def _state_of(data: DataFolder) -> tuple[Outcome | None, dict[str, Delivery], int]:
    """Returns a warehouse's last outcome, its record of sent messages, and how many earlier snapshots it keeps."""
    if data.url:
        record = existing_record(Store(data.url))
        return record.last_build, record.deliveries, len(record.snapshots) - 1
    # This upgrades a folder of an earlier release, which may keep these files elsewhere.
    published_snapshot(data)
    outcome, told = last_build.last_ended(data), deliveries.at_rest(data)
    return outcome and redacted(outcome, Outcome), told, len(snapshots.retained(data)) - 1


def _to_store(original: _Original, url: str) -> int:
    writer, manifest = Writer(url), original.snapshot.manifest
    record = writer.record
    published = read_manifest(writer.store, record.published) if record.published else None
    is_ahead = original.is_ahead_of(published, record.last_build, url)
    if record.is_shared:
        refuse_private_contents(original.db)
    stored = writer.upload(original.snapshot, lambda parts: stored_files.fetch(original.db, parts))
    kept = writer.kept_with(stored, datetime.now(UTC), kept_for(manifest.settings.get("keep")))
    newer = original if is_ahead else record
    writer.commit(snapshots=kept, last_build=newer.last_build, deliveries=newer.deliveries)
    writer.write_top(page_of_store, original.snapshot.path)
    sweeping.delete_unnamed_files(writer)
    sweeping.delete_old_records(writer.store)
    return len(writer.uploaded_sizes)


def _to_folder(original: _Original, data: DataFolder) -> int:
    manifest, copied = original.snapshot.manifest, 0
    with writing(data.root), locks.writer_lock(data):
        move_files(data)
        before = described(found) if (found := recovery.recover(data)) else None
        outcome = last_build.last_outcome(data)
        is_ahead = original.is_ahead_of(before.manifest if before else None, outcome, str(data.root))
        if not before or before.manifest.ancestry != manifest.ancestry or integrity.find_damage(before, "modified"):
            try:
                copied = _publish(original, data, before)
            finally:
                shutil.rmtree(data.scratch, ignore_errors=True)
        if is_ahead:
            last_build.save(data, original.last_build)
            deliveries.save(data, original.deliveries)
    return copied


def _publish(original: _Original, data: DataFolder, before: Snapshot | None) -> int:
    """Publishes the original's snapshot in a data folder, and returns how many files the folder lacked."""
    manifest, staged = original.snapshot.manifest, data.scratch / "copied" / "snapshot"

    def copy_part(part: Part, target: Path) -> None:
        file = original.snapshot.path / part.file
        if not integrity.is_intact(file, part):
            raise CratehouseError(
                f"{file} is missing or has a wrong checksum. Delete it, and build again to repair it."
            )
        shutil.copyfile(file, target)

    missing = downloading.link_known_files(data, manifest, staged)
    stored_files.fetch(original.db, missing)
    downloading.complete(manifest, staged, missing, copy_part)
    # A store's snapshot is as its writer left it, and a data folder's is that of this version of Cratehouse.
    if manifest.is_outdated:
        manifest = write_upgraded(Snapshot(staged, manifest), staged := data.scratch / "upgraded" / "snapshot")
    manifest = replace(manifest, id=max(manifest.id, snapshots.new_id(data, manifest.created_at)))
    publishing.publish(data, staged, manifest, before)
    retention.prune(data, manifest.id, datetime.now(UTC), kept_for(manifest.settings.get("keep")))
    return len(missing)


def _tell_what_stays_behind(original: _Original, earlier: int) -> None:
    manifest = original.snapshot.manifest
    if earlier and "keep" in manifest.settings:
        log.warning(f"Only the published snapshot is copied, and not the {earlier:,} earlier ones.")
    if by_hand := [entry.name for entry in made_by_hand(original.db, manifest)]:
        log.warning(f"Only models are copied, and not what was made by hand in the catalog: {', '.join(by_hand)}.")
    named = [manifest.settings.get(name) or [] for name, option in OPTIONS.items() if option.opens is not None]
    inputs = {source.name for source in manifest.sources}.union(*([v] if isinstance(v, str) else v for v in named))
    inside = [name for name in inputs - {SAMPLE_IN_MANIFEST} if not (is_remote(name) or Path(name).is_absolute())]
    if inside:
        log.warning(
            f"The inputs inside the data folder are not copied: {', '.join(sorted(inside))}. "
            "Name their place to the copy's first build."
        )
