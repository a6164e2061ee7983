"""Decides whether a build goes on after an advisory database or the dump could not be read."""

import polars as pl

from cratehouse.builder.run import Run
from cratehouse.common.errors import CratehouseError, WriteError
from cratehouse.common.locations import advisory_databases, is_remote
from cratehouse.ingest.advisories.databases import AdvisoryDatabase, refuse_lost_advisories
from cratehouse.ingest.dump.archive import Dump
from cratehouse.ingest.inputs import SideInput
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import BuildFailure
from cratehouse.warehouse.schema.advisories import ADVISORY_RECORDS


def complete_inputs(run: Run, errors: dict[SideInput, CratehouseError]) -> None:
    """Fills the new snapshot's tables for each advisory database or dump that failed or was not given.

    An input that failed keeps its rows from the published snapshot, and one that was not given gets empty tables.
    Raises if the build cannot go on without a failed input, or if a change of `--advisories` loses many advisories.
    """
    staging = run.staging
    for failed, error in errors.items():
        if isinstance(error, WriteError) or not _can_go_on_without(run, failed, errors):
            raise error
        # The next build must read it again, even if it has not changed.
        staging.fingerprints[failed.key] = ""
        failure = BuildFailure(failed.location, failed.option, "", str(error))
        column = "source" if isinstance(failed, AdvisoryDatabase) else None
        staging.keep_last_good([failure], [table.name for table in failed.tables], column, failed.part)
    for table in (*AdvisoryDatabase.tables, *Dump.tables):
        if not parts(staging.snapshot, table.name):
            table.write(table.empty(), staging.snapshot)

    named = advisory_databases(run.settings)
    dropped = {*advisory_databases(run.remembered)} - {*named}
    if named and dropped and not run.options.allow_shrink:
        reasons = [f" ({error})" for failed, error in errors.items() if isinstance(failed, AdvisoryDatabase)]
        refuse_lost_advisories(
            staging.published_rows(ADVISORY_RECORDS).filter(pl.col("source").is_in(dropped)),
            ADVISORY_RECORDS.scan(staging.snapshot).collect(),
            ", ".join(named) + "".join(reasons),
        )


def _can_go_on_without(run: Run, failed: SideInput, errors: dict[SideInput, CratehouseError]) -> bool:
    """Whether the build may go on although the advisory database or dump `failed` could not be read.

    It may not if the most likely cause is a mistyped option, such as a `--dump` that no earlier build has read.
    """
    if isinstance(failed, Dump):
        has_tables = all(run.staging.published_files(table.name) for table in failed.tables)
        return has_tables and failed.location == run.remembered.get("dump")
    return any(
        database not in errors
        or database.location in advisory_databases(run.remembered)
        or (is_remote(database.location) and not database.location.startswith("file:"))
        for database in run.inputs
        if isinstance(database, AdvisoryDatabase)
    )
