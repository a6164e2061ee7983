"""Keeps a finding open when its flaw gets another id, as when RustSec publishes what GitHub had first."""

import polars as pl

from cratehouse.common.database import Connection
from cratehouse.ingest.projects.history import only_in
from cratehouse.warehouse.schema.projects import FINDING

_ALIASES = """
    SELECT DISTINCT advisory, unnest(aliases) AS alias
    FROM advisories
    WHERE advisory = flaw AND advisory IN (SELECT unnest($advisories::TEXT[]))
"""


def under_todays_ids(db: Connection, was_open: pl.DataFrame, findings: pl.DataFrame) -> pl.DataFrame:
    """`was_open`, in which a finding that goes on under an alias has that id and its kind.

    One that has ended keeps its id, so that its `closed` event answers its `opened` event.
    """
    gone = only_in(was_open, findings)
    if gone["advisory"].drop_nulls().is_empty():
        return was_open
    rows = db.execute(_ALIASES, {"advisories": findings["advisory"].drop_nulls().unique().to_list()}).fetchall()
    aliases = pl.DataFrame(rows, {"advisory": pl.String, "alias": pl.String}, orient="row")
    release = ["project", "crate", "version"]
    successors = findings.select(*FINDING).join(aliases, on="advisory")
    successors = successors.join(gone.select(*release, "first_seen_at", alias="advisory"), on=[*release, "alias"])
    others = was_open.join(successors.select(*release, advisory="alias"), on=[*release, "advisory"], how="anti")
    both = pl.concat([others, successors.select(was_open.columns)])
    return both.group_by(*FINDING, maintain_order=True).agg(pl.col("first_seen_at").min())
