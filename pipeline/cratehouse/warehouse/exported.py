"""A warehouse as one file, which `export warehouse` writes. It holds its tables' rows, and its own manifest."""

import os
from pathlib import Path

import duckdb
import msgspec

from cratehouse.common.database import Connection, open_database, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest

MANIFEST_TABLE, INPUTS_TABLE = "internal.export", "built_from"


def is_exported_file(data: str | os.PathLike[str] | None) -> bool:
    root = DataFolder.at(data).root
    return root.is_file() or (root.suffix == ".duckdb" and not root.is_dir())


def open_exported(path: Path, spill: Path) -> Connection:
    remedy = "--data takes a data folder, or a file that `cratehouse export warehouse` wrote."
    try:
        # Without `duckdb:` a CSV or Parquet file would open too, as a database with one view.
        db = open_database(f"duckdb:{path}", read_only=True, temp_directory=str(spill))
    except duckdb.Error as error:
        raise CratehouseError(f"Cannot open {path}: {error}\n{remedy}") from error
    try:
        manifest_in(db)
    except (duckdb.Error, msgspec.DecodeError, CratehouseError) as error:
        db.close()
        cause = error if isinstance(error, CratehouseError) else f"{path} is not an exported warehouse. {remedy}"
        raise CratehouseError(cause) from error
    return db


def manifest_in(db: Connection) -> Manifest:
    return Manifest.decode(scalar(db, f"SELECT manifest FROM {MANIFEST_TABLE}"), "The exported file")
