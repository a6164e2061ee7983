"""Declares the `_history` tables, which keep the earlier rows of five other tables, and the table `test_results`."""

import polars as pl

from cratehouse.common.columns import FLAG, RELEASE, TEXT, TIME, Columns
from cratehouse.warehouse.schema.advisories import ADVISORIES
from cratehouse.warehouse.schema.table import Table


def _history(table: str, row: str, columns: Columns, **notes: str) -> Table:
    description = f"The past of `{table}`: one row per {row} and period in which these values stood."
    columns = columns | {"valid_from": TIME, "valid_to": TIME}
    return Table(f"{table}_history", description, columns, notes=notes, made_from=(table,))


CRATES_HISTORY = _history(
    "crates",
    "crate",
    {"crate": TEXT, "default_version": TEXT, "dependent_count": pl.Int32},
    dependent_count="How many other crates depended on it directly, by any kind, in their default version.",
)
RESOLUTIONS_HISTORY = _history("resolutions", "crate", RELEASE | {"status": TEXT, "reason_code": TEXT})
EXPOSURE_HISTORY = _history(
    "exposure",
    "advisory, affected package in a crate's lockfile,",
    {"root": TEXT, "advisory": TEXT} | RELEASE,
    advisory="The advisory's identifier, such as `RUSTSEC-2020-0071`.",
)
# A row of `exposure_history` goes on when only `is_built` changes, so `cratehouse changes` reads this one.
EXPOSURE_BUILDS_HISTORY = Table(
    "internal.exposure_builds_history",
    "The rows of `exposure_history` with `is_built`, and a new period each time that changes.",
    {"root": TEXT, "advisory": TEXT, **RELEASE, "is_built": FLAG, "valid_from": TIME, "valid_to": TIME},
    made_from=("exposure",),
)
PROJECT_PACKAGES_HISTORY = _history(
    "project_packages",
    "package in a project's lockfile",
    {"project": TEXT, **RELEASE, "source": TEXT, "scope": TEXT},
    project="The project's name, as in `projects`.",
    crate="The package's name, as in the lockfile.",
    version="The package's version, as in the lockfile.",
    source="The registry or git repository, as in the lockfile. NULL for a package at a path.",
    scope="How the project's own packages reached it, as in `project_packages`.",
)
ADVISORIES_HISTORY = _history(
    "advisories",
    "advisory, crate",
    {"advisory": TEXT, "crate": TEXT, "kind": TEXT, "withdrawn": FLAG},
    **{name: ADVISORIES.notes[name] for name in ("advisory", "crate", "kind", "withdrawn")},
)
TEST_RESULTS = Table(
    "test_results",
    "One row per test of this snapshot, ours and yours.",
    {"test": TEXT, "model": TEXT, "level": TEXT, "failing_rows": pl.Int64},
    notes={
        "test": "The line of the header that declares it, or the name of the file that is the test.",
        "model": "The table or view that it tests. Of several that a file names, the one built last.",
        "level": "`error` if a failure holds the model back and fails the run, or `warn` if it is only reported.",
        "failing_rows": "How many rows failed it in this snapshot's build. NULL if it could not run.",
    },
)

HISTORIES = {
    table.name: table
    for table in (
        CRATES_HISTORY,
        RESOLUTIONS_HISTORY,
        EXPOSURE_HISTORY,
        EXPOSURE_BUILDS_HISTORY,
        PROJECT_PACKAGES_HISTORY,
        ADVISORIES_HISTORY,
    )
}
