"""The SQL that reads a table from its Parquet files.

The last file of an internal table may replace the rows that the others have about some crates, which spares a refresh
from rewriting those. `replacing.py` writes such a file. A public table never has one, so its files can be read as
they are.
"""

from collections.abc import Callable
from pathlib import Path

from cratehouse.common.database import Connection, quoted, read_files
from cratehouse.common.parquet_types import cast_back, metadata_value

# The key in the metadata of such a file. Its value is the column that names the crate.
REPLACES_KEY = "cratehouse_replaces"
# That file has this further column. It is true in one more row for each replaced crate, which may have no other rows.
IS_REPLACED = "is_replaced"


def read_table(db: Connection, files: list[Path], read: Callable[[slice], str] | None = None) -> str:
    """Returns a SQL table expression for the rows in some files of a table, given in their order.

    `read` gives the call of `read_parquet` for a slice of the files, if copies of them are to be read.
    """
    read = read or (lambda some: read_files(files[some]))
    if len(files) < 2 or not (column := metadata_value(db, files[-1], REPLACES_KEY)):
        return cast_back(db, read(slice(None)), files)
    recent, column = read(slice(-1, None)), quoted(column)
    return f"""(
        FROM {read(slice(-1))} ANTI JOIN (SELECT {column} FROM {recent} WHERE {IS_REPLACED}) USING ({column})
        UNION ALL
        SELECT * EXCLUDE ({IS_REPLACED}) FROM {recent} WHERE NOT {IS_REPLACED}
    )"""
