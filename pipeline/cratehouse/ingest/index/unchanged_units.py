"""Remembers the fingerprints of files that were read again and changed no table.

Such a build publishes nothing, so the snapshot keeps the old fingerprints. If ours are lost, the files are read again.
"""

from contextlib import suppress
from pathlib import Path

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.schema.index import UNITS


def known_units(data: DataFolder, snapshot: Snapshot) -> pl.DataFrame:
    """The latest rows of `internal.units` with which a build arrived at this snapshot's tables."""
    with suppress(OSError, pl.exceptions.PolarsError):
        if pl.read_parquet_metadata(content := _path(data).read_bytes()).get("snapshot") == snapshot.manifest.id:
            return pl.read_parquet(content)
    return UNITS.read(snapshot.path)


def remember_units(data: DataFolder, snapshot: Snapshot, units: pl.DataFrame) -> None:
    with suppress(CratehouseError), replacing(_path(data)) as draft:
        units.write_parquet(draft, compression_level=1, metadata={"snapshot": snapshot.manifest.id})


def _path(data: DataFolder) -> Path:
    return data.state / "units.parquet"
