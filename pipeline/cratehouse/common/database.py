"""DuckDB connections, and text made safe to stand in SQL."""

import re
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from cratehouse.common.errors import WriteError
from cratehouse.common.files import refused_write, writing

Connection = duckdb.DuckDBPyConnection

# With these optimizers disabled, each join runs as written and hashes its right side.
JOIN_PLANNERS = "join_order,build_side_probe_side"


def open_database(path: Path | str = ":memory:", *, read_only: bool = False, **settings: Any) -> Connection:
    # By default an internal error in one query, such as a user's model, ends the database. That guards a file's writes.
    settings["disable_database_invalidation"] = read_only or path == ":memory:"
    db = duckdb.connect(path, read_only=read_only, config={"autoinstall_known_extensions": False, **settings})
    # DuckDB would take the zone and the calendar from the machine. Cursors inherit only global settings.
    db.execute("SET enable_progress_bar = false; SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    return db


@contextmanager
def interruptible(db: Connection) -> Iterator[Connection]:
    """Closes the connection at the end, and lets Ctrl-C and SIGTERM stop its query.

    When a signal's handler merely raises, DuckDB often waits for its threads to finish the query first.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if in_main_thread}

    def interrupt(handler: Callable[..., object], *arguments: object) -> None:
        db.interrupt()
        try:
            handler(*arguments)
        except BaseException as error:
            raised.append(error)
            raise

    raised: list[BaseException] = []
    with db:
        try:
            for number, handler in handlers.items():
                if callable(handler):
                    signal.signal(number, partial(interrupt, handler))
            yield db
        except Exception:
            # DuckDB puts an error of its own in the place of the handler's.
            if raised:
                raise raised[-1] from None
            raise
        else:
            # The block may have taken that error for the failure of one query, and gone on.
            if raised:
                raise raised[-1]
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


@contextmanager
def joins_as_written(db: Connection) -> Iterator[None]:
    db.execute(f"SET disabled_optimizers = '{JOIN_PLANNERS}'")
    try:
        yield
    finally:
        db.execute("RESET disabled_optimizers")


def is_no_fault_of_the_query(error: Exception) -> bool:
    """Ctrl-C and a full disk are no fault of a model. DuckDB wraps an interruption that arrives inside the solver."""
    is_stopped = isinstance(error, duckdb.InterruptException) or "KeyboardInterrupt" in str(error)
    return is_stopped or isinstance(error, WriteError | duckdb.FatalException) or bool(refused_write(error))


def literal(text: object) -> str:
    """SQL text cannot hold a NUL, so one is spelled `chr(0)`."""
    pieces = ["'" + piece.replace("'", "''") + "'" for piece in str(text).split("\0")]
    return pieces[0] if len(pieces) == 1 else f"({' || chr(0) || '.join(pieces)})"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def qualified(name: str) -> str:
    return ".".join(map(quoted, name.split(".")))


def read_files(files: Iterable[Path]) -> str:
    """A table function over these Parquet files, whatever characters their folders' names hold."""
    paths = ", ".join(literal(unglobbed(file)) for file in files)
    return f"read_parquet([{paths}], hive_partitioning = false)"


def copy_to(db: Connection, query: str, path: Path, *more_options: str) -> None:
    options = ", ".join(
        ["FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, WRITE_BLOOM_FILTER false", *more_options]
    )
    with writing(path):
        db.execute(f"COPY ({query}\n) TO {literal(path)} ({options})")


def scalar(db: Connection, query: str, parameters: object = None) -> Any:
    return db.execute(query, parameters).fetchall()[0][0]


def records(db: Connection, query: str, parameters: object = None) -> list[dict[str, Any]]:
    """Each row by the names of its columns."""
    rows = db.execute(query, parameters).fetchall()
    return [dict(zip((column[0] for column in db.description), row, strict=True)) for row in rows]


def unglobbed(path: Path) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path))
