"""Lets a build go on with the last good advisories or dump when a remembered one cannot be read."""

from collections.abc import Callable

import polars as pl

from cratehouse.builder.plan import Plan
from cratehouse.common.errors import CratehouseError, WriteError
from cratehouse.ingest.optional_input import Loaded, OptionalInput, has_last_good, keep_last_good
from cratehouse.warehouse.layout import part_path
from cratehouse.warehouse.schema.index import STALE_INPUTS
from cratehouse.warehouse.staging import Written, whole_table


def or_last_good(plan: Plan, kind: type[OptionalInput], load: Callable[[], Loaded]) -> Loaded:
    """An input that this build names for the first time has no last good tables, so its failure stops the build."""
    try:
        return load()
    except CratehouseError as error:
        is_remembered = all(plan.settings.get(name) == plan.remembered.get(name) for name in (kind.option, "sources"))
        if isinstance(error, WriteError) or not (is_remembered and plan.published):
            raise
        if not has_last_good(kind, plan.published):
            raise
        failure = f"--{kind.option} could not be read, so its last good tables stay. {error}"
        return keep_last_good(kind, failure, plan.published, plan.staging, reuse=bool(plan.reusable))


def record_stale_inputs(plan: Plan, inputs: dict[str, Loaded]) -> Written:
    """An input that fails again keeps the time that its first failure recorded."""
    before = rows = STALE_INPUTS.empty()
    if published := plan.published:
        if part_path(published.path, STALE_INPUTS.name).exists():
            before = STALE_INPUTS.read(published.path)
        good_at, otherwise = dict(before.rows()), published.manifest.created_at.replace(tzinfo=None)
        failed = [(option, good_at.get(option, otherwise)) for option, loaded in inputs.items() if loaded.failure]
        rows = pl.DataFrame(failed, STALE_INPUTS.columns, orient="row")
    STALE_INPUTS.write(rows, plan.staging.snapshot)
    return {STALE_INPUTS.name: whole_table(not plan.reusable or not rows.equals(before))}
