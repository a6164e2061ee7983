"""Opens a file that `export warehouse` wrote: one DuckDB database with the tables' rows and the manifest."""

from pathlib import Path

import duckdb
import msgspec

from cratehouse.common.database import Connection, open_database, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.layout import DataFolder, NamedData
from cratehouse.warehouse.manifest import Manifest

MANIFEST_TABLE, INPUTS_TABLE = "internal.export", "built_from"


def is_exported_file(data: NamedData) -> bool:
    """Tells whether the value of `--data` names an exported file instead of a data folder."""
    root = DataFolder.at(data).root
    return root.is_file() or (root.suffix == ".duckdb" and not root.is_dir())


def read_manifest(path: Path, spill: Path) -> Manifest:
    """Reads the manifest of an exported file, or explains why the file is not one.

    `spill` is DuckDB's `temp_directory`, which must be the same for all connections of a process to one file.
    """
    remedy = "--data takes a data folder, or a file that `cratehouse export warehouse` wrote."
    try:
        # Without `duckdb:` a CSV or Parquet file would open too, as a database with one view.
        db = open_database(f"duckdb:{path}", read_only=True, temp_directory=str(spill))
    except duckdb.Error as error:
        raise CratehouseError(f"Cannot open {path}: {error}\n{remedy}") from error
    try:
        with db:
            return manifest_in(db)
    except (duckdb.Error, msgspec.DecodeError) as error:
        raise CratehouseError(f"{path} is not an exported warehouse. {remedy}") from error


def manifest_in(db: Connection) -> Manifest:
    """Reads the manifest of the exported file that `db` has open."""
    return Manifest.decode(scalar(db, f"SELECT manifest FROM {MANIFEST_TABLE}"), "The exported file")
