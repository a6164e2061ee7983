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

from cratehouse.common import crates_io, shipped
from cratehouse.common.database import Connection, copy_to, read_files, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL, is_remote
from cratehouse.common.parallel import raise_if_stopped
from cratehouse.common.terminal import log, progress
from cratehouse.ingest.dump.csv_files import FILES
from cratehouse.ingest.inputs import SideInput
from cratehouse.models.row_tests import key_and_reference_tests
from cratehouse.parsing.postgres_csv import read_csv, schema_of
from cratehouse.sources.archives import ZIP_MAGIC, unpack
from cratehouse.sources.download import download, remote_fingerprint
from cratehouse.sources.files import fingerprint
from cratehouse.warehouse.layout import new_part
from cratehouse.warehouse.schema.dump import DUMP_TABLES

_CSV_PATH = re.compile(r"(?:^|/)data/(?P<name>\w+)\.csv$")


class Dump(SideInput):
    """The crates.io database dump, as a local archive or at a URL."""

    option = "dump"
    tables = DUMP_TABLES

    def fetch(self) -> str:
        self.address = crates_io.DUMP if self.location == OFFICIAL else self.location
        self.path = None if is_remote(self.location) else self.data.root / self.location
        if not self.path:
            return remote_fingerprint(self.address)
        if not self.path.is_file():
            problem = "is not a file" if self.path.exists() else "does not exist"
            raise CratehouseError(f"The dump {self.path} {problem}. Give --dump the path or URL of db-dump.tar.gz.")
        return f"{self.location} {fingerprint(self.path.stat())}"

    def write_tables(self, db: Connection) -> str:
        (folder := self.staging.work / "dump").mkdir(exist_ok=True)
        with self.path.open("rb") if self.path else _downloaded(self.address, folder) as stream:
            found = _extract(self.address, stream, folder)
        db.execute("SET VARIABLE found_files = ?", [list(found)])
        for name in FILES:
            db.execute(f"CREATE VIEW {name} AS FROM {read_files([folder / f'{name}.parquet'])}")
        if orphans := scalar(db, "SELECT count(*) FROM versions ANTI JOIN crates ON crates.id = crate_id"):
            log.warning(f"{orphans:,} rows of versions.csv belong to no crate of the dump, and are left out.")
        for table in self.tables:
            raise_if_stopped()
            path, query = new_part(self.staging.snapshot, table.name), shipped.query(f"dump/{table.name}")
            copy_to(db, f"FROM ({query}) ORDER BY {', '.join(table.key)}", path)
            # Tested here, a repeated key fails only the dump. Later it would fail the whole build.
            db.execute(f"CREATE OR REPLACE VIEW written AS FROM {read_files([path])}")
            [test] = key_and_reference_tests("written", table.key, [])
            if problem := test.run(db)[1]:
                raise CratehouseError(
                    f"The dump {self.address} lists a row twice for `{table.name}`: {problem}. Fetch the dump again."
                )
        shutil.rmtree(folder)
        return f"{found['crates']:,} crates and {found['versions']:,} releases"


@contextmanager
def _downloaded(url: str, folder: Path) -> Iterator[IO[bytes]]:
    """Streams a download. Only a zip file is stored first, because it lists its members at its end."""
    with download(url) as stream:
        if not stream.peek().startswith(ZIP_MAGIC):
            yield stream
            return
        with TemporaryFile(dir=folder) as file:
            shutil.copyfileobj(stream, file)
            file.seek(0)
            yield file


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
