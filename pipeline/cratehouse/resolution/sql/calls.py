"""Lends one `Resolver` to the calls that a connection's queries make, and lets an interruption reach it."""

import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from cratehouse.common.database import Connection
from cratehouse.resolution.model import Partitions

if TYPE_CHECKING:
    from cratehouse.resolution.resolver import Resolver


class Calls:
    """DuckDB calls from any of its threads, and they take turns."""

    def __init__(
        self, db: Connection, cursor: Connection, partitions: Partitions | None, install: Callable[[Connection], None]
    ) -> None:
        """The resolver reads through `cursor`. `install` gives a new cursor of `db` the same macros."""
        self._cursor, self._partitions, self.install = cursor, partitions, install
        self._turn = threading.Lock()
        self._resolver: Resolver | None = None
        # How often the connection was interrupted, and how often it had been when the running call began.
        self._interruptions = self._interruptions_before = 0
        # DuckDB has no way to make a connection of a subclass, and no hook for a new cursor.
        db.__class__ = _ConnectionWithSolver
        _calls[db] = self
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _on_ctrl_c)

    def answer(self, macro: str, arguments: Any) -> Any:
        from cratehouse.resolution.resolver import Resolver
        from cratehouse.resolution.sql.functions import answer

        before = self._interruptions
        with self._turn:
            self._interruptions_before = before
            self._check()
            # An exception, such as Ctrl-C, may leave a load half done. The resolver is then not used again.
            resolver, self._resolver = self._resolver or Resolver(self._cursor, self._partitions, self._check), None
            rows = answer(resolver, macro, arguments)
            self._resolver = resolver
        return rows

    def interrupt(self) -> None:
        self._interruptions += 1

    def _check(self) -> None:
        if self._interruptions != self._interruptions_before:
            raise KeyboardInterrupt


class _ConnectionWithSolver(Connection):
    __slots__ = ()

    def cursor(self) -> Connection:
        """A cursor is a connection of its own, and would not see the temporary macros of this one."""
        _calls[self].install(cursor := super().cursor())
        return cursor

    duplicate = cursor

    def interrupt(self) -> None:
        _calls[self].interrupt()
        super().interrupt()


_calls: WeakKeyDictionary[Connection, Calls] = WeakKeyDictionary()


def _on_ctrl_c(number: int, frame: Any) -> None:
    """Python's own handler reaches only the main thread, and DuckDB would wait for the solver in another."""
    for calls in list(_calls.values()):
        calls.interrupt()
    signal.default_int_handler(number, frame)
