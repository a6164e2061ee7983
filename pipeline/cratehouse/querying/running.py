"""Helps to run a user's SQL: fills in its parameters, shows its progress, and stops it on Ctrl-C."""

import select
import signal
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Thread

import duckdb
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import console

_SECONDS_BEFORE_A_BAR = 1.0


def values_for(statement: duckdb.Statement, parameters: Mapping[str, str]) -> dict[str, str]:
    """Picks the `--param` values that a statement uses, since DuckDB refuses one that is not used.

    The keys of `parameters` are in lower case, and the statement may spell them in any case.
    """
    for name in sorted(statement.named_parameters):
        if name.lower() not in parameters:
            raise CratehouseError(f"The query uses ${name}. Give its value with --param {name}=VALUE.")
    return {name: parameters[name.lower()] for name in statement.named_parameters}


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns DuckDB's errors into `CratehouseError`, and an interrupted query into `KeyboardInterrupt`."""
    try:
        yield
    except duckdb.Error as error:
        raise CratehouseError(str(error)) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from error
        raise


@contextmanager
def watched(db: Connection) -> Iterator[None]:
    """Stops the block's query on a signal, and on a terminal draws its progress after a second.

    Left alone, DuckDB draws its bar on standard output, misses a signal while it starts a stream, and lets its other
    threads go on after one.
    """
    if console.is_terminal:
        db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    watching, signalling = socket.socketpair()
    signalling.setblocking(False)
    watcher = Thread(target=_watch, args=(db, watching))
    watcher.start()
    before = signal.set_wakeup_fd(signalling.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        signalling.close()
        watcher.join()


def _watch(db: Connection, signals: socket.socket) -> None:
    """Interrupts the query on a signal, and draws its progress. It runs in a thread until `signals` is closed.

    Each signal arrives on that socket as one byte.
    """
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("query", total=None)
    with signals:
        while True:
            if select.select([signals], [], [], 0.1)[0]:
                if not (received := signals.recv(64)):
                    break
                if signal.SIGINT in received or signal.SIGTERM in received:
                    db.interrupt()
            elif console.is_terminal and (bar.tasks[0].elapsed or 0) > _SECONDS_BEFORE_A_BAR:
                bar.start()
                # DuckDB gives a negative number where it has no estimate.
                if (percent := db.query_progress()) > 0:
                    bar.update(task, total=100, completed=min(percent, 99))
    if bar.live.is_started:
        bar.stop()
