"""Gives each connection one `Session`. Nothing of the solver is imported until it is used."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.scans import Scan, whole_table

if TYPE_CHECKING:
    from cratehouse.resolution.session import Session

_lazy_sessions: "WeakKeyDictionary[Connection, LazySession]" = WeakKeyDictionary()


class LazySession:
    def __init__(self, db: Connection, scan: Scan) -> None:
        self._db, self._scan = db.cursor(), scan
        self._lock = threading.Lock()
        self._session: Session | None = None

    @classmethod
    def of(cls, db: Connection, scan: Scan = whole_table) -> "LazySession":
        """The first call for a connection decides where its session reads."""
        if db not in _lazy_sessions:
            _lazy_sessions[db] = cls(db, scan)
        return _lazy_sessions[db]

    @contextmanager
    def use(self) -> Iterator["Session"]:
        from cratehouse.resolution.session import Session

        with self._lock:
            session, self._session = self._session or Session(self._db, self._scan), None
            # Any other failure, such as Ctrl-C, may have left a load half done, so the session is dropped.
            try:
                yield session
            except CratehouseError:
                self._session = session
                raise
            self._session = session
