"""Makes a whole snapshot of today from an earlier one. It reads no source, so it tells of the same moment."""

import shutil
from functools import partial
from pathlib import Path

import duckdb
from msgspec.structs import replace

from cratehouse.common.database import Connection
from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import log
from cratehouse.ingest.index.normalizing import Normalized
from cratehouse.models.our_history import record_our_history
from cratehouse.models.runner import Modelled, Runner
from cratehouse.models.sql_files import our_models
from cratehouse.models.target import Target
from cratehouse.resolution import resolve_crates
from cratehouse.upgrading.tables import Share, with_todays_tables
from cratehouse.warehouse import catalog, integrity
from cratehouse.warehouse.layout import parts, table_folder
from cratehouse.warehouse.manifest import FORMAT_VERSION, Entry, Manifest, Snapshot, shipped_fingerprint
from cratehouse.warehouse.ranges import ranges_of
from cratehouse.warehouse.schema import ONLY_FOR_A_REFRESH, TABLES
from cratehouse.warehouse.schema.history import HISTORIES
from cratehouse.warehouse.schema.resolution import RESOLVED
from cratehouse.warehouse.staging import Staging, Written

# A reader names no budget. This is the default of a build: the whole registry does not fit a third of it.
_MEMORY = 3 * 10**9


def write_upgraded(old: Snapshot, target: Path, share: Share = Path.hardlink_to) -> Manifest:
    """Writes the tables of a `described` and undamaged snapshot into `target`, and returns their manifest."""
    staging = Staging(target, target.with_name("work"), _MEMORY)
    staging.work.mkdir(parents=True)
    manifest = with_todays_tables(old, target, share).manifest
    models, ranges = our_models(), ranges_of(manifest.boundaries, [])
    ours = {entry.name: entry for entry in manifest.entries if not entry.is_users}
    for name in (ours.keys() | {model.name for model in models}) - TABLES.keys() | HISTORIES.keys():
        shutil.rmtree(table_folder(target, name), ignore_errors=True)

    with staging.open_database() as db:
        runner, solved = Runner(db, staging, ranges, None), {table.name for table in RESOLVED}
        modelled, _ = runner.build(Modelled(models), _present(target, TABLES.keys() - solved))
        if not _has_todays_lockfiles(ours):
            run_all = partial(threaded, workers=staging.workers)
            resolve_crates(db, staging, Normalized(ranges, [], {}), None, run_all)
        modelled, _ = runner.build(modelled, _present(target, solved))
        # The rows that were worked out again are what the snapshot shows from now on, so its histories have them too.
        at_its_time = Target(db, target, staging.work, old, manifest.created_at, share=share)
        past = record_our_history(at_its_time, is_reusable=False)
        entries = runner.build(modelled, past)[0].entries
        for entry in manifest.entries:
            if entry.is_users and _is_carried_over(db, replace(entry, parts=[]), entries, old, target):
                entries.append(entry)
        row_counts = catalog.count_rows(db, entries)
    shutil.rmtree(staging.work)
    return replace(
        manifest,
        format_version=FORMAT_VERSION,
        shipped=shipped_fingerprint(),
        entries=integrity.with_parts(entries, target, old),
        row_counts=row_counts,
    )


def _present(snapshot: Path, tables: set[str]) -> Written:
    """An exported file lacks the tables that only a refresh reads."""
    return {name: frozenset(range(len(files))) for name in tables if (files := parts(snapshot, name))}


def _has_todays_lockfiles(entries: dict[str, Entry]) -> bool:
    needed = (table for table in RESOLVED if table.name not in ONLY_FOR_A_REFRESH)
    return all(each.name in entries and each.columns.keys() <= entries[each.name].columns.keys() for each in needed)


def _is_carried_over(db: Connection, model: Entry, entries: list[Entry], old: Snapshot, target: Path) -> bool:
    """A user's table keeps its rows, because its query may read anything, such as a file or the clock."""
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
