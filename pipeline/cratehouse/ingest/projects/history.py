"""Compares the open findings with those of the last build."""

from datetime import datetime

import polars as pl

from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema.projects import FINDING, PROJECT_EVENTS, PROJECT_FINDINGS
from cratehouse.warehouse.schema.table import Table

_KEY = list(FINDING)


def published_rows(table: Table, published: Snapshot | None) -> pl.DataFrame:
    """Empty before the first build, and where damage has taken the table."""
    return table.scan(published.path).collect() if published and parts(published.path, table.name) else table.empty()


def open_findings(published: Snapshot | None) -> pl.DataFrame:
    """They are taken from the events, which are guarded against loss as `project_findings` is not."""
    last = published_rows(PROJECT_EVENTS, published).unique(_KEY, keep="last", maintain_order=True)
    return last.filter(event="opened").select(*_KEY, first_seen_at="observed_at")


def waits_on_time(published: Snapshot | None) -> bool:
    """Whether a finding or its fix will change as a release grows older, although no input does."""
    waits = (pl.col("kind") == "suspect") | (pl.col("fix").struct.field("kind") == "wait")
    return not published_rows(PROJECT_FINDINGS, published).filter(waits).is_empty()


def only_in(these: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return these.join(others, on=_KEY, how="anti", nulls_equal=True, maintain_order="left")


def with_history(
    findings: pl.DataFrame, was_open: pl.DataFrame, ended: pl.DataFrame, unwatched: pl.DataFrame, now: datetime
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The findings with their `first_seen_at`, and the new events. `unwatched` are those of `ended` with no fix."""
    dated = findings.drop("first_seen_at").join(was_open, on=_KEY, how="left", nulls_equal=True, maintain_order="left")
    changed = {"closed": only_in(ended, unwatched), "unwatched": unwatched, "opened": only_in(findings, was_open)}
    events = pl.concat(
        rows.select(*_KEY, observed_at=pl.lit(now), event=pl.lit(name)) for name, rows in changed.items()
    )
    return dated.with_columns(pl.col("first_seen_at").fill_null(now)), events
