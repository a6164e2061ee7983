"""Stores the largest tables of an exported file in less than half of the space that DuckDB would give them.

DuckDB's own format takes more than a byte for each text in each row, however often the text repeats. So the distinct
values of the columns that repeat together go into a numbered table. The large table holds only the numbers, and a view
under its name puts the rows together again.
"""

from typing import Literal

from cratehouse.common.database import Connection, qualified, quoted, scalar

_ROOT = ["root", "root_version"]
_OF_A_RELEASE = ["crate", "version"]
# For each such table, the groups of columns that get a number of their own. The other columns share one more.
_GROUPS = {
    "dependencies": {"release": _OF_A_RELEASE},
    "features": {"release": _OF_A_RELEASE},
    "feature_values": {"release": _OF_A_RELEASE},
    "lockfiles": {"root": _ROOT, "parent": ["parent", "parent_version"]},
    "internal.locked_edges": {"root": _ROOT},
    "internal.repeated_crates": {"root": _ROOT},
    "internal.uses": {"crate": ["crate"]},
    "internal.default_dependencies": {"release": _OF_A_RELEASE},
}
# These small numbers are stored as they are, since they would make many more rows distinct.
_NOT_NUMBERED = {"dependencies": ["position"], "lockfiles": ["depth", "is_built"]}
# Long texts that resemble their neighbours. By itself DuckDB chooses a method that takes three times the space.
_FOR_ZSTD = ("crate_url", "crate_file", "edges")


def store_compactly(db: Connection, table: str, query: str) -> Literal["TABLE", "VIEW"]:
    """Stores the rows of one of Cratehouse's own tables, and returns the kind of object that has its name."""
    if table in _GROUPS and _store_numbered(db, table, query):
        return "VIEW"
    _store_rows(db, table, query)
    return "TABLE"


def _store_rows(db: Connection, table: str, query: str) -> None:
    rows = db.sql(query)
    columns = (
        f"{quoted(name)} {dtype}{' USING COMPRESSION zstd' * (name in _FOR_ZSTD)}"
        for name, dtype in zip(rows.columns, rows.types, strict=True)
    )
    db.execute(f"CREATE TABLE {qualified(table)} ({', '.join(columns)}); INSERT INTO {qualified(table)} {query}")


def _store_numbered(db: Connection, table: str, query: str) -> bool:
    """Stores a query's rows in numbered form, and creates the view `table` of them.

    Rows find their numbers by a hash. If two values have the same one, it stores nothing and returns False.
    """
    columns, plain = db.sql(query).columns, _NOT_NUMBERED.get(table, [])
    apart = set(plain).union(*_GROUPS[table].values())
    groups = _GROUPS[table] | {"value": [name for name in columns if name not in apart]}
    stem = f"internal.numbered_{table.removeprefix('internal.')}"
    hashes = {group: f"hash({', '.join(map(quoted, names))})" for group, names in groups.items()}
    db.begin()
    for group, names in groups.items():
        distinct = f"SELECT DISTINCT {', '.join(map(quoted, names))} FROM ({query}) ORDER BY ALL"
        numbered = f"SELECT (row_number() OVER ())::INTEGER AS {group}_id, * FROM ({distinct})"
        _store_rows(db, f"{stem}_{group}s", numbered)
        if scalar(db, f"SELECT count(DISTINCT {hashes[group]}) < count(*) FROM {stem}_{group}s"):
            db.rollback()
            return False
    hashed = ", ".join([*(f"{hashes[group]} AS {group}_hash" for group in groups), *plain])
    finding = " ".join(
        f"JOIN (SELECT {group}_id, {hashes[group]} AS {group}_hash FROM {stem}_{group}s) USING ({group}_hash)"
        for group in groups
    )
    numbers = ", ".join([*(f"{group}_id" for group in groups), *plain])
    _store_rows(db, stem, f"SELECT {numbers} FROM (SELECT {hashed} FROM ({query})) {finding}")
    # In a view that a macro reads, DuckDB would take an unqualified column for a parameter of the same name.
    homes = {name: f"{stem}_{group}s" for group, names in groups.items() for name in names}
    selected = ", ".join(f"{homes.get(name, stem)}.{quoted(name)}" for name in columns)
    joins = " ".join(f"JOIN {stem}_{group}s USING ({group}_id)" for group in groups)
    db.execute(f"CREATE VIEW {qualified(table)} AS SELECT {selected} FROM {stem} {joins}")
    db.commit()
    return True
