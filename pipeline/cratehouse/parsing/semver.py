"""Runs the macros of `sql/semver/` on Polars columns, so that Cargo's rules for versions are written only once."""

from functools import cache
from threading import Lock

import msgspec
import polars as pl

from cratehouse.common.database import Connection, literal, open_database
from cratehouse.common.shipped import query
from cratehouse.models.sql_files import create_macros

_in_use = Lock()


def parse_versions(versions: pl.Series) -> pl.DataFrame:
    """Returns a row for each distinct version, with its `version_key` and its parts."""
    return _execute("versions", versions)


def invalid_reqs(reqs: pl.Series) -> list[str]:
    return _execute("invalid_reqs", reqs)["text"].to_list()


def invalid_rust_versions(texts: pl.Series) -> list[str]:
    return _execute("invalid_rust_versions", texts)["text"].to_list()


@cache
def _database() -> Connection:
    """Returns a database with the semver macros and the prepared statements that call them.

    It has no threads of its own, so each query runs in the thread that asks.
    """
    return create_macros(open_database(threads=1), "semver").execute(query("parsing/prepare_semver"))


def _execute(name: str, values: pl.Series) -> pl.DataFrame:
    given = literal(msgspec.json.encode(values.unique().to_list()).decode())
    with _in_use:
        return pl.DataFrame(_database().sql(f"EXECUTE {name}({given})").to_arrow_table())
