"""DuckDB connections, and text made safe to stand in SQL."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

Connection = duckdb.DuckDBPyConnection

# With these optimizers disabled, each join runs as written and hashes its right side.
JOIN_PLANNERS = "join_order,build_side_probe_side"


def open_database(path: Path | str = ":memory:", *, read_only: bool = False, **settings: Any) -> Connection:
    db = duckdb.connect(path, read_only=read_only, config={"autoinstall_known_extensions": False, **settings})
    db.execute("SET enable_progress_bar = false")
    return db


@contextmanager
def joins_as_written(db: Connection) -> Iterator[None]:
    db.execute(f"SET disabled_optimizers = '{JOIN_PLANNERS}'")
    try:
        yield
    finally:
        db.execute("RESET disabled_optimizers")


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def qualified(name: str) -> str:
    return ".".join(map(quoted, name.split(".")))


def read_files(files: Iterable[Path]) -> str:
    """A table function over these Parquet files, whatever characters their folders' names hold."""
    paths = ", ".join(literal(_unglobbed(file)) for file in files)
    return f"read_parquet([{paths}], hive_partitioning = false)"


def read_folder(folder: Path) -> str:
    return f"read_parquet({literal(_unglobbed(folder) + '/*.parquet')}, hive_partitioning = false)"


def copy_to(db: Connection, query: str, path: Path) -> None:
    options = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, WRITE_BLOOM_FILTER false"
    db.execute(f"COPY ({query}\n) TO {literal(path)} ({options})")


def scalar(db: Connection, query: str, parameters: object = None) -> Any:
    return db.execute(query, parameters).fetchall()[0][0]


def _unglobbed(path: Path) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path))
