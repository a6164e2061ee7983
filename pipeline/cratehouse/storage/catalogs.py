"""Writes the catalog that a snapshot has in a store, and points a copy of it at the place where its files are."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from cratehouse.common.database import Connection, literal, unglobbed
from cratehouse.common.files import writing
from cratehouse.warehouse import catalog
from cratehouse.warehouse.manifest import Snapshot
from cratehouse.warehouse.stored_files import FILES, MACRO

# The name of that catalog in a folder on this machine that holds the snapshot.
STORED_CATALOG = "catalog.duckdb"


def write_stored_catalog(path: Path, snapshot: Snapshot) -> None:
    """Creates a catalog whose views name their files by checksum alone, so that it suits any store and any cache."""
    # DuckDB reads a view's first file when the view is created.
    with TemporaryDirectory(prefix="cratehouse-") as folder, writing(path), catalog.opened(path) as db:
        Path(folder, FILES).mkdir()
        for checksum, file in {part.sha256: part.file for part in snapshot.manifest.parts}.items():
            Path(folder, FILES, f"{checksum}.parquet").symlink_to(snapshot.path / file)
        db.execute("CREATE SCHEMA internal")
        define_files(db, paths_below(folder), folder)
        ours, users = (
            [entry for entry in snapshot.manifest.entries if entry.is_users == kind] for kind in (False, True)
        )
        db.begin()
        catalog.define(db, ours, snapshot.path, stored=True)
        db.commit()
        catalog.define(db, users, snapshot.path, stored=True)
        db.execute("CHECKPOINT")


def copy_for_address(stored: Path, target: Path, address: str) -> None:
    """Copies a stored catalog, so that its views read the files below the URL `address`."""
    with writing(target):
        shutil.copyfile(stored, target)
        with catalog.opened(target) as db:
            define_files(db, paths_below(address), address)
            db.execute("CHECKPOINT")


def paths_below(address: str) -> str:
    """Returns the SQL that turns `_checksums` into the addresses of those files in the store at `address`."""
    # DuckDB takes no glob pattern in an address for HTTP.
    start = address if address.startswith(("https://", "http://")) else unglobbed(address)
    return (
        f"system.main.list_transform(_checksums, lambda _name: {literal(f'{start}/{FILES}/')} || _name || '.parquet')"
    )


def define_files(db: Connection, paths: str, folder: object) -> None:
    """Tells a stored catalog where its files are. `paths` is SQL that gives their addresses from `_checksums`."""
    db.execute(f"CREATE OR REPLACE MACRO {MACRO}(_checksums) AS {paths}")
    db.execute(f"COMMENT ON MACRO {MACRO} IS 'The addresses of the Parquet files that have these checksums.'")
    catalog.define_folder(db, folder)
