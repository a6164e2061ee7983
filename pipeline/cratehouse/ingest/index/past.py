"""Gives a first build with `--since` the index as it was at that time, which then stands in for a last build.

Only the files that differ from today's are read. From there on, the events are found as in any refresh.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log, progress
from cratehouse.ingest.index.duplicates import mark_winners
from cratehouse.ingest.index.names import Names
from cratehouse.ingest.index.runs import read_slices, write_run
from cratehouse.ingest.index.sightings import without_configs
from cratehouse.parsing.document import Document
from cratehouse.parsing.scanner import Scanner
from cratehouse.sources.base import Source
from cratehouse.warehouse.manifest import SourceState
from cratehouse.warehouse.schema.index import RECORDS, UNIT, UNITS

_DIFFERING = "differing_units.parquet"


def past_folder(work: Path) -> Path:
    """The folder that holds `internal.records` as of the time of `--since`, laid out like a snapshot."""
    return work / "past"


def find_starts(
    sources: list[Source], states: list[SourceState], since: datetime
) -> tuple[list[SourceState], list[SourceState]]:
    """Finds the state of each source from which its events start, and warns where that is later than `since`.

    Returns those states, and today's `states` with `events_since` set. A source without commits starts as it is now.
    """
    starts, dated = [], []
    for source, state in zip(sources, states, strict=True):
        start, reached = source.state_at(since), None
        if start and start.revision_time is not None:
            reached = max(since, datetime.fromtimestamp(start.revision_time, UTC))
        if not reached:
            log.warning(f"{source.name} is not read from git, so its events start with this build, despite --since.")
        elif reached > since:
            log.warning(
                f"The history of {source.name} goes back only to {reached:%Y-%m-%d %H:%M:%S} UTC, so its events start "
                f"then, and not at {since:%Y-%m-%d %H:%M:%S} UTC. It began or was squashed then, or is a shallow clone."
            )
        starts.append(start or state)
        dated.append(replace(state, events_since=reached))
    return starts, dated


def require_commits(sources: list[Source]) -> None:
    """Raises if `--since` cannot apply to any source. Once a build has published, the past can no longer be added."""
    if all(source.kind != "git" for source in sources):
        raise CratehouseError(
            f"--since reads the commits of a git index, and no source is read from git: "
            f"{', '.join(source.name for source in sources)}. Name a git URL, a bare repository or a working tree with "
            "no uncommitted change, or leave --since out."
        )


def read_past(sources: list[Source], starts: list[SourceState], work: Path) -> pl.DataFrame:
    """Saves the lines that the files which have changed since had in the states `starts`.

    Returns where each crate's lines lie, as `runs.CONTENTS`.
    """
    differing: list[tuple[int, str]] = []

    def documents() -> Iterator[tuple[int, Document]]:
        for number, (source, start) in enumerate(zip(sources, starts, strict=True)):
            for document in without_configs(source.changed_documents_at(start)):
                differing.append((number, document.unit))
                yield number, document

    past_folder(work).mkdir()
    contents = []
    with progress("earlier records read") as advance:
        for number, batch in enumerate(Scanner().batches(documents())):
            contents.append(write_run(batch.scan(), past_folder(work), number))
            advance(int(contents[-1]["records"].sum()))
    units = pl.DataFrame(differing, {name: UNITS.columns[name] for name in UNIT}, orient="row")
    units.write_parquet(past_folder(work) / _DIFFERING)
    return pl.concat(contents)


def write_past_records(
    records: pl.DataFrame, slices: pl.DataFrame, names: Names, work: Path, part: int
) -> pl.DataFrame:
    """Writes and returns the records that one range of crate names had at the time of `--since`.

    `records` are its records today, and `slices` say where `read_past` has put its earlier lines.
    """
    folder = past_folder(work)
    earlier = names.of_records(read_slices(folder, slices)[0])
    earlier = earlier.with_columns(winner=True, size=pl.col("record").str.len_bytes())
    unchanged = records.join(pl.read_parquet(folder / _DIFFERING, glob=False), on=UNIT, how="anti")
    old = mark_winners(pl.concat([unchanged, RECORDS.conform(earlier)]))
    RECORDS.write(old, folder, part)
    return old
