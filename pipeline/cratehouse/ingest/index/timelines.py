"""Finds the events between the previous snapshot and this one.

Each changed release has a timeline: its line before, its line after every commit that touched its file, and its line
now. An event is a difference between neighbours, so the events of a release always lead to its present state.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse.common.columns import RELEASE, TEXT, TIME, Columns
from cratehouse.common.frames import query_frames
from cratehouse.ingest.index.names import Names
from cratehouse.parsing.differences import modified, yanked
from cratehouse.parsing.document import Document
from cratehouse.parsing.scanner import Scanner
from cratehouse.sources.base import Step
from cratehouse.warehouse.schema.index import KEY, RECORDS, UNIT

# The number and the time of a commit. Both are NULL for a change that only the comparison of two snapshots shows.
_COMMIT: Columns = {"step": pl.Int32, "observed_at": TIME}
# One change of a release's index line. The line is NULL where the release did not exist.
LINE_CHANGES: Columns = RELEASE | _COMMIT | {"record": TEXT, "record_before": TEXT}


def changes_in_commits(
    source: int, steps: Iterator[Step], names: Names, changed: pl.Series, previous: Path, snapshot: Path
) -> pl.DataFrame:
    """Lists each change of a release's index line in a source's commits (`steps`) since the last build.

    A row has the release, the commit's number and time, and the line before and after. `changed` has the crates that
    differ between the snapshots `previous` and `snapshot`.
    """
    touched: list[tuple[int, datetime, str]] = []

    def documents() -> Iterator[tuple[int, Document]]:
        for number, step in enumerate(steps):
            # A broken config.json fails a build, and one that has since been repaired must not.
            for document in (found for found in step.documents if not found.path.endswith("config.json")):
                touched.append((number, step.time, document.unit))
                yield number, document  # The scanner's source column carries the step.

    sightings, lines, damage = [], [], []
    digest = pl.col("record").hash()
    for batch in Scanner(held_releases=lambda origin: True).batches(documents()):
        records, rejects, _ = batch.scan()
        records = names.spelled(records.with_columns(digest=digest), "crate", pl.lit(names.sources[source].registry))
        # A commit repeats every line of the file, so each distinct line is kept once.
        sightings.append(records.select(*KEY, "unit", "line", "digest", step="source"))
        lines.append(pl.DataFrame(records.select("digest", "record").unique("digest").to_arrow()))
        damage.append(rejects.select("unit", step="source"))
    if not touched:
        return pl.DataFrame(schema=LINE_CHANGES)

    visits, seen = pl.DataFrame(touched, _COMMIT | {"unit": TEXT}, orient="row"), pl.concat(sightings)
    # Polars skips the groups of rows that hold none of these crates.
    is_involved = pl.col("crate").is_in(pl.concat([seen["crate"], changed]).unique().implode())
    held = pl.concat(
        RECORDS.scan(folder).filter(is_involved).with_columns(is_new=folder == snapshot)
        for folder in (previous, snapshot)
    )
    loaded = held.filter("winner", pl.col("unit").is_in(visits["unit"].implode()))
    winners = loaded.select(*KEY, "is_new", "record", digest=digest).collect(engine="streaming")
    changes = query_frames(
        "index/line_changes",
        {"source": source},
        visits=visits,
        sightings=seen,
        damage=pl.concat(damage),
        homes=held.select(*KEY, *UNIT).collect(),
        loaded=winners.drop("record"),
    )
    texts = pl.concat([*lines, winners.select("digest", "record")]).unique("digest")
    changes = changes.join(texts, on="digest", how="left")
    return changes.join(texts, left_on="digest_before", right_on="digest", how="left", suffix="_before").select(
        list(LINE_CHANGES)
    )


def events_of(changes: pl.DataFrame) -> pl.DataFrame:
    """Turns changes of index lines into one row per event: published, modified, yanked, unyanked or deleted.

    Each row has the columns that the tables `events` and `removed_versions` need.
    """
    record, before = pl.col("record"), pl.col("record_before")
    both = changes.filter(record.is_not_null(), before.is_not_null())
    was, is_now = yanked(both["record_before"]), yanked(both["record"])
    kinds = {
        "published": changes.filter(before.is_null()),
        "modified": both.filter(modified(both["record_before"], both["record"])),
        "yanked": both.filter(is_now & ~was),
        "unyanked": both.filter(was & ~is_now),
        "deleted": changes.filter(record.is_null()),
    }
    events = pl.concat(rows.with_columns(event=pl.lit(event)) for event, rows in kinds.items())
    previous_record, last_record = (pl.when(event=event).then(before) for event in ("modified", "deleted"))
    return events.select(*KEY, *_COMMIT, "event", previous_record=previous_record, record=last_record)
