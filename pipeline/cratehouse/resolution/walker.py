"""Runs `internal.lock` over a graph on disk."""

import threading
from pathlib import Path
from typing import ClassVar

import duckdb
import polars as pl

from cratehouse.common.database import JOIN_PLANNERS, open_database, read_files
from cratehouse.models.sql_files import create_macros
from cratehouse.resolution.graph import TABLES
from cratehouse.resolution.search import Search


class Walker:
    """The threads of a process share one, because loading a graph takes 0.4 GB and as long as a batch."""

    _loaded: ClassVar["Walker | None"] = None
    _loading = threading.Lock()

    def __init__(self, graph: Path, memory: int) -> None:
        self.graph = graph
        # The planner cannot size what a search returns, so each join builds on its right side, as written.
        self.db = db = open_database(
            threads=1,
            memory_limit=f"{memory}B",
            temp_directory="",
            disabled_optimizers=JOIN_PLANNERS,
        )
        for name in TABLES:
            db.execute(f"CREATE TABLE {name} AS FROM {read_files([graph / name])}")
        steps = pl.scan_parquet(graph / "steps", glob=False).drop("problem", "dependency")
        Search(steps.collect().rechunk(), pl.read_parquet(graph / "fallbacks", glob=False)).lend_to(db)
        create_macros(db, "resolution/walk")
        # Packages are numbered from 1, so a name is found by position. `order` is the package's place in key order.
        self.names = (
            pl.read_parquet(graph / "packages", columns=["crate", "version"], glob=False)
            .with_columns(order=pl.arg_sort_by("crate", "version").arg_sort())
            .rechunk()
        )

    @classmethod
    def of(cls, graph: Path, memory: int) -> "Walker":
        with cls._loading:
            if not cls._loaded or cls._loaded.graph != graph:
                cls.release()
                cls._loaded = cls(graph, memory)
            return cls._loaded

    @classmethod
    def release(cls) -> None:
        cls._loaded = None

    def lock(self, crates: pl.Series) -> pl.DataFrame:
        try:
            with self.db.cursor() as db:
                db.register("given", crates.to_frame("crate").to_arrow())
                db.execute("CREATE TEMP TABLE batch AS FROM roots SEMI JOIN given USING (crate)")
                locks = db.sql("FROM internal.lock('batch', 'packages', 'steps', 'fallbacks')")
                return pl.DataFrame(locks.to_arrow_table())
        except duckdb.OutOfMemoryException:
            # Lockfiles differ a hundredfold in size, and the large ones come in families.
            if len(crates) < 2:
                raise
        half = len(crates) // 2
        return pl.concat([self.lock(crates[:half]), self.lock(crates[half:])])
