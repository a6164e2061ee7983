"""What a build publishes of a user's models: the new rows of the sound ones, and the last good rows of the rest."""

import shutil
from collections.abc import Callable

import duckdb
from msgspec.structs import replace

from cratehouse.common.database import Connection, is_no_fault_of_the_query, qualified
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parquet_types import write_rows
from cratehouse.common.terminal import log
from cratehouse.models import history
from cratehouse.models.target import Target
from cratehouse.models.trial import Trial
from cratehouse.warehouse.catalog import KEYWORDS
from cratehouse.warehouse.layout import new_part, parts, table_folder
from cratehouse.warehouse.manifest import Entry, Failure

# Opens the published snapshot with the solver, which this folder cannot import.
OpenPublished = Callable[[], Connection]


def settle(trial: Trial, open_published: OpenPublished) -> tuple[list[Entry], list[Failure]]:
    """The user's entries of the new snapshot, in an order in which they can be defined, and what failed."""
    target = trial.target
    failed = [each for each in trial.files if each.name in trial.errors]
    for each in reversed([each for each in failed if each.name in trial.entries]):
        for entry in reversed(trial.entries[each.name]):
            target.db.execute(f"DROP {KEYWORDS[entry.kind]} {qualified(entry.name)}")
        # It may also have left half a file.
        for name in each.makes + each.stored_files:
            shutil.rmtree(table_folder(target.snapshot, name), ignore_errors=True)
    entries = [entry for name, made in trial.entries.items() if name not in trial.errors for entry in made]

    names = {entry.name for entry in entries}
    earlier = [each for each in target.published_entries.values() if each.is_users and each.name not in names]
    # The stored files of a view are not needed once its rows are. A macro still reads them.
    macros = {each.file for each in earlier if "macro" in each.kind and each.name in trial.errors}
    for entry in earlier:
        entry = replace(entry, parts=[])
        if entry.history_key is not None:
            entries += _kept_history(target, entry, entry.name.removesuffix(history.SUFFIX) in trial.errors)
        elif entry.name not in trial.ours and (entry.name in trial.errors or (entry.file and entry.file in macros)):
            entries += _kept(target, entry, open_published)

    published, kept = target.published, {entry.name for entry in entries}
    good_at = {each.name: each.good_at for each in published.manifest.failures} if published else {}
    failures = [
        Failure(
            each.model.name,
            "test" if each.is_test else "model",
            str(each.model.path),
            trial.errors[each.name],
            good_at.get(each.name) or published.manifest.created_at if published and each.name in kept else None,
        )
        for each in failed
    ]
    return entries, failures


def _kept_history(target: Target, entry: Entry, has_failed: bool) -> list[Entry]:
    """The rows of a failed model are still published, so they go on standing."""
    assert target.published
    if not (files := parts(target.published.path, entry.name)):
        # Its files were lost, and the user has accepted that.
        return []
    if has_failed:
        target.place(files, entry.name)
    else:
        history.end(target, entry.name)
    return [target.define(entry)]


def _kept(target: Target, entry: Entry, open_published: OpenPublished) -> list[Entry]:
    """A view would show new rows that no test has passed, so its last rows become a table."""
    assert target.published
    try:
        if entry.kind == "view":
            with open_published() as db:
                write_rows(db, f"FROM {qualified(entry.name)}", new_part(target.snapshot, entry.name))
            entry = replace(entry, kind="table")
        elif entry.kind == "table":
            target.place(parts(target.published.path, entry.name), entry.name)
        return [target.define(entry)]
    except (CratehouseError, duckdb.Error) as error:
        if is_no_fault_of_the_query(error):
            raise
        log.warning(f"The last good `{entry.name}` cannot be kept: {error}")
        shutil.rmtree(table_folder(target.snapshot, entry.name), ignore_errors=True)
        return []
