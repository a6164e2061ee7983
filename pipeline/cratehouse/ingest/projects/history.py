"""Compares the projects' findings with those that were open after the last build."""

from datetime import datetime

import polars as pl

from cratehouse.warehouse.schema.projects import FINDING

_KEY = list(FINDING)


def open_findings(events: pl.DataFrame) -> pl.DataFrame:
    """Returns the findings whose last row in `project_events` is an `opened` event, each with the time of that event.

    The events are used because they are kept as history, whereas the rows of `project_findings` can get lost.
    """
    last = events.unique(_KEY, keep="last", maintain_order=True)
    return last.filter(event="opened").select(*_KEY, first_seen_at="observed_at")


def waits_on_time(findings: pl.DataFrame) -> bool:
    """Whether the mere passing of time will change one of these findings or its fix.

    That is so if a release is suspect while it is recent, or if a fix must wait until a release is old enough.
    """
    waits = (pl.col("kind") == "suspect") | (pl.col("fix").struct.field("kind") == "wait")
    return not findings.filter(waits).is_empty()


def only_in(these: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return these.join(others, on=_KEY, how="anti", nulls_equal=True, maintain_order="left")


def with_history(
    findings: pl.DataFrame, was_open: pl.DataFrame, ended: pl.DataFrame, unwatched: pl.DataFrame, now: datetime
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the findings with `first_seen_at` filled in, and this build's rows for `project_events`.

    `ended` are the findings that have disappeared since the last build. `unwatched` are those among them that were not
    fixed, but can no longer be checked.
    """
    dated = findings.drop("first_seen_at").join(was_open, on=_KEY, how="left", nulls_equal=True, maintain_order="left")
    changed = {"closed": only_in(ended, unwatched), "unwatched": unwatched, "opened": only_in(findings, was_open)}
    events = pl.concat(
        rows.select(*_KEY, observed_at=pl.lit(now), event=pl.lit(name)) for name, rows in changed.items()
    )
    return dated.with_columns(pl.col("first_seen_at").fill_null(now)), events
