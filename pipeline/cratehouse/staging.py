"""The snapshot that a build is writing, and what it may take over from the previous one."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from cratehouse.engine import Connection, open_database
from cratehouse.layout import new_part, part_path, parts

Item = TypeVar("Item")
Result = TypeVar("Result")
# Applies a function to batches and gives the results in order: in threads, or on a cluster.
RunAll = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]

# A thread that normalizes a partition or resolves a batch needs about this much.
_MEMORY_PER_WORKER = 700 * 10**6


@dataclass
class Staging:
    snapshot: Path
    # For files that only this build needs.
    work: Path
    memory: int
    # The previous snapshot, if the same code made it from the same list of sources.
    reusable: Path | None = None
    # For each partition, its number in the reusable snapshot if it has not changed.
    kept_parts: list[int | None] = field(default_factory=list)
    # The tables and models that may differ from those of the reusable snapshot.
    changed: set[str] = field(default_factory=set)

    @property
    def workers(self) -> int:
        """One more than the cores, because a worker often waits for Python's lock."""
        return max(1, min(_cores() + 1, self.memory // _MEMORY_PER_WORKER))

    def open_database(self) -> Connection:
        """DuckDB gets half of the budget: it undercounts, and Python, Polars and Arrow hold the rest."""
        threads, spill = min(_cores(), self.workers), str(self.work / "spill")
        return open_database(memory_limit=f"{self.memory // 2}B", threads=threads, temp_directory=spill)

    def rebuilt_parts(self) -> list[int]:
        return [part for part, kept in enumerate(self.kept_parts) if kept is None]

    def keep_parts(self, table: str) -> None:
        for part, kept in enumerate(self.kept_parts):
            if self.reusable and kept is not None:
                new_part(self.snapshot, table, part).hardlink_to(part_path(self.reusable, table, kept))

    def new_parts(self, table: str) -> list[int]:
        """The parts that are not shared with an earlier snapshot."""
        return [part for part, path in enumerate(parts(self.snapshot, table)) if path.stat().st_nlink == 1]

    def in_threads(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(threaded(function, items, self.workers))


def threaded(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Like `map`, but takes items only as workers come free, so that a stream of them stays bounded."""
    pool = ThreadPoolExecutor(workers)
    try:
        running = []
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > workers:
                yield running.pop(0).result()
        for future in running:
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
