"""The rule: keep the three newest snapshots, and any older one for as long as a connection has its catalog open."""

from pathlib import Path

from cratehouse.warehouse import locks, snapshots
from cratehouse.warehouse.layout import DataFolder

KEPT = 3


def prune(data: DataFolder, published: Path) -> None:
    for snapshot in snapshots.retained(data)[:-KEPT]:
        if snapshot != published and not any(map(locks.is_open, snapshot.glob("catalog-*.duckdb"))):
            snapshots.discard(data, snapshot)
