"""Fills the metadata tables from `db-dump.tar.gz`, in one pass over the archive."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow.parquet as pq

from cratehouse.dump.download import download, remote_fingerprint
from cratehouse.dump.files import FILES
from cratehouse.dump.postgres_csv import read_csv, schema_of
from cratehouse.dump.queries import ORPHANED_VERSIONS, table_queries
from cratehouse.dump.tables import DUMP_TABLES
from cratehouse.engine import Connection, copy_to, read_files, scalar
from cratehouse.errors import CratehouseError
from cratehouse.layout import new_part
from cratehouse.request import is_url
from cratehouse.schema import Table
from cratehouse.side_inputs import SideInput
from cratehouse.sources.archives import Members, unpack
from cratehouse.sources.files import fingerprint
from cratehouse.terminal import log, progress

_CSV_PATH = re.compile(r"(?:^|/)data/(?P<name>\w+)\.csv$")


class Dump(SideInput):
    option = "dump"
    tables = DUMP_TABLES

    def _find_fingerprint(self, location: str) -> str:
        if is_url(location):
            return remote_fingerprint(location)
        path = self.data.root / location
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise CratehouseError(f"The dump {path} {problem}. Give --dump the path or URL of db-dump.tar.gz.")
        return f"{location} {fingerprint(path.stat())}"

    def _write_tables(self, location: str) -> str:
        folder = self.staging.work / "dump"
        folder.mkdir(exist_ok=True)
        if is_url(location):
            with download(location) as (stream, self.fingerprint):
                found = _extract(location, stream, folder)
        else:
            with (self.data.root / location).open("rb") as stream:
                found = _extract(location, stream, folder)
        with self.staging.open_database() as db:
            for name in FILES:
                db.execute(f"CREATE VIEW {name} AS FROM {read_files([folder / f'{name}.parquet'])}")
            if orphans := scalar(db, ORPHANED_VERSIONS):
                log.warning(f"{orphans:,} rows of versions.csv belong to no crate of the dump, and are left out.")
            queries = table_queries(found)
            for table in self.tables:
                path = new_part(self.staging.snapshot, table.name)
                copy_to(db, f"FROM ({queries[table.name]}) ORDER BY {', '.join(table.key)}", path)
                _refuse_repeats(db, location, table, path)
        shutil.rmtree(folder)
        return f"{found['crates']:,} crates and {found['versions']:,} releases"


def _refuse_repeats(db: Connection, location: str, table: Table, path: Path) -> None:
    query = f"SELECT {', '.join(table.key)} FROM {read_files([path])} GROUP BY ALL HAVING count(*) > 1 LIMIT 1"
    for key in db.execute(query).fetchall():
        raise CratehouseError(
            f"The dump {location} lists {' '.join(map(str, key))} twice for `{table.name}`. Fetch the dump again."
        )


def _extract(location: str, stream: IO[bytes], folder: Path) -> dict[str, int]:
    """Writes the wanted columns of each file as Parquet. Returns the row counts of the files that the dump has."""
    found = _spill_members(unpack(location, stream), folder)
    absent = [name for name in FILES if name not in found]
    if needed := [f"data/{name}.csv" for name in absent if FILES[name].needed]:
        raise CratehouseError(
            f"The dump {location} lacks {', '.join(needed)}, so nothing was published. "
            "Check that it is the crates.io db-dump.tar.gz."
        )
    for name in absent:
        log.warning(f"The dump lacks data/{name}.csv, so what comes from it is NULL.")
        _spill(name, [], folder)
    return found


def _spill_members(members: Members, folder: Path) -> dict[str, int]:
    found = {}
    for path, content in members:
        place = _CSV_PATH.search(path)
        if not place or (name := place["name"]) not in FILES:
            continue
        if name in found:
            raise CratehouseError(f"{path} is the archive's second {name}.csv. Give --dump one dump.")
        found[name] = _spill(name, read_csv(path, content, FILES[name].columns), folder)
    return found


def _spill(name: str, batches: Iterable[pl.DataFrame], folder: Path) -> int:
    schema = pl.DataFrame(schema=schema_of(FILES[name].columns)).to_arrow().schema
    count = 0
    with pq.ParquetWriter(folder / f"{name}.parquet", schema) as writer, progress(f"rows of {name}.csv") as advance:
        for batch in batches:
            writer.write_table(batch.to_arrow())
            advance(len(batch))
            count += len(batch)
    return count
