"""Keeps a finding open when its advisory gets another id, as when RustSec publishes what GitHub had first."""

import polars as pl

from cratehouse.common import shipped
from cratehouse.common.database import Connection
from cratehouse.ingest.projects.history import only_in
from cratehouse.warehouse.schema.projects import FINDING


def under_todays_ids(db: Connection, was_open: pl.DataFrame, findings: pl.DataFrame) -> pl.DataFrame:
    """Returns the previously open findings, `was_open`, with today's id and kind for each advisory that has a new id.

    That applies where this build's `findings` have the same finding under an alias of the advisory. A finding that has
    ended keeps its old id, so that its `closed` event matches its `opened` event.
    """
    if only_in(was_open, findings)["advisory"].drop_nulls().is_empty():
        return was_open
    parameters = {"was_open": was_open.write_json(), "findings": findings.select(*FINDING).write_json()}
    rows = db.execute(shipped.query("audit/renamed"), parameters).fetchall()
    return pl.DataFrame(rows, was_open.schema, orient="row")
