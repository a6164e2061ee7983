"""Writes one snapshot as a single DuckDB file, which needs neither the data folder nor Cratehouse."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import msgspec

from cratehouse.common.database import (
    Connection,
    interruptible,
    is_no_fault_of_the_query,
    literal,
    open_database,
    qualified,
)
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.common.parallel import Lender, threaded
from cratehouse.common.terminal import log, progress
from cratehouse.connection import connect
from cratehouse.exporting.large_tables import store_compactly
from cratehouse.exporting.sharing import ExportedContents, for_sharing
from cratehouse.querying.contents import made_by_hand
from cratehouse.querying.provenance import inputs_of, redacted, snapshot_folder
from cratehouse.warehouse import catalog, stored_files
from cratehouse.warehouse.exported import INPUTS_TABLE, MANIFEST_TABLE, is_exported_file
from cratehouse.warehouse.integrity import checksum, find_damage
from cratehouse.warehouse.layout import DataFolder, NamedData
from cratehouse.warehouse.manifest import Entry, Settings, Snapshot, SourceState
from cratehouse.warehouse.schema import ONLY_FOR_A_REFRESH

_TABLES_AT_ONCE = 2
# Other settings, such as an address to notify, are the operator's own.
_SHARED_SETTINGS = {"sources", "crates", "advisories", "dump", "models", "projects", "registries"}
_BUILT_FROM = Entry(
    INPUTS_TABLE,
    "table",
    "One row per input of the build that this file was exported from.",
    columns={
        "role": "`source`, or the option that named the input.",
        "name": "Its path or URL.",
        "kind": "The kind of a source.",
        "commit": "The commit of a git source.",
        "content_hash": "For any other input, a hash that changes with its content.",
    },
)


def export_warehouse(path: Path, data: NamedData, snapshot: str | None, private: bool) -> str:
    """Writes a snapshot to the file `path`, and returns a summary for the user.

    Unless `private` is set, the user's projects, private registries and local paths are not shared.
    """
    if is_exported_file(data):
        raise CratehouseError("--data names a file that was exported already. Copy that file.")
    folder = DataFolder.at(data)
    if path.resolve() == folder.catalog or path.resolve().is_relative_to(folder.snapshots):
        raise CratehouseError(f"{path} belongs to the data folder. Choose another name.")
    if catalog.log_of(path).exists():
        raise CratehouseError(f"{path} has unsaved writes in {catalog.log_of(path)}. Choose another name.")
    # The open connection keeps its snapshot from being pruned.
    with interruptible(connect(data, snapshot=snapshot)) as source, replacing(path) as draft:
        chosen = Snapshot.load(snapshot_folder(source))
        manifest = chosen.manifest
        stored_files.fetch(source, manifest.parts)
        if damage := find_damage(chosen, "all"):
            raise CratehouseError(f"The warehouse is damaged: {damage[0]}. `cratehouse status --verify` tells more.")
        if by_hand := [entry.name for entry in made_by_hand(source, manifest)]:
            log.warning(
                f"Only models are exported, and not what was made by hand in the catalog: {', '.join(by_hand)}."
            )
        inputs = inputs_of(source, data)
        contents = ExportedContents(manifest, inputs) if private else for_sharing(source, chosen, inputs, folder.root)
        try:
            _write(draft, contents, chosen.path)
        finally:
            catalog.log_of(draft).unlink(missing_ok=True)
        digest = checksum(draft)
    lines = [f"Wrote snapshot {manifest.id} to {path}: {path.stat().st_size / 1e6:,.1f} MB, SHA-256 {digest}."]
    if contents.left_out:
        lines += ["Left out, unless you pass --private:", *(f"  {phrase}" for phrase in contents.left_out)]
    return "\n".join(lines)


def _write(path: Path, contents: ExportedContents, snapshot: Path) -> None:
    manifest, inputs = contents.manifest, contents.inputs
    entries = [entry for entry in manifest.entries if entry.name not in ONLY_FOR_A_REFRESH]
    if any(entry.name == _BUILT_FROM.name for entry in entries):
        raise CratehouseError(f"An exported file has a table `{_BUILT_FROM.name}` of its own. Rename your model.")
    shared = msgspec.structs.replace(
        manifest,
        settings=redacted(
            {name: manifest.settings[name] for name in manifest.settings if name in _SHARED_SETTINGS}, Settings
        ),
        sources=redacted(manifest.sources, list[SourceState]),
        inputs={},
        entries=[*(msgspec.structs.replace(entry, parts=[]) for entry in entries), _BUILT_FROM],
    )
    shape = [dict.fromkeys(_BUILT_FROM.columns, "VARCHAR")]
    as_json = ", ".join(literal(msgspec.json.encode(value).decode()) for value in (inputs, shape))
    queries = [
        (entry, contents.queries.get(entry.name) or f"FROM {catalog.files_of(entry, snapshot)}")
        for entry in entries
        if entry.kind == "table"
    ]
    # With the largest first, neither thread is left waiting at the end.
    queries.sort(key=lambda work: -sum(part.size for part in work[0].parts))
    with _opened(path) as db:
        catalog.define(db, [], snapshot)
        _store_tables(db, [*queries, (_BUILT_FROM, f"SELECT unnest(from_json({as_json}), recursive := true)")])
        catalog.define(db, [entry for entry in entries if entry.kind != "table"], snapshot)
        shared.row_counts = catalog.count_rows(db, shared.entries)
        db.execute(f"CREATE TABLE {MANIFEST_TABLE} AS SELECT ? AS manifest", [msgspec.json.encode(shared).decode()])
    for entry in entries:
        if entry.kind == "view" and entry.is_users and not _binds_without_files(path, entry):
            with _opened(path) as db:
                _store_view(db, entry)


def _store_view(db: Connection, entry: Entry) -> None:
    """Replaces a view with a table of its rows. A view that fails is dropped, with a warning."""
    try:
        db.execute(f"CREATE TEMP TABLE view_rows AS FROM {qualified(entry.name)}")
        db.execute(f"DROP VIEW {qualified(entry.name)}")
        _store(db, entry, "FROM temp.view_rows")
    except duckdb.Error as error:
        if is_no_fault_of_the_query(error):
            raise
        db.execute(f"DROP VIEW IF EXISTS {qualified(entry.name)}")
        log.warning(f"Your model `{entry.name}` is left out of the file: {error}")


@contextmanager
def _opened(path: Path) -> Iterator[Connection]:
    settings: dict[str, Any] = {"storage_compatibility_version": catalog.STORAGE_VERSION, "memory_limit": "2GB"}
    with (
        TemporaryDirectory(prefix="cratehouse-") as spill,
        interruptible(open_database(path, temp_directory=spill, **settings)) as db,
    ):
        yield db
        # Closing would do this too, but would say nothing if it failed.
        db.execute("CHECKPOINT")


def _store_tables(db: Connection, queries: list[tuple[Entry, str]]) -> None:
    """Stores two tables at a time, since DuckDB does a part of each on one core."""

    def store(work: tuple[Entry, str]) -> None:
        with idle.lent() as cursor:
            _store(cursor, *work)

    with ExitStack() as cursors, progress("tables", len(queries)) as advance:
        idle = Lender(cursors.enter_context(interruptible(db.cursor())) for _ in range(_TABLES_AT_ONCE))
        for _ in threaded(store, queries, _TABLES_AT_ONCE):
            advance(1)


def _store(db: Connection, entry: Entry, query: str) -> None:
    if entry.is_users:
        db.execute(f"CREATE TABLE {qualified(entry.name)} AS {query}")
        catalog.comment_on(db, entry, "TABLE")
    else:
        catalog.comment_on(db, entry, store_compactly(db, entry.name, query))
    db.execute(catalog.twin_of_stored(entry))


def _binds_without_files(path: Path, entry: Entry) -> bool:
    """Tells whether a view works without access to other files. If not, the export must store its rows."""
    with open_database(path, read_only=True, enable_external_access=False) as db:
        try:
            db.execute(f"EXPLAIN FROM {qualified(entry.name)}")
        except duckdb.Error:
            return False
    return True
