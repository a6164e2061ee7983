"""Remembers the fingerprints of index files that seemed changed, were read again, and changed no table.

Such a build publishes no snapshot, so the new fingerprints are saved in `state/`, to spare the next build that reading.
If they are lost, the files are only read once more.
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
    """Returns the fingerprint of each index file or archive, by which a build tells whether to read it again.

    They are the snapshot's own, unless a later build saved newer ones after finding that no table had changed.
    """
    with suppress(OSError, pl.exceptions.PolarsError):
        if pl.read_parquet_metadata(content := _path(data).read_bytes()).get("snapshot") == snapshot.manifest.id:
            return pl.read_parquet(content)
    return UNITS.read(snapshot.path)


def remember_units(data: DataFolder, snapshot: Snapshot, units: pl.DataFrame) -> None:
    with suppress(CratehouseError), replacing(_path(data)) as draft:
        units.write_parquet(draft, compression_level=1, metadata={"snapshot": snapshot.manifest.id})


def _path(data: DataFolder) -> Path:
    return data.state / "units.parquet"
