"""Where the SQL files and the sample are: inside the package when installed, at the top level in a checkout."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = (PACKAGE / "_shipped").is_dir()

GLOSSARY = PACKAGE / "warehouse" / "schema" / "glossary.toml"
SQL = PACKAGE / "_shipped" / "sql" if _INSTALLED else PACKAGE.parents[1] / "sql"
SAMPLE = PACKAGE / "_shipped" / "sample" if _INSTALLED else PACKAGE.parents[1] / "data" / "raw"


def model_files() -> list[Path]:
    """Lists the packaged SQL files that each create a table, a view or a macro of the warehouse."""
    return sorted(path for path in SQL.rglob("*.sql") if not path.is_relative_to(SQL / "queries"))


def query(name: str) -> str:
    """Returns the text of `sql/queries/NAME.sql`, a query that Python runs and that is no view of the warehouse."""
    return (SQL / "queries" / f"{name}.sql").read_text(encoding="utf-8")


def digest(python_files: Iterable[Path], sql_files: Iterable[Path]) -> str:
    """Returns a hash of the contents of these files and of `glossary.toml`, which describes the columns."""
    files = [*sorted(python_files), GLOSSARY, *sorted(sql_files)]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
