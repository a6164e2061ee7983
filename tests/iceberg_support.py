"""Registers a table's Parquet files with Iceberg as a user would, without copying them."""

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io import load_file_io


def local_catalog(folder, **properties):
    """Makes an Iceberg catalog that keeps its metadata in `folder`. `properties` may say how to reach a store."""
    folder.mkdir(parents=True, exist_ok=True)
    return SqlCatalog("local", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}", **properties)


def register(name, files, catalog):
    """Creates the Iceberg table `cratehouse.NAME` from Parquet files, given by path or URL, and returns it."""
    files = list(map(str, files))
    with load_file_io(catalog.properties, files[0]).new_input(files[0]).open() as first:
        # DuckDB marks a column as required in a file where it knows of no NULL, which the next file may have.
        schema = pa.schema(column.with_nullable(True) for column in pq.read_schema(first))
    catalog.create_namespace_if_not_exists("cratehouse")
    table = catalog.create_table(f"cratehouse.{name}", schema)
    table.add_files(files)
    return table
