"""Keeps the last published rows of the user's models that failed, and what removed models have left behind."""

import shutil
from collections.abc import Callable

import duckdb
from msgspec.structs import replace

from cratehouse.common.database import Connection, is_no_fault_of_the_query, qualified
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parquet_types import write_rows
from cratehouse.common.terminal import log
from cratehouse.models.history import History
from cratehouse.models.resetting import model_of
from cratehouse.models.runner import Runner
from cratehouse.models.sql_files import Model
from cratehouse.warehouse.catalog import KEYWORDS
from cratehouse.warehouse.layout import new_part, table_folder
from cratehouse.warehouse.manifest import BuildFailure, Entry

# Opens the published snapshot with the solver, which this folder cannot import.
OpenPublished = Callable[[], Connection]


def restore_failed_models(runner: Runner, open_published: OpenPublished) -> None:
    """Replaces what each of the user's failed models made in this build by what it last published, if anything.

    It also records each failure for the new snapshot, and keeps the incremental rows and the `_history` tables of
    failed and removed models. `--reset` drops nothing of a model that has failed.
    """
    staging = runner.staging
    failed = [model for name, model in runner.models.items() if name in runner.errors]
    _discard(runner, failed)
    runner.keep_removed_models()
    earlier = [
        replace(entry, parts=[])
        for name, entry in staging.published_entries.items()
        if entry.is_users and name not in runner.entries
    ]
    # The stored files of a view are not needed once its rows are kept. A macro still reads them.
    macros = {entry.file for entry in earlier if "macro" in entry.kind and entry.name in runner.errors}
    for entry in earlier:
        if entry.accumulates:
            _carry_over(runner, entry)
        elif entry.name in runner.errors or (entry.file and entry.file in macros):
            _restore(runner, entry, open_published)
    reset = {model_of(staging.published_entries[name]) for name in staging.reset_tables}
    for name in sorted(reset - runner.errors.keys()):
        log.info(f"The earlier rows of `{name}`, and any history of it, are dropped.")
    for model in failed:
        error = runner.errors[model.id] + (
            "\nSince it failed, --reset has dropped nothing." if model.id in reset else ""
        )
        failure = BuildFailure(model.name, "test" if model.is_test else "model", str(model.path), error)
        staging.keep_last_good([failure], [name for name in model.makes[:1] if name in runner.entries])


def _discard(runner: Runner, failed: list[Model]) -> None:
    files = {model.file for model in failed}
    for entry in reversed([entry for entry in runner.entries.values() if entry.file in files]):
        runner.db.execute(f"DROP {KEYWORDS[entry.kind]} {qualified(entry.name)}")
        del runner.entries[entry.name]
    # A model may also have left half a file.
    for name in (name for model in failed if not model.error for name in model.makes + model.stored_files):
        shutil.rmtree(table_folder(runner.staging.snapshot, name), ignore_errors=True)


def _carry_over(runner: Runner, entry: Entry) -> None:
    """Copies a table that cannot be rebuilt, and that this build did not update, into the new snapshot.

    If its model failed, the table stays as it is. Otherwise it is the history of a model that is gone or wants no more
    history, and all current rows get this build's time as `valid_to`.
    """
    staging = runner.staging
    if not staging.published_files(entry.name):
        # Its files were lost, and the user has accepted that.
        return
    if model_of(entry) in runner.errors:
        staging.keep(entry.name)
    elif entry.name in staging.reset_tables:
        return
    else:
        History(runner.db, staging, entry.name).end()
    runner.define(entry)


def _restore(runner: Runner, entry: Entry, open_published: OpenPublished) -> None:
    """Puts the last published version of a user's failed table, view or macro into the new snapshot.

    A view becomes a table of the rows that it had then. Over new data it would show rows that no test has checked.
    """
    try:
        if entry.kind == "view":
            with open_published() as db:
                write_rows(db, f"FROM {qualified(entry.name)}", new_part(runner.staging.snapshot, entry.name))
            entry = replace(entry, kind="table")
        runner.staging.keep(entry.name)
        runner.define(entry)
    except (CratehouseError, duckdb.Error) as error:
        if is_no_fault_of_the_query(error):
            raise
        log.warning(f"The last good `{entry.name}` cannot be kept: {error}")
        shutil.rmtree(table_folder(runner.staging.snapshot, entry.name), ignore_errors=True)
