"""Tells a finding that was fixed from one that is gone only because it can no longer be checked."""

import polars as pl

from cratehouse.common import shipped
from cratehouse.common.database import Connection
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at
from cratehouse.warehouse.schema.projects import FINDING


def unwatched_among(
    ended: pl.DataFrame,
    db: Connection,
    projects_before: pl.DataFrame,
    projects: pl.DataFrame,
    packages: pl.DataFrame,
    damaged: list[str],
) -> pl.DataFrame:
    """Picks, from the findings that have disappeared since the last build, those that were not fixed.

    They are gone only because they can no longer be checked. That is so if the project is no longer among `--projects`
    or its lockfile is `damaged`, or if the package is still locked and the warehouse has lost its advisory or its
    release.
    """
    if ended.is_empty():
        return ended
    locked = packages.join(ended, on=["project", "crate", "version"], how="semi")
    proxies = [
        source
        for source in locked["source"].drop_nulls().unique()
        if not source.startswith("git+") and registry_at(source.removeprefix("registry+")) != OFFICIAL
    ]
    parameters = {
        "ended": ended.write_json(),
        "projects_before": projects_before.write_json(),
        "projects": projects.write_json(),
        "locked": locked.write_json(),
        "damaged": damaged,
        "proxies": proxies,
    }
    return pl.DataFrame(db.execute(shipped.query("audit/unwatched"), parameters).fetchall(), FINDING, orient="row")
