"""The fingerprint of our code. Work is reused only while it stays the same."""

import hashlib
from pathlib import Path

import duckdb
import polars as pl

from cratehouse.common import shipped
from cratehouse.models.sql_files import model_files


def of_code() -> str:
    """Covers everything that turns input into our tables: the package, its SQL, DuckDB and Polars."""
    files = [*sorted(shipped.PACKAGE.rglob("*.py"), key=str), shipped.GLOSSARY, *model_files(shipped.SQL)]
    return f"{_digest(files)} duckdb {duckdb.__version__} polars {pl.__version__}"


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.name.encode() + b"\0" + file.read_bytes() for file in files)).hexdigest()
