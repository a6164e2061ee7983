"""Opens DuckDB connections, and quotes values, names and paths for use in SQL."""

import re
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from cratehouse.common.errors import WriteError
from cratehouse.common.files import refused_write, writing
from cratehouse.common.signals import handled_by

if TYPE_CHECKING:
    import pyarrow as pa

Connection = duckdb.DuckDBPyConnection


def open_database(path: Path | str = ":memory:", *, read_only: bool = False, **settings: Any) -> Connection:
    """Opens a DuckDB database that works in UTC and never downloads an extension. `settings` are DuckDB's options."""
    # After an internal error in one query, DuckDB refuses all others. Only a file that is being written needs that.
    settings["disable_database_invalidation"] = read_only or path == ":memory:"
    db = duckdb.connect(path, read_only=read_only, config={"autoinstall_known_extensions": False, **settings})
    # DuckDB would take the zone and the calendar from the machine. Cursors inherit only global settings.
    db.execute("SET enable_progress_bar = false; SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    return db


@cache
def _scratch_database() -> Connection:
    return open_database(threads=1)


def scratch_cursor() -> Connection:
    """Returns a cursor for queries that create nothing. It shares one database, as opening another takes 15 ms."""
    return _scratch_database().cursor()


@contextmanager
def interruptible(db: Connection) -> Iterator[Connection]:
    """Lets Ctrl-C and SIGTERM stop the connection's running query within the block, and closes the connection after it.

    When a signal's handler only raises an exception, DuckDB often waits for its threads to finish the query first.
    """
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    raised: list[BaseException] = []

    def interrupt(handler: Callable[..., object], *arguments: object) -> None:
        db.interrupt()
        try:
            handler(*arguments)
        except BaseException as error:
            raised.append(error)
            raise

    with db, handled_by({number: partial(interrupt, old) for number, old in handlers.items() if callable(old)}):
        try:
            yield db
        finally:
            # DuckDB replaces the handler's exception by its own, which the block may take for one query's failure.
            if raised:
                raise raised[-1] from None


@contextmanager
def joins_as_written(db: Connection) -> Iterator[None]:
    """Makes DuckDB run joins in the order in which they are written and hash their right sides, within the block."""
    db.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    try:
        yield
    finally:
        db.execute("RESET disabled_optimizers")


def is_no_fault_of_the_query(error: Exception) -> bool:
    """Tells whether an error comes from Ctrl-C, a refused write or a dead database, and not from the query's SQL.

    Ctrl-C inside the dependency solver, which SQL calls as a Python function, arrives only as text in a DuckDB error.
    """
    is_stopped = isinstance(error, duckdb.InterruptException) or bool(
        re.search("KeyboardInterrupt|^Query interrupted$", str(error))
    )
    return is_stopped or isinstance(error, WriteError | duckdb.FatalException) or bool(refused_write(error))


def literal(text: object) -> str:
    """Returns a text as a SQL string literal. SQL cannot hold a NUL character, so that is spelled `chr(0)`."""
    pieces = ["'" + piece.replace("'", "''") + "'" for piece in str(text).split("\0")]
    return pieces[0] if len(pieces) == 1 else f"({' || chr(0) || '.join(pieces)})"


def quoted(name: str) -> str:
    """Returns a name as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def qualified(name: str) -> str:
    """Quotes a name that may have a schema, such as `internal.records`, part by part."""
    return ".".join(map(quoted, name.split(".")))


def read_files(files: Iterable[Path], *more_options: str) -> str:
    """Returns a call of `read_parquet` that reads exactly these files, whatever characters their paths hold."""
    paths = ", ".join(literal(unglobbed(file)) for file in files)
    return f"read_parquet([{paths}], {', '.join(['hive_partitioning = false', *more_options])})"


def copy_to(db: Connection, query: str, path: Path, *more_options: str) -> None:
    """Writes a query's rows to a Parquet file. `more_options` are further options of DuckDB's COPY."""
    options = ", ".join(
        ["FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, WRITE_BLOOM_FILTER false", *more_options]
    )
    with writing(path):
        db.execute(f"COPY ({query}\n) TO {literal(path)} ({options})")


def scalar(db: Connection, query: str, parameters: object = None) -> Any:
    """Runs a query and returns the first value of its first row."""
    return db.execute(query, parameters).fetchall()[0][0]


def records(db: Connection, query: str, parameters: object = None) -> list[dict[str, Any]]:
    """Runs a query and returns each row as a dictionary keyed by column name."""
    rows = db.execute(query, parameters).fetchall()
    return [dict(zip((column[0] for column in db.description), row, strict=True)) for row in rows]


def query_on(db: Connection, query: str, parameters: object = None, **tables: object) -> "pa.Table":
    """Runs a query that may read these Arrow tables or DataFrames by their names."""
    try:
        for name, table in tables.items():
            db.register(name, table)
        return db.sql(query, params=parameters).to_arrow_table()
    finally:
        for name in tables:
            db.unregister(name)


def unglobbed(path: Path | str) -> str:
    """Escapes `*`, `?` and `[` in a path, which DuckDB would take for a glob pattern."""
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path))
