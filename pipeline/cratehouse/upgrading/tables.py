"""Adds the columns that an old snapshot lacks to its tables of input and history. Unchanged files are only linked."""

from pathlib import Path

import polars as pl
from msgspec.structs import replace

from cratehouse.upgrading import formats
from cratehouse.warehouse.layout import new_part, part_path
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.resolution import RESOLVED
from cratehouse.warehouse.staging import Share


def described(snapshot: Snapshot) -> Snapshot:
    """Fills in what the manifest of an old snapshot lacks: each table's files, and which models the user wrote."""
    return Snapshot(snapshot.path, formats.with_users_marked(formats.with_files_listed(snapshot)))


def with_todays_tables(old: Snapshot, copy: Path, share: Share = Path.hardlink_to) -> Snapshot:
    """Copies an old snapshot into the folder `copy`, adding the columns and tables that Cratehouse has gained since.

    `old` must have been through `described`, which completes its manifest. Tables that SQL or the dependency solver
    computed stay as they were. The manifest keeps its old list of objects, by which the next `warehouse.duckdb` tells
    Cratehouse's objects from those that the user made by hand.
    """
    manifest = formats.with_todays_fields(old)
    old = Snapshot(old.path, manifest)
    ours = {entry.name for entry in old.manifest.entries if not entry.is_users}
    for entry in old.manifest.entries:
        table = TABLES.get(entry.name)
        if table and entry.is_users:
            continue
        for number in range(len(entry.parts)):
            # A build also starts from a snapshot that has lost parts.
            if not (file := part_path(old.path, entry.name, number)).exists():
                continue
            if table and table not in RESOLVED and (new := [*table.columns.keys() - entry.columns.keys()]):
                columns = {name: formats.NEW_COLUMNS[f"{table.name}.{name}"] for name in new}
                table.write(pl.read_parquet(file, glob=False).with_columns(**columns), copy, number)
            else:
                share(new_part(copy, entry.name, number), file)
    row_counts = dict(old.manifest.row_counts)
    for name in formats.NEW_TABLES.keys() - ours:
        TABLES[name].write(rows := formats.NEW_TABLES[name](old), copy)
        row_counts[name] = len(rows)
    formats.rework_advisories(copy)
    # Without a code fingerprint, a build reuses nothing.
    return Snapshot(copy, replace(manifest, code="", row_counts=row_counts))
