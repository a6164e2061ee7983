"""Reads the files that a source's commits touched, and saves what is new in each to temporary files.

A *visit* is one file after one commit. It repeats every line of the file, so it is compared with the visit before it,
and only the lines that came, changed or went are saved. A visit that has none to be compared with is saved whole. Only
a bounded number of lines is ever in memory, however many commits there are.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from cratehouse.common.columns import TEXT, TIME, Columns
from cratehouse.common.files import writing
from cratehouse.common.terminal import progress
from cratehouse.ingest.index.names import Names
from cratehouse.parsing.document import Document
from cratehouse.parsing.scanner import Scanner
from cratehouse.sources.base import Step
from cratehouse.warehouse.schema.index import KEY

# The number and the time of a commit. Both are NULL for a change that only the comparison of two snapshots shows.
COMMIT: Columns = {"step": pl.Int32, "observed_at": TIME}
# The lines that are remembered for a comparison, at about 100 bytes each. The files visited longest ago are forgotten.
MOST_REMEMBERED = 250_000
# Small files would take long to fill a batch of the scanner, and deleted ones never do.
MOST_VISITS = 2_000
# About what a sighting takes in the query that puts it into a timeline, without its text.
_BYTES_PER_SIGHTING = 300
_VISIT = ["unit", "step"]


@dataclass(frozen=True)
class Sightings:
    """The temporary files that say what a source's commits did to its index lines."""

    folder: Path
    # About how many bytes of memory it would take to work on all of them at once.
    size: int

    @property
    def lines(self) -> pl.LazyFrame:
        """Each line that a visit saved, with the visit's columns. `record` and `digest` are NULL if the line went."""
        return pl.scan_parquet(sorted(self.folder.glob("*-lines.parquet")), glob=False)

    @property
    def whole_visits(self) -> pl.LazyFrame:
        """The `unit`, `step`, `observed_at` and `is_damaged` of each visit of which all lines were saved."""
        return pl.scan_parquet(sorted(self.folder.glob("*-visits.parquet")), glob=False)


def save_sightings(steps: Iterable[Step], names: Names, registry: str, folder: Path) -> Sightings | None:
    """Reads the commits (`steps`) of a copy of `registry` into `folder`. Returns None if they touched no file."""
    size, documents, remembered = 0, _documents(steps), list[pl.DataFrame]()
    with progress("changed files of commits read") as advance:
        for number, (visits, records) in enumerate(iter(lambda: _scan_some(documents), None)):
            lines = names.spelled(records, "crate", pl.lit(registry)).with_columns(digest=pl.col("record").hash())
            saved, whole, remembered = _compare(visits, lines, remembered)
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                saved.write_parquet(folder / f"{number:08}-lines.parquet", compression_level=1, statistics=False)
                whole.write_parquet(folder / f"{number:08}-visits.parquet", compression_level=1)
            # Few lines of a whole visit are changes, and only the text of a change is read back.
            changed = saved.join(whole, on=_VISIT, how="anti")["record"]
            size += _BYTES_PER_SIGHTING * (len(saved) + len(whole)) + 2 * int(changed.str.len_bytes().sum())
            advance(len(visits))
    return Sightings(folder, size) if size else None


def without_configs(documents: Iterable[Document]) -> Iterator[Document]:
    """Leaves out each config.json. A broken one fails a build, and one that has since been repaired must not."""
    return (document for document in documents if not document.path.endswith("config.json"))


def _documents(steps: Iterable[Step]) -> Iterator[tuple[int, datetime, Document]]:
    for number, step in enumerate(steps):
        for document in without_configs(step.documents):
            yield number, step.time, document


def _scan_some(documents: Iterator[tuple[int, datetime, Document]]) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Reads as many whole files as fill a batch. Returns their visits and their lines, or None if no file is left."""
    touched: list[tuple[int, datetime, str]] = []
    records: list[pl.DataFrame] = []
    damage = []

    def until_full() -> Iterator[tuple[int, Document]]:
        for step, time, document in documents:
            touched.append((step, time, document.unit))
            yield step, document  # The scanner's source column carries the step.
            if records or len(touched) == MOST_VISITS:
                return

    for batch in Scanner(held_releases=lambda origin: True).batches(until_full()):
        if batch.size or (touched and not records):
            found, rejects, _ = batch.scan()
            records.append(found.select(*KEY, "unit", "line", "record", step="source"))
            damage.append(rejects.select("unit", step="source"))
    if not touched:
        return None
    damaged = pl.concat(damage).unique().with_columns(is_damaged=True)
    visits = pl.DataFrame(touched, COMMIT | {"unit": TEXT}, orient="row").join(damaged, on=_VISIT, how="left")
    # Of two lines of one release, the later counts.
    lines = pl.concat(records).sort("line").unique([*KEY, *_VISIT], keep="last").drop("line")
    return visits.fill_null(False), lines


def _compare(
    visits: pl.DataFrame, lines: pl.DataFrame, remembered: list[pl.DataFrame]
) -> tuple[pl.DataFrame, pl.DataFrame, list[pl.DataFrame]]:
    """Compares each visit with the one before it, which may be among the `remembered` visits and their lines.

    Returns the lines to save, the visits that are saved whole, and the visits and lines to remember next.
    """
    digests = lines.drop("record")
    old_visits, old_digests = remembered or (visits.clear(), digests.clear())
    all_visits, digests = pl.concat([old_visits, visits]).sort("step"), pl.concat([old_digests, digests])
    # A line that is missing from a damaged file may not have gone, so such a visit is compared with no other.
    is_sound = ~pl.col("is_damaged")
    visits = all_visits.with_columns(
        before=pl.when(is_sound, is_sound.shift()).then(pl.col("step").shift()).over("unit")
    )
    visits = visits.join(old_visits, on=_VISIT, how="anti")

    before = digests.rename({"step": "before"}).join(visits.select(*_VISIT, "before"), on=["unit", "before"])
    pairs = lines.join(before.drop("before"), on=[*KEY, *_VISIT], how="full", coalesce=True, suffix="_before")
    saved = pairs.filter(pl.col("digest").ne_missing(pl.col("digest_before"))).drop("digest_before")
    saved = saved.join(visits.drop("before"), on=_VISIT)

    last = all_visits.unique("unit", keep="last").join(digests.group_by(_VISIT).len(), on=_VISIT, how="left")
    fits = (pl.col("len").fill_null(0) + 1).cum_sum() <= MOST_REMEMBERED
    last = last.sort("step", descending=True).filter(fits).drop("len")
    # Through Arrow, the names stop pointing into the batch's text, which can then be freed.
    kept = [pl.DataFrame(rows.to_arrow()) for rows in (last, digests.join(last, on=_VISIT, how="semi"))]
    return saved, visits.filter(pl.col("before").is_null()).drop("before"), kept
