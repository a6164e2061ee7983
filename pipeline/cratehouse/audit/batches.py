"""Shares a build's projects out among processes, because one process keeps only one core busy."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import polars as pl

from cratehouse.audit.rows import audited_rows
from cratehouse.common.database import Connection, open_database
from cratehouse.common.parallel import cores
from cratehouse.common.processes import in_a_process
from cratehouse.common.terminal import progress
from cratehouse.ingest.projects.search import Project
from cratehouse.resolution.scans import Scan, scan_of_parts
from cratehouse.warehouse import catalog
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.staging import Staging

# Each process loads the crates of its own projects, which takes about as long as auditing this many locked packages.
_FEWEST_PACKAGES_PER_BATCH = 10_000
# The build's own process audits about this many while the others start.
_HEAD_START = 3_000
# A guess for a project that has no lockfile.
_PACKAGES_UNLOCKED = 100

Batch = dict[Project, str]


@dataclass(frozen=True)
class Staged:
    """What another process needs to read the tables that the build has written so far."""

    staging: Staging
    entries: list[Entry]
    # The first crate of each partition.
    boundaries: list[str]

    @property
    def scan(self) -> Scan:
        return scan_of_parts(self.staging.snapshot, self.boundaries)


def rows_of_all(db: Connection, staged: Staged, locations: Mapping[Project, str]) -> list[pl.DataFrame]:
    """As `audited_rows`, and in the same order."""
    first, *others = _batches(locations, min(cores(), staged.staging.workers))
    with progress("projects", len(locations)) as advance, ExitStack() as running:
        waits = [running.enter_context(in_a_process(partial(_rows_apart, staged, batch))) for batch in others]
        results = [audited_rows(db, staged.scan, first, advance)]
        for batch, wait in zip(others, waits, strict=True):
            results.append(wait())
            advance(len(batch))
    return [pl.concat(frames) for frames in zip(*results, strict=True)]


def _batches(locations: Mapping[Project, str], most: int) -> list[Batch]:
    """At least one. Neighbours stay together, since the projects of one repository have many packages in common."""
    sizes = [len(each.lockfile.dependencies) if each.lockfile else _PACKAGES_UNLOCKED for each in locations]
    count = max(1, min(most, sum(sizes) // _FEWEST_PACKAGES_PER_BATCH))
    batches: list[Batch] = [{} for _ in range(count)]
    before, shared = -_HEAD_START, max(1, sum(sizes) - _HEAD_START + 1)
    for (project, location), size in zip(locations.items(), sizes, strict=True):
        batches[max(0, before) * count // shared][project] = location
        before += size
    return [batches[0], *filter(None, batches[1:])]


def _rows_apart(staged: Staged, batch: Batch) -> list[pl.DataFrame]:
    # These queries need little memory. Without a folder for spilling, this process writes nothing at all.
    with open_database(temp_directory="") as db:
        catalog.define(db, staged.entries, staged.staging.snapshot)
        return audited_rows(db, staged.scan, batch, lambda _: None)
