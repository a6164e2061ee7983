"""Writes the data folder that stands for the present format version in `fixtures/formats/`.

python tests/stored_folder.py

Run it once for each new format version. A stored folder is never written again.
"""

import tarfile
import tempfile
from pathlib import Path

import duckdb

from cratehouse.warehouse.manifest import FORMAT_VERSION
from support import Warehouse, dep, release, write_index

FORMATS = Path(__file__).parent / "fixtures" / "formats"
APP, GONE = release("app", "1.0.0", dep("log")), release("gone")
BEFORE = [APP, GONE, release("log", "1.0.0")]
AFTER = [APP, release("log", "1.0.0", yanked=True), release("log", "1.1.0")]


def write(data):
    for records in (BEFORE, AFTER):
        Warehouse(data).build(write_index(data / "raw", records))
    with duckdb.connect(data / "warehouse.duckdb") as db:
        db.execute("CREATE TABLE notes AS SELECT 'mine' AS note")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        tarfile.open(FORMATS / f"{FORMAT_VERSION}.tar.xz", "x:xz") as tar,
    ):
        write(Path(folder) / "data")
        tar.add(Path(folder) / "data", "data")
