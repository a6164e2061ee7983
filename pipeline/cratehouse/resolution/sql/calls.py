"""Connects a DuckDB connection's SQL functions to one `Resolver`, and lets `interrupt` stop that resolver."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from cratehouse.common.database import Connection
from cratehouse.resolution.model import Partitions

if TYPE_CHECKING:
    from cratehouse.resolution.resolver import Resolver


class Calls:
    """Answers the solver's SQL functions for one connection.

    DuckDB calls them from any of its threads, and they take turns at one `Resolver`.
    """

    def __init__(
        self, db: Connection, cursor: Connection, partitions: Partitions | None, install: Callable[[Connection], None]
    ) -> None:
        """Takes over `db`.

        The resolver will read through `cursor`, and `install` gives a new cursor the same macros.
        """
        self._cursor, self._partitions, self.install = cursor, partitions, install
        self._turn = threading.Lock()
        self._resolver: Resolver | None = None
        # How often the connection was interrupted, and how often it had been when the running call began.
        self._interruptions = self._interruptions_before = 0
        # A cursor must get the solver too, and `interrupt` must reach it. DuckDB has no hook for either, its methods
        # cannot be replaced on one connection, and `attach` is handed a connection that already exists.
        db.__class__ = _ConnectionWithSolver
        _calls[db] = self

    def answer(self, macro: str, arguments: Any) -> Any:
        """Returns the rows of `macro` for a column of each argument. The first call loads the solver."""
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
        """Stops the call that is running, and those that wait for their turn."""
        self._interruptions += 1

    def _check(self) -> None:
        if self._interruptions != self._interruptions_before:
            raise KeyboardInterrupt


class _ConnectionWithSolver(Connection):
    """A DuckDB connection whose cursors have the solver too, and whose `interrupt` reaches the solver."""

    __slots__ = ()

    def cursor(self) -> Connection:
        """Returns a cursor with the solver's macros. They are temporary, so a plain cursor would not see them."""
        _calls[self].install(cursor := super().cursor())
        return cursor

    duplicate = cursor

    def interrupt(self) -> None:
        _calls[self].interrupt()
        super().interrupt()


_calls: WeakKeyDictionary[Connection, Calls] = WeakKeyDictionary()
