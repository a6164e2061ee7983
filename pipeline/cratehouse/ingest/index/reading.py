"""Reads the stale units into runs of records, and writes the tables that describe the sources."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import polars as pl
from msgspec.structs import replace

from cratehouse.common.errors import CratehouseError
from cratehouse.common.index_layout import download_template
from cratehouse.common.parallel import threaded
from cratehouse.common.terminal import progress
from cratehouse.ingest.index.files import with_enclosing_paths
from cratehouse.ingest.index.listing import Listed
from cratehouse.ingest.index.registries import units_that_name_crates_io
from cratehouse.ingest.index.runs import write_run
from cratehouse.parsing.document import Document
from cratehouse.parsing.scanner import Batch, Origin, Scanner
from cratehouse.warehouse.manifest import SourceState
from cratehouse.warehouse.schema.index import CONFIGS, FILE, RECORDS, UNIT, UNITS, UNREADABLE
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging, Written, whole_table


@dataclass(frozen=True)
class Read:
    listed: Listed
    # The sources' states, now with their download addresses.
    states: list[SourceState]
    # Which crates lie where in the runs, as `runs.CONTENTS`.
    contents: pl.DataFrame
    # The sources in which a line that was just read names crates.io as another registry.
    private: set[int]
    written: Written


def read_changes(listed: Listed, staging: Staging, expect: Callable[[int], None]) -> Read:
    """`expect` is told now and then how many crates have been read."""

    def scan(numbered: tuple[int, Batch]) -> tuple[pl.DataFrame, pl.DataFrame, set[int]]:
        number, batch = numbered
        scanned = batch.scan()
        private = set(units_that_name_crates_io(scanned.records)["source"])
        return write_run(scanned, staging.work, number), scanned.rejects, private

    scanner, private = Scanner(_held_releases(listed)), set()
    contents, rejects = [], [_of_unchanged_units(UNREADABLE, listed)]
    with progress("records read") as advance:
        for run, rejected, naming in threaded(scan, enumerate(scanner.batches(_documents(listed))), staging.workers):
            contents.append(run)
            rejects.append(rejected)
            private |= naming
            advance(int(run["records"].sum()))
            expect(sum(map(len, contents)))
    unreadable = pl.concat(rejects).sort(*FILE, "line", maintain_order=True)
    new_configs = pl.DataFrame(scanner.configs, CONFIGS.columns, orient="row")
    configs = pl.concat([_of_unchanged_units(CONFIGS, listed), new_configs]).sort(pl.all())
    for table, rows in ((UNREADABLE, unreadable), (CONFIGS, configs), (UNITS, listed.units)):
        table.write(rows, staging.snapshot)

    states = [_with_download(state, configs.filter(source=number)) for number, state in enumerate(listed.states)]
    # No model reads the units, so a file that was only touched does not lead to a new snapshot.
    written = {UNITS.name: whole_table(not listed.reuse)}
    for table, rows in ((UNREADABLE, unreadable), (CONFIGS, configs)):
        is_same = listed.reuse and listed.previous and rows.equals(table.read(listed.previous.path))
        written[table.name] = whole_table(not is_same)
    return Read(listed, states, pl.concat(contents), private, written)


def _held_releases(listed: Listed) -> Callable[[Origin], bool]:
    """Tells whether the previous snapshot has records from a file. Few builds ask, so the paths are read on demand."""

    @cache
    def files() -> set[tuple[int, str]]:
        records = RECORDS.scan(listed.previous.path) if listed.previous else RECORDS.empty().lazy()
        return set(with_enclosing_paths(records.select(FILE).unique().collect()).select(FILE).rows())

    return lambda origin: (origin.source, origin.path) in files()


def _documents(listed: Listed) -> Iterator[tuple[int, Document]]:
    wanted = listed.units.join(listed.stale, on=UNIT, how="semi", maintain_order="left")
    for number, source in enumerate(listed.sources):
        if units := wanted.filter(source=number)["unit"].to_list():
            for document in source.read(units):
                yield number, document


def _of_unchanged_units(table: Table, listed: Listed) -> pl.DataFrame:
    rows = table.read(listed.previous.path) if listed.previous and listed.reuse else table.empty()
    return rows.join(listed.stale, on=UNIT, how="anti", maintain_order="left")


def _with_download(state: SourceState, configs: pl.DataFrame) -> SourceState:
    found = sorted(set(configs["download"]))
    if len({download_template(dl) for dl in found}) > 1:
        raise CratehouseError(f"{state.name} holds several registries ({', '.join(found)}). Name the folder of one.")
    return replace(state, download=min(found, default=None))
