"""The snapshot that a build is writing. No reader sees it before it is published."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from cratehouse.common.database import Connection, interruptible, open_database, read_files
from cratehouse.common.parallel import cores

# What a stage put into the staged snapshot: for each table, the numbers of the parts that differ from the previous
# snapshot's. A table that is not partitioned has the one part 0.
Written = dict[str, frozenset[int]]

# A thread that normalizes a partition or resolves a batch needs about this much.
_MEMORY_PER_WORKER = 700 * 10**6


@dataclass(frozen=True)
class Staging:
    snapshot: Path
    # For files that only this build needs.
    work: Path
    memory: int

    @property
    def workers(self) -> int:
        """One more than the cores, because a worker often waits for Python's lock."""
        return max(1, min(cores() + 1, self.memory // _MEMORY_PER_WORKER))

    def open_database(self) -> AbstractContextManager[Connection]:
        """DuckDB gets half of the budget, because it undercounts and because Python, Polars and Arrow need room too."""
        threads, spill = min(cores(), self.workers), str(self.work / "spill")
        db = open_database(memory_limit=f"{self.memory // 2}B", threads=threads, temp_directory=spill)
        return interruptible(db)


def whole_table(changed: bool) -> frozenset[int]:
    """The entry of `Written` for a table that is not partitioned."""
    return frozenset([0] if changed else [])


def crates_listed_in(files: list[Path]) -> str:
    """A query for the column `crate` of these files, of which there may be none."""
    return f"SELECT crate FROM {read_files(files)}" if files else "SELECT '' AS crate LIMIT 0"
