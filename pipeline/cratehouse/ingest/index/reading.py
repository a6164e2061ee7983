"""Reads the changed files of the index into records on the disk, and writes the tables that describe the sources."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import polars as pl
from msgspec.structs import replace

from cratehouse.common.errors import CratehouseError
from cratehouse.common.index_layout import download_template
from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import progress
from cratehouse.ingest.index.listing import ListedUnits
from cratehouse.ingest.index.past import read_past
from cratehouse.ingest.index.registries import units_that_name_crates_io
from cratehouse.ingest.index.runs import write_run
from cratehouse.parsing.document import Document
from cratehouse.parsing.scanner import Batch, Origin, Scanner
from cratehouse.sources.base import Source
from cratehouse.warehouse.manifest import Snapshot, SourceState
from cratehouse.warehouse.schema.index import CONFIGS, FILE, RECORDS, UNIT, UNITS, UNREADABLE
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging


@dataclass(frozen=True)
class ReadRecords:
    """The result of reading the index's changed files. The lines themselves are saved in temporary files.

    It has the place of each crate's lines in those files, each source's download address, and which sources turned out
    not to be crates.io.
    """

    # The sources' states, now with their download addresses.
    states: list[SourceState]
    # Which crates lie where in the runs, as `runs.CONTENTS`.
    contents: pl.DataFrame
    # The sources in which a line that was just read names crates.io as another registry.
    private: set[int]
    # In a first build with `--since`, the same as `contents` for the earlier lines of the files that changed.
    past: pl.DataFrame | None = None

    def __str__(self) -> str:
        return f"{self.contents['records'].sum():,} records"


def read_changes(
    sources: list[Source], listed: ListedUnits, staging: Staging, expect: Callable[[int], None]
) -> ReadRecords:
    """Reads the index files that changed since the last build, and saves their lines in temporary files.

    `expect` is called now and then with the number of crates read so far.
    """

    def scan(numbered: tuple[int, Batch]) -> tuple[pl.DataFrame, pl.DataFrame, set[int]]:
        number, batch = numbered
        scanned = batch.scan()
        private = set(units_that_name_crates_io(scanned.records)["source"])
        return write_run(scanned, staging.work, number), scanned.rejects, private

    def of_unchanged_units(table: Table) -> pl.DataFrame:
        rows = staging.published_rows(table) if staging.reusable else table.empty()
        return rows.join(listed.stale, on=UNIT, how="anti", maintain_order="left")

    scanner, private = Scanner(_held_releases(staging.baseline)), set()
    contents, rejects = [], [of_unchanged_units(UNREADABLE)]
    batches = enumerate(scanner.batches(_documents(sources, listed)))
    with progress("records read") as advance:
        # This thread is busy too, with reading the files.
        for run, rejected, naming in threaded(scan, batches, max(1, staging.workers - 1)):
            contents.append(run)
            rejects.append(rejected)
            private |= naming
            advance(int(run["records"].sum()))
            expect(sum(map(len, contents)))

    new_configs = pl.DataFrame(scanner.configs, CONFIGS.columns, orient="row")
    configs = pl.concat([of_unchanged_units(CONFIGS), new_configs]).sort(pl.all())
    UNREADABLE.write(pl.concat(rejects).sort(*FILE, "line", maintain_order=True), staging.snapshot)
    CONFIGS.write(configs, staging.snapshot)
    UNITS.write(listed.units, staging.snapshot)
    states = [_with_download(state, configs.filter(source=number)) for number, state in enumerate(listed.states)]
    past = read_past(sources, listed.starts, staging.work) if listed.starts else None
    return ReadRecords(states, pl.concat(contents), private, past)


def _held_releases(baseline: Snapshot | None) -> Callable[[Origin], bool]:
    """Returns a function that tells whether the last build read any release from a given file.

    If that file is an archive, the releases of the files inside it count.
    """

    @cache
    def files() -> pl.DataFrame:
        records = RECORDS.scan(baseline.path) if baseline else RECORDS.empty().lazy()
        return records.select("source", pl.col("path") + "/").unique().collect()

    return lambda origin: files().filter(source=origin.source)["path"].str.starts_with(f"{origin.path}/").any()


def _documents(sources: list[Source], listed: ListedUnits) -> Iterator[tuple[int, Document]]:
    wanted = listed.units.join(listed.stale, on=UNIT, how="semi", maintain_order="left")
    for number, source in enumerate(sources):
        if units := wanted.filter(source=number)["unit"].to_list():
            for document in source.read(units):
                yield number, document


def _with_download(state: SourceState, configs: pl.DataFrame) -> SourceState:
    found = sorted(set(configs["download"]))
    if len({download_template(dl) for dl in found}) > 1:
        raise CratehouseError(f"{state.name} holds several registries ({', '.join(found)}). Name the folder of one.")
    return replace(state, download=min(found, default=None))
