"""Tells readers which tables are out of date because their input could not be read."""

from contextlib import suppress
from datetime import UTC

import duckdb

from cratehouse.common.database import Connection
from cratehouse.common.terminal import time_and_age


def stale_inputs(db: Connection) -> dict[str, str]:
    """A sentence for each such option. A catalog of format 1 has no record of them."""
    with suppress(duckdb.CatalogException):
        return {
            option: f"--{option} could not be refreshed. Its tables are from {time_and_age(time.replace(tzinfo=UTC))}."
            for option, time in db.execute("FROM internal.stale_inputs").fetchall()
        }
    return {}
