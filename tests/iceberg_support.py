"""Registers a table's Parquet files with Iceberg as the manual does, without copying them."""

import polars as pl
from pyiceberg.catalog.sql import SqlCatalog


def local_catalog(folder):
    """Makes an Iceberg catalog that keeps its metadata in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    return SqlCatalog("local", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")


def register(name, files, catalog):
    """Creates the Iceberg table `cratehouse.NAME` from Parquet files, and returns it."""
    paths = list(map(str, files))
    catalog.create_namespace_if_not_exists("cratehouse")
    table = catalog.create_table(f"cratehouse.{name}", pl.scan_parquet(paths).head(0).collect().to_arrow().schema)
    table.add_files(paths)
    return table
