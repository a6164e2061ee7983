"""Upgrades a snapshot that an earlier Cratehouse wrote, so that it can be queried without a new build.

The result is published in the data folder where that is allowed, and otherwise lies in a temporary folder.
"""

import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec.structs import replace

from cratehouse.common.database import Connection, literal, open_database, qualified
from cratehouse.common.parquet_types import write_rows
from cratehouse.common.terminal import log
from cratehouse.upgrading import formats
from cratehouse.upgrading.derived import write_upgraded
from cratehouse.upgrading.tables import described
from cratehouse.warehouse import integrity, publishing, snapshots
from cratehouse.warehouse.exported import INPUTS_TABLE, MANIFEST_TABLE, manifest_in
from cratehouse.warehouse.layout import DataFolder, new_part
from cratehouse.warehouse.manifest import Entry, Manifest, Snapshot
from cratehouse.warehouse.ranges import ranges_of
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.history import HISTORIES
from cratehouse.warehouse.staging import Staging

# A cursor can outlive its connection, so the temporary folders stay until the process ends.
_folders: list[TemporaryDirectory[str]] = []


def publish_upgraded(data: DataFolder, published: Snapshot) -> Path:
    """Publishes a copy of an old snapshot in today's format, with the same build time, and returns its path.

    A damaged snapshot is not upgraded, and its own path is returned. The caller must hold the data folder's lock.
    """
    formats.move_files(data)
    old = described(published)
    if integrity.find_damage(old, "modified"):
        return old.path
    log.info(f"Bringing snapshot {old.manifest.id}, which another release wrote, up to date.")
    try:
        manifest = write_upgraded(old, staged := data.scratch / "upgraded" / "snapshot")
        manifest = replace(manifest, id=snapshots.new_id(data, manifest.created_at))
        publishing.publish(data, staged, manifest, old)
    finally:
        shutil.rmtree(data.scratch, ignore_errors=True)
    return data.snapshots / manifest.id


@cache
def temporary_upgrade(snapshot: Path) -> Snapshot:
    """Copies an old snapshot into a temporary folder, in today's format.

    Unchanged files are symbolic links to the old snapshot, so the caller must keep builds from deleting that.
    """
    old = described(Snapshot.load(snapshot))
    target = _temporary_folder(old.manifest)
    manifest = write_upgraded(old, target, Path.symlink_to)
    manifest.save(target)
    return Snapshot(target, manifest)


@cache
def upgrade_exported(path: Path, modified_ns: int) -> Snapshot:
    """Turns a DuckDB file that an earlier Cratehouse exported into a temporary snapshot in today's format.

    `modified_ns` is only a part of the cache's key, so that a file which has changed is upgraded again.
    """
    with open_database(temp_directory="") as db:
        db.execute(f"ATTACH {literal(path)} AS exported (READ_ONLY, TYPE duckdb); USE exported")
        manifest = formats.with_users_marked(manifest_in(db))
        target = _temporary_folder(manifest)
        old = _unpacked(db, manifest, target.with_name("unpacked") / "snapshot")
    manifest = write_upgraded(old, target)
    held = f"CREATE VIEW {MANIFEST_TABLE} AS SELECT {literal(msgspec.json.encode(manifest).decode())} AS manifest"
    holder = Entry(MANIFEST_TABLE, "view", "The manifest of the exported file.", held)
    return Snapshot(target, replace(manifest, entries=[*manifest.entries, holder]))


def _unpacked(db: Connection, manifest: Manifest, unpacked: Path) -> Snapshot:
    # The file holds the rows of a user's view that reads a file of theirs.
    stored = {name for (name,) in db.execute("SELECT table_name FROM duckdb_tables()").fetchall()}
    entries = [replace(entry, kind="table") if entry.name in stored else entry for entry in manifest.entries]
    # No build makes this table, so it is carried over as the user's tables are.
    entries = [replace(entry, is_users=True) if entry.name == INPUTS_TABLE else entry for entry in entries]
    for entry in (entry for entry in entries if entry.kind == "table"):
        for number, condition in enumerate(_conditions_of_parts(entry, manifest)):
            write_rows(db, f"FROM {qualified(entry.name)} WHERE {condition}", new_part(unpacked, entry.name, number))
    return Snapshot(unpacked, replace(manifest, entries=Staging(unpacked, None).with_parts(entries)))


def _conditions_of_parts(entry: Entry, manifest: Manifest) -> list[str]:
    if entry.is_users or entry.name not in TABLES:
        return ["true"]
    # A part of a history holds either rows that ended or rows that stand.
    if entry.name in HISTORIES:
        return ["valid_to IS NOT NULL", "valid_to IS NULL"]
    if not TABLES[entry.name].partitioned:
        return ["true"]
    return [part.condition(next(iter(entry.columns))) for part in ranges_of(manifest.boundaries, [])]


def _temporary_folder(manifest: Manifest) -> Path:
    log.info(f"Making a temporary copy of snapshot {manifest.id}, which another release wrote, that is up to date.")
    _folders.append(TemporaryDirectory(prefix="cratehouse-upgraded-"))
    return Path(_folders[-1].name) / manifest.id
