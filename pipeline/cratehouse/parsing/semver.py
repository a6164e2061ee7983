"""Runs the macros of `sql/semver/` on Polars columns, so that Cargo's rules for versions are written only once."""

from functools import cache
from threading import Lock

import msgspec
import polars as pl

from cratehouse.common.database import Connection, literal, open_database
from cratehouse.models.sql_files import create_macros

# Planning one of these takes ten times as long as running it for a partition, so each is prepared once.
_QUERIES = {
    "versions": "SELECT text AS version, semver_key(text) AS version_key, unnest(internal.version_parts(text)) FROM {}",
    "invalid_reqs": "SELECT text FROM {} WHERE NOT internal.is_req(text)",
    "invalid_rust_versions": "SELECT text FROM {} WHERE rust_version_key(text) IS NULL",
}
_GIVEN = """(SELECT unnest(from_json($1::TEXT, '["TEXT"]')) AS text)"""
_in_use = Lock()


def parse_versions(versions: pl.Series) -> pl.DataFrame:
    return _query("versions", versions)


def invalid_reqs(reqs: pl.Series) -> list[str]:
    return _query("invalid_reqs", reqs)["text"].to_list()


def invalid_rust_versions(texts: pl.Series) -> list[str]:
    return _query("invalid_rust_versions", texts)["text"].to_list()


@cache
def _database() -> Connection:
    """It has no threads of its own, so each query runs in the thread that asks."""
    db = create_macros(open_database(threads=1), "semver")
    for name, query in _QUERIES.items():
        db.execute(f"PREPARE {name} AS {query.format(_GIVEN)}")
    return db


def _query(name: str, values: pl.Series) -> pl.DataFrame:
    given = literal(msgspec.json.encode(values.unique().to_list()).decode())
    with _in_use:
        return pl.DataFrame(_database().sql(f"EXECUTE {name}({given})").to_arrow_table())
