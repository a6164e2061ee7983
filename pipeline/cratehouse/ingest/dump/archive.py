"""Fills the metadata tables from `db-dump.tar.gz`, in one pass over the archive."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import polars as pl
import pyarrow.parquet as pq

from cratehouse.common import crates_io
from cratehouse.common.database import Connection, copy_to, read_files, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL, is_remote
from cratehouse.common.terminal import log, progress
from cratehouse.ingest.dump.csv_files import FILES
from cratehouse.ingest.dump.queries import ORPHANED_VERSIONS, table_queries
from cratehouse.ingest.optional_input import OptionalInput
from cratehouse.parsing.postgres_csv import read_csv, schema_of
from cratehouse.sources.archives import ZIP_MAGIC, unpack
from cratehouse.sources.download import download, remote_fingerprint
from cratehouse.sources.files import fingerprint
from cratehouse.warehouse.layout import DataFolder, new_part
from cratehouse.warehouse.schema.dump import DUMP_TABLES
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging

_CSV_PATH = re.compile(r"(?:^|/)data/(?P<name>\w+)\.csv$")


class Dump(OptionalInput):
    option = "dump"
    tables = DUMP_TABLES

    def __init__(self, location: str, data: DataFolder) -> None:
        self.location = crates_io.DUMP if location == OFFICIAL else location
        self.path = None if is_remote(location) else data.root / location
        if not self.path:
            self.fingerprint = remote_fingerprint(self.location)
        elif self.path.is_file():
            self.fingerprint = f"{location} {fingerprint(self.path.stat())}"
        else:
            problem = "is not a file" if self.path.exists() else "does not exist"
            raise CratehouseError(f"The dump {self.path} {problem}. Give --dump the path or URL of db-dump.tar.gz.")

    def write_tables(self, staging: Staging) -> str:
        location, folder = self.location, staging.work / "dump"
        folder.mkdir(exist_ok=True)
        with self.path.open("rb") if self.path else _downloaded(location, folder) as stream:
            found = _extract(location, stream, folder)
        with staging.open_database() as db:
            for name in FILES:
                db.execute(f"CREATE VIEW {name} AS FROM {read_files([folder / f'{name}.parquet'])}")
            if orphans := scalar(db, ORPHANED_VERSIONS):
                log.warning(f"{orphans:,} rows of versions.csv belong to no crate of the dump, and are left out.")
            queries = table_queries(found)
            for table in self.tables:
                path = new_part(staging.snapshot, table.name)
                copy_to(db, f"FROM ({queries[table.name]}) ORDER BY {', '.join(table.key)}", path)
                _refuse_repeats(db, location, table, path)
        shutil.rmtree(folder)
        return f"{found['crates']:,} crates and {found['versions']:,} releases"


@contextmanager
def _downloaded(url: str, folder: Path) -> Iterator[IO[bytes]]:
    """A zip file lists its members at its end, so it alone is stored before it is read."""
    with download(url) as stream:
        if not stream.peek().startswith(ZIP_MAGIC):
            yield stream
            return
        with TemporaryFile(dir=folder) as file:
            shutil.copyfileobj(stream, file)
            file.seek(0)
            yield file


def _refuse_repeats(db: Connection, location: str, table: Table, path: Path) -> None:
    query = f"SELECT {', '.join(table.key)} FROM {read_files([path])} GROUP BY ALL HAVING count(*) > 1 LIMIT 1"
    for key in db.execute(query).fetchall():
        raise CratehouseError(
            f"The dump {location} lists {' '.join(map(str, key))} twice for `{table.name}`. Fetch the dump again."
        )


def _extract(location: str, stream: IO[bytes], folder: Path) -> dict[str, int]:
    """Writes the wanted columns of each file as Parquet. Returns the row counts of the files that the dump has."""
    found = {}
    for _, path, content, *_ in unpack(location, location, stream):
        if (place := _CSV_PATH.search(path)) and (file := FILES.get(name := place["name"])):
            if name in found:
                raise CratehouseError(f"{path} is the archive's second {name}.csv. Give --dump one dump.")
            found[name] = _write_parquet(name, read_csv(path, content, file.columns, file.largest_record), folder)
    absent = [name for name in FILES if name not in found]
    if needed := [f"data/{name}.csv" for name in absent if FILES[name].needed]:
        raise CratehouseError(
            f"The dump {location} lacks {', '.join(needed)}, so nothing was published. "
            "Check that it is the crates.io db-dump.tar.gz."
        )
    for name in absent:
        log.warning(f"The dump lacks data/{name}.csv, so what comes from it is NULL.")
        _write_parquet(name, [], folder)
    return found


def _write_parquet(name: str, batches: Iterable[pl.DataFrame], folder: Path) -> int:
    schema = pl.DataFrame(schema=schema_of(FILES[name].columns)).to_arrow().schema
    count = 0
    # The file is read once, so dictionaries and statistics would cost more time than they save.
    writer = pq.ParquetWriter(folder / f"{name}.parquet", schema, use_dictionary=False, write_statistics=False)
    with writer, progress(f"rows of {name}.csv") as advance:
        for batch in batches:
            writer.write_table(batch.to_arrow())
            advance(len(batch))
            count += len(batch)
    return count
