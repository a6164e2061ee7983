"""The rule: keep the three newest snapshots, and any older one for as long as a connection has its catalog open."""

from pathlib import Path
from weakref import WeakKeyDictionary

import duckdb

from cratehouse.common.database import Connection
from cratehouse.warehouse import locks, snapshots
from cratehouse.warehouse.layout import DataFolder

KEPT = 3

# A process cannot see its own file locks, so it keeps a list.
own_connections: WeakKeyDictionary[Connection, Path] = WeakKeyDictionary()


def prune(data: DataFolder, published: Path) -> None:
    in_use = {published} | {snapshot for db, snapshot in list(own_connections.items()) if _is_alive(db)}
    for snapshot in snapshots.retained(data)[:-KEPT]:
        if snapshot not in in_use and not any(map(locks.is_open, snapshot.glob("catalog-*.duckdb"))):
            snapshots.discard(data, snapshot)


def _is_alive(db: Connection) -> bool:
    try:
        db.cursor().close()
    except duckdb.ConnectionException:
        return False
    return True
