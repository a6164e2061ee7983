"""Gives an old snapshot's tables today's columns and stored types. Unchanged files are only linked."""

from pathlib import Path

import duckdb
import polars as pl
from msgspec.structs import replace

from cratehouse.common.database import is_no_fault_of_the_query, scratch_cursor
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parquet_types import read_rows, stores_unsigned, write_rows
from cratehouse.common.terminal import log
from cratehouse.models.sql_files import our_models
from cratehouse.upgrading import formats
from cratehouse.warehouse.layout import new_part, part_path, parts
from cratehouse.warehouse.manifest import Entry, Snapshot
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
    moved = _moved_aside(old, copy, share)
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
            elif table and table.unsigned and _stores_unsigned(file):
                table.write(table.read(old.path, number), copy, number)
            elif entry.is_users and _stores_unsigned(file):
                _store_again(file, new_part(copy, entry.name, number), share)
            else:
                share(new_part(copy, entry.name, number), file)
    row_counts = dict(old.manifest.row_counts)
    for name in formats.NEW_TABLES.keys() - ours:
        TABLES[name].write(rows := formats.NEW_TABLES[name](old), copy)
        row_counts[name] = len(rows)
    formats.rework_advisories(copy)
    # Without a code fingerprint, a build reuses nothing.
    entries = [replace(entry, is_incremental=False) if entry.name in moved else entry for entry in manifest.entries]
    return Snapshot(copy, replace(manifest, code="", row_counts=row_counts, entries=[*entries, *moved.values()]))


def _moved_aside(old: Snapshot, copy: Path, share: Share) -> dict[str, Entry]:
    """Links the rows of each incremental model whose name Cratehouse has taken into `copy`, under a free name.

    Returns the new entry of each such model, by its old name.
    """
    ours, moved = {*TABLES, *(model.name for model in our_models())}, {}
    taken = ours | {entry.name for entry in old.manifest.entries}
    for entry in (entry for entry in old.manifest.entries if entry.is_incremental and entry.name in ours):
        name = f"{entry.name}_of_yours"
        while name in taken:
            name += "_"
        for number, file in enumerate(parts(old.path, entry.name)):
            share(new_part(copy, name, number), file)
        moved[entry.name] = replace(entry, name=name, sql="", parts=[], file=None, fingerprint=None)
        log.warning(f"Cratehouse now has a `{entry.name}` too. Your rows are in `{name}`: give your model that name.")
    return moved


def _stores_unsigned(file: Path) -> bool:
    with scratch_cursor() as db:
        return stores_unsigned(db, file)


def _store_again(file: Path, target: Path, share: Share) -> None:
    """Writes one file of a user's table in today's stored types, since a history keeps its full files for good."""
    try:
        with scratch_cursor() as db:
            write_rows(db, f"FROM {read_rows(db, [file])}", target)
    except (CratehouseError, duckdb.Error) as error:
        if is_no_fault_of_the_query(error):
            raise
        # Earlier releases also stored types that a model may no longer have, such as VARIANT.
        target.unlink(missing_ok=True)
        share(target, file)
