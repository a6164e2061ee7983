"""The tables that the pipeline writes itself: grain, key, references and column types.

Columns are described once, in `glossary.toml`. Derived tables are declared in their SQL files.
"""

from collections.abc import Mapping
from pathlib import Path

from cratehouse.warehouse.schema.advisories import ADVISORY_TABLES
from cratehouse.warehouse.schema.dump import DUMP_TABLES
from cratehouse.warehouse.schema.history import HISTORIES, TEST_RESULTS
from cratehouse.warehouse.schema.index import CRATE_FILES, INDEX_TABLES, RECORDS, UNITS
from cratehouse.warehouse.schema.projects import PROJECT_TABLES
from cratehouse.warehouse.schema.resolution import RESOLVED, SEARCHES
from cratehouse.warehouse.schema.table import Rows

TABLES = {table.name: table for table in (*INDEX_TABLES, *ADVISORY_TABLES, *DUMP_TABLES, *RESOLVED, *PROJECT_TABLES)}
TABLES |= HISTORIES | {TEST_RESULTS.name: TEST_RESULTS}
# No query reads these, so an exported file lacks them. The original lines alone are larger than all public tables.
ONLY_FOR_A_REFRESH = {table.name for table in (RECORDS, UNITS, CRATE_FILES, SEARCHES)}


def write_parts(tables: Mapping[str, Rows], snapshot: Path, part: int) -> None:
    """Writes the Parquet file with the number `part` for each of several tables, whose rows are given by table name."""
    for name, rows in tables.items():
        TABLES[name].write(rows, snapshot, part)
