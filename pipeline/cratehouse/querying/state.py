"""What `cratehouse status` tells about a data folder or an exported file."""

from datetime import datetime
from pathlib import Path

import duckdb
import msgspec

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.connection import connect, load_snapshot, published_snapshot
from cratehouse.querying.provenance import Input, inputs_of, redacted
from cratehouse.querying.running import watched
from cratehouse.warehouse import deliveries, snapshots
from cratehouse.warehouse.deliveries import Refusal
from cratehouse.warehouse.exported import is_exported_file, manifest_in
from cratehouse.warehouse.integrity import checksum, find_damage
from cratehouse.warehouse.last_build import Outcome, last_outcome
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest, Settings
from cratehouse.warehouse.stale_inputs import stale_inputs, unread_project, unread_projects


class State(msgspec.Struct):
    """The fields are the keys of `status --format json`."""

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
    # What `--verify` found, if it found no damage.
    verified: str | None = None
    refused_messages: list[Refusal] = []
    # A sentence, if the snapshot is from the future.
    clock_trouble: str | None = None


def state_of(data: Path | None, verify: bool) -> State:
    folder = DataFolder.at(data)
    state = State(str(folder.root))
    if is_exported_file(data):
        with connect(data) as db:
            _add_manifest(state, manifest_in(db))
        state.verified = f"The file's SHA-256 is {checksum(folder.root)}." if verify else None
    else:
        _add_folder(state, folder, verify)
    if state.snapshot and not state.damaged:
        # `status` also has to work while the catalog cannot be opened.
        try:
            with connect(data, snapshot=state.snapshot) as db, watched(db):
                state.out_of_date += stale_inputs(db).values()
                state.out_of_date += [unread_project(name, error) for name, error in unread_projects(db).items()]
                inputs = inputs_of(db, data)
            state.sources = [each for each in inputs if each.role == "source"]
            state.other_inputs = [each for each in inputs if each.role != "source"]
        except (CratehouseError, duckdb.Error) as error:
            log.warning(str(error))
    return redacted(state, State)


def _add_folder(state: State, folder: DataFolder, verify: bool) -> None:
    path, state.last_build = published_snapshot(folder), last_outcome(folder)
    state.refused_messages = deliveries.refusals(folder)
    if not path:
        return
    snapshot = load_snapshot(path)
    _add_manifest(state, snapshot.manifest)
    state.earlier_snapshots = [each.name for each in reversed(snapshots.retained(folder)) if each.name < path.name]
    state.damaged = [str(each) for each in find_damage(snapshot, "all" if verify else "none")]
    if verify and not state.damaged:
        count = sum(bool(part.sha256) for entry in snapshot.manifest.entries for part in entry.parts)
        state.verified = f"All {count:,} checksums are right." if count else "All files are whole. None has a checksum."


def _add_manifest(state: State, manifest: Manifest) -> None:
    state.snapshot, state.format_version, state.built_at = manifest.id, manifest.format_version, manifest.created_at
    state.sources = [Input("source", each.name, each.kind, each.revision) for each in manifest.sources]
    state.options = {name: value for name, value in manifest.settings.items() if name != "sources"}
    state.row_counts, state.out_of_date = manifest.row_counts, list(map(str, manifest.failures))
    state.clock_trouble = manifest.clock_trouble
