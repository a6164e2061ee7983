"""The tables that the pipeline writes itself: grain, key, references and column types.

Columns are described once, in `glossary.toml`. Derived tables are declared in their SQL files.
"""

from cratehouse.warehouse.schema.advisories import ADVISORY_TABLES
from cratehouse.warehouse.schema.dump import DUMP_TABLES
from cratehouse.warehouse.schema.index import INDEX_TABLES
from cratehouse.warehouse.schema.projects import PROJECT_TABLES
from cratehouse.warehouse.schema.resolution import RESOLVED

TABLES = {table.name: table for table in (*INDEX_TABLES, *ADVISORY_TABLES, *DUMP_TABLES, *RESOLVED, *PROJECT_TABLES)}
