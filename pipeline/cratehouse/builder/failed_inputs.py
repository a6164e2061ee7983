"""Lets a build go on with the last good advisories or dump when they cannot be read."""

from collections.abc import Callable
from datetime import datetime

import polars as pl

from cratehouse.builder.guards import refuse_lost_advisories
from cratehouse.builder.plan import Plan
from cratehouse.common.errors import CratehouseError, WriteError
from cratehouse.common.locations import advisory_databases, is_remote
from cratehouse.ingest.advisories.databases import Database, published_records, write_tables
from cratehouse.ingest.optional_input import Loaded, OptionalInput, has_last_good, keep_last_good
from cratehouse.warehouse.last_build import last_read
from cratehouse.warehouse.layout import part_path
from cratehouse.warehouse.schema.advisories import ADVISORY_RECORDS
from cratehouse.warehouse.schema.index import STALE_INPUTS
from cratehouse.warehouse.staging import Written, whole_table


def or_last_good(plan: Plan, kind: type[OptionalInput], load: Callable[[], Loaded]) -> Loaded:
    """An input that this build names for the first time has no last good tables, so its failure stops the build."""
    try:
        return load()
    except CratehouseError as error:
        is_remembered = kind.location_in(plan.settings) == kind.location_in(plan.remembered)
        if isinstance(error, WriteError) or not (is_remembered and plan.published):
            raise
        if not has_last_good(kind, plan.published):
            raise
        failure = f"--{kind.option} could not be read, so its last good tables stay. {error}"
        return keep_last_good(kind, failure, plan.published, plan.staging, reuse=bool(plan.reusable))


def load_advisories(plan: Plan, read: Callable[[str | None], Database | None]) -> tuple[Loaded, list[str]]:
    """Also returns the databases that could not be read."""

    def or_failed(location: str | None) -> Database | None:
        try:
            return read(location)
        except CratehouseError as error:
            if isinstance(error, WriteError) or not location:
                raise
            return Database(location, failure=error)

    locations, remembered = advisory_databases(plan.settings), advisory_databases(plan.remembered)
    databases = [*filter(None, [or_failed(location) for location in locations] or [or_failed(None)])]
    failed = {each.location: each.failure for each in databases if each.failure}
    # A path that is named for the first time is most likely mistyped, and without it there is nothing to go on with.
    if failed and len(failed) == len(databases) and all(_is_path(each) and each not in remembered for each in failed):
        raise next(iter(failed.values()))
    loaded = write_tables(databases, plan.staging, plan.published, plan.reusable)
    dropped = [published_records(plan.published, each).rows for each in remembered if each not in locations]
    if locations and dropped and not plan.allow_shrink:
        reasons = "".join(f" ({failure})" for failure in failed.values())
        refuse_lost_advisories(
            pl.concat(dropped), ADVISORY_RECORDS.read(plan.staging.snapshot), ", ".join(locations) + reasons
        )
    return loaded, list(failed)


def record_stale_inputs(plan: Plan, advisories: list[str], dump: Loaded) -> Written:
    """An input that fails again keeps the time that its first failure recorded."""
    before, read_at = STALE_INPUTS.empty(), None
    if published := plan.published:
        read_at = (last_read(plan.data, published.manifest) or published.manifest.created_at).replace(tzinfo=None)
        if part_path(published.path, STALE_INPUTS.name).exists():
            before = STALE_INPUTS.read(published.path)
    recorded = {(option, location): time for option, time, location in before.rows()}

    def row(option: str, location: str | None) -> tuple[str, datetime | None, str | None]:
        if location and published_records(published, location).rows.is_empty():
            return option, None, location
        # Format 2 records no location.
        return option, recorded.get((option, location), recorded.get((option, None), read_at)), location

    failed = [row("advisories", location) for location in advisories] + ([row("dump", None)] if dump.failure else [])
    rows = pl.DataFrame(failed, STALE_INPUTS.columns, orient="row")
    STALE_INPUTS.write(rows, plan.staging.snapshot)
    return {STALE_INPUTS.name: whole_table(not plan.reusable or not rows.equals(before))}


def _is_path(location: str) -> bool:
    return not is_remote(location) or location.startswith("file:")
