"""How the catalog of a warehouse in a store names its Parquet files: by their checksums, through one macro.

For plain DuckDB the macro gives URLs. For our own readers it fetches the files into the cache, and gives their paths.
"""

from collections.abc import Iterable

import duckdb

from cratehouse.common.database import Connection, literal, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.manifest import Part

MACRO = "internal.stored_files"
# The start of the name of the Python function that the macro calls for our own readers.
FETCHING_FUNCTION = "internal_fetch_"
# The folder of a store in which each file is named by the SHA-256 of its content.
FILES = "files"


def stored_name(checksum: str, suffix: str = ".parquet") -> str:
    """Returns the name that a file with this checksum has in a store."""
    return f"{FILES}/{checksum}{suffix}"


def read_stored(parts: Iterable[Part]) -> str:
    """Returns a call of `read_parquet` that reads these files of a store."""
    return f"read_parquet({_call(parts)}, hive_partitioning = false)"


def is_from_a_store(db: Connection) -> bool:
    """Tells whether the warehouse that `db` has open lies in a store, so that its files must be fetched."""
    try:
        scalar(db, f"SELECT {_call([])}")
    except duckdb.CatalogException:
        return False
    return True


def fetch(db: Connection, parts: Iterable[Part]) -> None:
    """Makes sure that these files lie in the folder of the snapshot that `db` has open, for code that reads them there.

    A data folder has them all, so only a warehouse in a store has anything to fetch.
    """
    if is_from_a_store(db):
        try:
            scalar(db, f"SELECT {_call(parts)}")
        except duckdb.InvalidInputException as error:
            raise CratehouseError(str(error).removeprefix("Invalid Input Error: ")) from None


def _call(parts: Iterable[Part]) -> str:
    return f"{MACRO}([{', '.join(literal(part.sha256) for part in parts)}]::VARCHAR[])"
