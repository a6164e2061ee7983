"""Looks up the rows of a few releases in a table of the warehouse."""

from collections.abc import Collection
from typing import Any

from cratehouse.common.database import Connection, literal
from cratehouse.resolution.requests import PackageId


def rows_of(db: Connection, table: str, columns: str, packages: Collection[PackageId]) -> list[tuple[Any, ...]]:
    """Each row starts with its package."""
    if not packages:
        return []
    # Constants in the query let DuckDB skip the files of other crates.
    crates = ", ".join(map(literal, {package.crate for package in packages}))
    query = f"""
        SELECT crate, version, {columns} FROM {table}
        SEMI JOIN (SELECT unnest($crates) AS crate, unnest($versions) AS version) USING (crate, version)
        WHERE crate IN ({crates})
    """
    wanted = {"crates": [each.crate for each in packages], "versions": [each.version for each in packages]}
    return [(PackageId(crate, version), *rest) for crate, version, *rest in db.execute(query, wanted).fetchall()]
