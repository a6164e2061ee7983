"""Compares the open findings with those of the last build."""

from datetime import datetime

import polars as pl

from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema.projects import FINDING, PROJECT_EVENTS
from cratehouse.warehouse.schema.table import Table

_KEY = list(FINDING)


def published_rows(table: Table, published: Snapshot | None) -> pl.DataFrame:
    """Empty where the snapshot is older than the table."""
    return table.scan(published.path).collect() if published and parts(published.path, table.name) else table.empty()


def with_history(
    findings: pl.DataFrame, unread: pl.DataFrame, published: Snapshot | None, now: datetime
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The findings with their `first_seen_at`, and the new events. Nothing closes in the `unread` projects."""

    def only_in(these: pl.DataFrame, others: pl.DataFrame, event: str) -> pl.DataFrame:
        rows = these.join(others, on=_KEY, how="anti", nulls_equal=True, maintain_order="left")
        return rows.select(*_KEY, observed_at=pl.lit(now), event=pl.lit(event))

    # What was open is taken from the events, which are guarded against loss as `project_findings` is not.
    last = published_rows(PROJECT_EVENTS, published).unique(_KEY, keep="last", maintain_order=True)
    was_open = last.filter(event="opened").select(*_KEY, first_seen_at="observed_at")
    dated = findings.drop("first_seen_at").join(was_open, on=_KEY, how="left", nulls_equal=True, maintain_order="left")
    closed = only_in(was_open, findings, "closed").join(unread, on="project", how="anti", maintain_order="left")
    events = pl.concat([closed, only_in(findings, was_open, "opened")])
    return dated.with_columns(pl.col("first_seen_at").fill_null(now)), events
