"""Runs the macros of `sql/semver/` on Polars columns, so that Cargo's rules for versions are written only once."""

import threading

import polars as pl

from cratehouse.common.database import Connection, open_database
from cratehouse.models.sql_files import create_macros

_local = threading.local()


def parse_versions(versions: pl.Series) -> pl.DataFrame:
    query = "SELECT version, semver_key(version) AS version_key, unnest(internal.version_parts(version)) FROM given"
    return _query(query, versions)


def invalid_reqs(reqs: pl.Series) -> list[str]:
    return _query("SELECT req FROM given WHERE NOT internal.is_req(req)", reqs)["req"].to_list()


def invalid_rust_versions(texts: pl.Series) -> list[str]:
    return _query("SELECT text FROM given WHERE rust_version_key(text) IS NULL", texts.alias("text"))["text"].to_list()


def _query(query: str, values: pl.Series) -> pl.DataFrame:
    if not hasattr(_local, "db"):
        _local.db = create_macros(open_database(threads=1), "semver")
    db: Connection = _local.db
    db.register("given", values.unique().to_frame().to_arrow())
    return pl.DataFrame(db.sql(query).to_arrow_table())
