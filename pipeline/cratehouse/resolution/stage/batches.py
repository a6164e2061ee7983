"""Resolves the crates in some alphabetical ranges and writes their Parquet files. It can run in another process."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock

from cratehouse.common.parallel import Lender, cores
from cratehouse.resolution.engine.solver import Member, Root, Solver
from cratehouse.resolution.platforms import Platforms
from cratehouse.resolution.stage.tables import tables_of, write_part
from cratehouse.resolution.store.arrays import Arrays

_making_solvers = Lock()


@dataclass(frozen=True)
class SolverBatch:
    """The work of one thread or one Dask task: resolving the crates in a few alphabetical ranges of names."""

    # For each partition, the numbers in the registry of the releases to solve, in the order of their crates.
    parts: dict[int, list[int]]
    # Holds every crate that the roots can lead to.
    registry: Path
    compiled: bool
    snapshot: Path


def solve_batch(batch: SolverBatch) -> int:
    with _making_solvers:
        solvers = idle_solvers(batch.registry, batch.compiled)
    for part, releases in batch.parts.items():
        with solvers.lent() as solver:
            results = list(solver.solve([Root([Member(release)]) for release in releases], built_for=Platforms()))
        write_part(tables_of(results), batch.snapshot, part)
    return sum(map(len, batch.parts.values()))


@lru_cache(maxsize=1)
def idle_solvers(registry: Path, compiled: bool) -> Lender[Solver]:
    """A pool with a solver for each core. The batches of a process share it, as a solver takes a second to warm up."""
    opened = Arrays.open(registry)
    return Lender(Solver(opened, _refuse_to_load, compiled=compiled) for _ in range(cores()))


def _refuse_to_load(crates: list[str]) -> None:
    raise AssertionError(f"The registry of a batch lacks {crates}.")
