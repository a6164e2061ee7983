"""Saves a query's result as Parquet, CSV, JSON or an Excel workbook, as the file's suffix asks."""

from pathlib import Path

import duckdb
from duckdb import DuckDBPyRelation

from cratehouse.common.database import Connection, literal, open_database, quoted, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.common.parquet_types import stored_value

SUFFIXES = (".parquet", ".csv", ".json", ".xlsx")


def save_result(db: Connection, result: DuckDBPyRelation, path: Path) -> int:
    """Writes a result to `path`, in the format that its suffix names, and returns the number of rows."""
    db.execute("SET arrow_lossless_conversion = true")
    with replacing(path) as draft:
        match path.suffix.lower():
            case ".parquet":
                return _copy(_fit_for_parquet(result), draft, "FORMAT parquet, COMPRESSION zstd")
            case ".csv":
                return _copy(as_texts(result), draft, "FORMAT csv, HEADER true")
            case ".json":
                return _copy(fit_for_json(result), draft, "FORMAT json, ARRAY true")
            case _:
                from cratehouse.exporting.workbook import write_workbook

                return write_workbook(result, draft)


def as_texts(result: DuckDBPyRelation) -> DuckDBPyRelation:
    """Casts every column to text. A repeated column name gets a number."""
    return _select(result, [f"#{place}::VARCHAR" for place in range(1, len(result.columns) + 1)])


def fit_for_json(result: DuckDBPyRelation) -> DuckDBPyRelation:
    """Replaces NaN and infinity, which JSON lacks, with NULL, and numbers any repeated column name."""
    values = [
        f"if(isfinite(#{place}), #{place}, NULL)" if dtype.id in ("double", "float") else f"#{place}"
        for place, dtype in enumerate(result.types, 1)
    ]
    return _select(result, values)


def _fit_for_parquet(result: DuckDBPyRelation) -> DuckDBPyRelation:
    columns = enumerate(zip(result.columns, result.types, strict=True), 1)
    values = [stored_value(f"#{place}", name, dtype) for place, (name, dtype) in columns]
    return _select(result, values)


def _copy(result: DuckDBPyRelation, path: Path, options: str) -> int:
    # One COPY over the query holds back rows until their turn: 1.3 GB for the whole index's `dependencies`. A stream
    # into a writer with one thread takes a third of that, however many threads the query has.
    with result.to_arrow_reader() as rows, open_database(threads=1) as writer:
        writer.register("saved", rows)
        try:
            return int(scalar(writer, f"COPY saved TO {literal(path)} ({options}, USE_TMP_FILE false)"))
        except duckdb.InvalidInputException as error:
            # The query's own error comes wrapped in the stream's.
            raise CratehouseError(str(error).rpartition("failed: IOError: ")[2]) from error


def _select(result: DuckDBPyRelation, values: list[str]) -> DuckDBPyRelation:
    """Selects one SQL expression for each column of a result, under its name. A repeated name gets a number."""
    # DuckDB numbers the repeated names when it expands a star.
    names = result.select("*").columns
    return result.select(", ".join(f"{value} AS {quoted(name)}" for value, name in zip(values, names, strict=True)))
