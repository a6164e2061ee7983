"""Turns a snapshot that an earlier Cratehouse wrote into one with today's tables, without fetching newer data."""

import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import duckdb
from msgspec.structs import replace

from cratehouse.common.database import Connection
from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import log
from cratehouse.models.history import History
from cratehouse.models.runner import Runner
from cratehouse.models.sql_files import our_models
from cratehouse.resolution import resolve_crates
from cratehouse.upgrading.tables import with_todays_tables
from cratehouse.warehouse import catalog
from cratehouse.warehouse.layout import parts, table_folder
from cratehouse.warehouse.manifest import FORMAT_VERSION, Entry, Manifest, Snapshot, shipped_fingerprint
from cratehouse.warehouse.ranges import ranges_of
from cratehouse.warehouse.schema import ONLY_FOR_A_REFRESH, TABLES
from cratehouse.warehouse.schema.history import HISTORIES
from cratehouse.warehouse.schema.resolution import RESOLVED
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Share, Staging


def write_upgraded(old: Snapshot, target: Path, share: Share = Path.hardlink_to) -> Manifest:
    """Writes today's tables into `target` from a snapshot that an earlier Cratehouse wrote, and returns their manifest.

    `old` must be undamaged, and its manifest must list its files and mark the user's models, as `tables.described`
    ensures. `share` links a file that needs no change.
    """
    manifest, models = with_todays_tables(old, target, share).manifest, our_models()
    staging = Staging(target, old, share)
    staging.ranges, staging.stamp = ranges_of(manifest.boundaries, []), manifest.created_at
    ours = {entry.name: entry for entry in manifest.entries if not entry.is_users}
    for name in (ours.keys() | {model.name for model in models}) - TABLES.keys() | HISTORIES.keys():
        shutil.rmtree(table_folder(target, name), ignore_errors=True)

    def present(tables: Iterable[Table]) -> list[Table]:
        """Returns the tables that have files. A warehouse exported as one file lacks those that only a build reads."""
        return [table for table in tables if parts(target, table.name)]

    with staging.open_database() as db:
        # The snapshot keeps the `test_results` of its own build.
        runner = Runner(db, staging, runs_tests=False)
        runner.queue(models)
        runner.add_tables(present(table for table in TABLES.values() if table not in RESOLVED))
        runner.build_ready()
        if not _has_todays_lockfiles(ours):
            # A file of recent rows would otherwise stay, and replace some of the new ones.
            for table in RESOLVED:
                shutil.rmtree(table_folder(target, table.name), ignore_errors=True)
            resolve_crates(db, staging, partial(threaded, workers=staging.workers))
        runner.add_tables(present(RESOLVED))
        runner.build_ready()
        # The rows that were worked out again are what the snapshot shows from now on, so its histories have them too.
        for history in HISTORIES.values():
            History(db, staging, history.name).record_table(history)
        runner.add_tables(HISTORIES.values())
        runner.build_ready()
        entries = [*runner.entries.values()]
        for entry in manifest.entries:
            if entry.is_users and _is_carried_over(db, replace(entry, parts=[]), entries, old, target):
                entries.append(entry)
        row_counts = catalog.count_rows(db, entries)
    shutil.rmtree(staging.work)
    return replace(
        manifest,
        format_version=FORMAT_VERSION,
        shipped=shipped_fingerprint(),
        entries=staging.with_parts(entries),
        row_counts=row_counts,
    )


def _has_todays_lockfiles(entries: dict[str, Entry]) -> bool:
    needed = (table for table in RESOLVED if table.name not in ONLY_FOR_A_REFRESH)
    return all(table.name in entries and table.columns.keys() <= entries[table.name].columns.keys() for table in needed)


def _is_carried_over(db: Connection, model: Entry, entries: list[Entry], old: Snapshot, target: Path) -> bool:
    """Creates a user's model in the upgraded snapshot, or warns and returns False if it fails or its name is taken.

    A table keeps its rows and is not computed again, since its query may read a file or the clock.
    """
    if any(entry.name == model.name for entry in entries):
        cause = "Cratehouse now has that name too. Rename your model."
    else:
        try:
            db.execute(catalog.definition(model, target))
            return True
        except duckdb.Error as error:
            cause = str(error)
    log.warning(f"Your model `{model.name}` is left out, and stays in snapshot {old.manifest.id}: {cause}")
    return False
