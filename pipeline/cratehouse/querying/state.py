"""Gathers what `cratehouse status` shows about a data folder, a store or an exported file."""

from datetime import datetime

import duckdb
import msgspec

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.connection import connect, load_snapshot, published_snapshot
from cratehouse.querying.provenance import Input, inputs_of, manifest_of, redacted
from cratehouse.querying.running import watched
from cratehouse.warehouse import deliveries, snapshots
from cratehouse.warehouse.deliveries import Refusal
from cratehouse.warehouse.exported import is_exported_file, manifest_in
from cratehouse.warehouse.integrity import checksum, find_damage
from cratehouse.warehouse.last_build import Outcome, last_outcome
from cratehouse.warehouse.layout import DataFolder, NamedData
from cratehouse.warehouse.manifest import Manifest, Settings


class EventsStart(msgspec.Struct):
    """The time from which `build --since` has taken a source's events from its commits."""

    source: str
    time: datetime


class Status(msgspec.Struct):
    """The status of a warehouse. The fields are the keys of `status --format json`."""

    data: str
    snapshot: str | None = None
    format_version: int | None = None
    built_at: datetime | None = None
    sources: list[Input] = []
    other_inputs: list[Input] = []
    options: Settings = {}
    earlier_snapshots: list[str] = []
    damaged: list[str] = []
    out_of_date: list[str] = []
    last_build: Outcome | None = None
    row_counts: dict[str, int] = {}
    # A sentence with the result of `--verify`, unless it found damage.
    verified: str | None = None
    refused_messages: list[Refusal] = []
    # A warning, if the snapshot is dated in the future.
    clock_trouble: str | None = None
    events_since: list[EventsStart] = []


def status_of(data: NamedData, verify: bool) -> Status:
    """Reads the status of a data folder, a store or an exported file. With `verify`, it also computes checksums."""
    folder = DataFolder.at(data)
    status = Status(folder.location)
    if folder.url:
        _add_store(status, folder.url, verify)
    elif is_exported_file(data):
        with connect(data) as db:
            _add_manifest(status, manifest_in(db))
        status.verified = f"The file's SHA-256 is {checksum(folder.root)}." if verify else None
    else:
        _add_folder(status, folder, verify)
    # Hashing the inputs would make a monitor fetch the whole index from a store.
    if status.snapshot and not status.damaged and (verify or not folder.url):
        # `status` also has to work while the catalog cannot be opened.
        try:
            with connect(data, snapshot=status.snapshot) as db, watched(db):
                # The manifest of an earlier release lacks the failed inputs, which that of the upgraded copy has.
                status.out_of_date = _out_of_date(manifest_of(db, data))
                inputs = inputs_of(db, data)
            status.sources = [input for input in inputs if input.role == "source"]
            status.other_inputs = [input for input in inputs if input.role != "source"]
        except (CratehouseError, duckdb.Error) as error:
            log.warning(str(error))
    return redacted(status, Status)


def _add_folder(status: Status, folder: DataFolder, verify: bool) -> None:
    path, status.last_build = published_snapshot(folder), last_outcome(folder)
    status.refused_messages = deliveries.refusals(folder)
    if not path:
        return
    snapshot = load_snapshot(path)
    _add_manifest(status, snapshot.manifest)
    status.earlier_snapshots = [kept.name for kept in reversed(snapshots.retained(folder)) if kept.name < path.name]
    status.damaged = list(map(str, find_damage(snapshot, "all" if verify else "none")))
    if verify and not status.damaged:
        count = sum(bool(part.sha256) for part in snapshot.manifest.parts)
        status.verified = (
            f"All {count:,} checksums are right." if count else "All files are whole. None has a checksum."
        )


def _add_store(status: Status, url: str, verify: bool) -> None:
    from cratehouse.storage.checking import find_damaged_files
    from cratehouse.storage.client import Store
    from cratehouse.storage.records import existing_record, read_manifest

    record = existing_record(store := Store(url))
    status.last_build = record.last_build
    status.refused_messages = [told.refusal for told in record.deliveries.values() if told.refusal]
    if not record.published:
        return
    _add_manifest(status, manifest := read_manifest(store, record.published))
    status.options |= record.settings
    status.earlier_snapshots = [snapshot.id for snapshot in reversed(record.snapshots[:-1])]
    status.damaged = find_damaged_files(store, record.published, manifest, verify)
    if verify and not status.damaged:
        status.verified = f"All {len(manifest.parts):,} checksums are right."


def _add_manifest(status: Status, manifest: Manifest) -> None:
    status.snapshot, status.format_version, status.built_at = manifest.id, manifest.format_version, manifest.created_at
    status.sources = [Input("source", source.name, source.kind, source.revision) for source in manifest.sources]
    status.options = {name: value for name, value in manifest.settings.items() if name != "sources"}
    status.row_counts, status.out_of_date = manifest.row_counts, _out_of_date(manifest)
    status.clock_trouble = manifest.clock_trouble
    status.events_since = [EventsStart(each.name, each.events_since) for each in manifest.sources if each.events_since]


def _out_of_date(manifest: Manifest) -> list[str]:
    """Returns a sentence for each model, test, input or project that failed in the snapshot's build."""
    # Each project under a value of `--projects` has a failure of its own.
    return [str(failure) for failure in manifest.failures if failure.kind != "projects"]
