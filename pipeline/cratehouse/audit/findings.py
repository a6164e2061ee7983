"""Puts the packages of projects into a table, on which `sql/queries/projects/findings.sql` finds what is wrong."""

from collections.abc import Iterator, Sequence
from functools import cache
from string import Template
from typing import Any, NamedTuple

import pyarrow as pa

from cratehouse.audit.hazards import Hazards
from cratehouse.audit.locked import Locked, Use
from cratehouse.audit.model import UNKNOWN
from cratehouse.common import credentials, shipped
from cratehouse.common.database import Connection, query_on
from cratehouse.resolution import Resolver

_TEXTS = (
    "project",
    "name",
    "version",
    "source",
    "scope",
    "crate",
    "registry",
    "version_key",
    "checksum",
    "own_finding",
)
_COLUMNS = pa.schema(
    dict.fromkeys(_TEXTS, pa.string())
    | {"new_dependencies": pa.list_(pa.string()), "depth": pa.int32(), "is_in_file": pa.bool_(), "place": pa.int32()}
)

# A row of `findings.sql`, without the columns that are NULL.
Row = dict[str, Any]


class Entry(NamedTuple):
    """A row of the table of packages. With an `own_finding`, it stands for a finding in a project's own files."""

    locked: Locked
    use: Use
    # The fields of that finding.
    own_finding: Row | None = None


def table_of(entries: Sequence[Entry], hazards: Hazards) -> pa.Table:
    """Returns the table `packages`. Only a package of the project's lockfile has a `depth`."""
    depths = {locked: locked.graph.depths() for locked in {entry.locked for entry in entries}}
    rows, redact = [], cache(credentials.redact)
    for place, (locked, (package, lockfile, scopes, _), own) in enumerate(entries):
        (name, version, source), resolver = package, locked.resolver
        crate = None if own else lockfile.crates.get(package)
        rows.append(
            (
                *(locked.project.name, name, version, source and redact(source)),
                (own and own.get("scope")) or scopes.scope(package),
                *(crate, crate and resolver.registries.registry_of(crate), crate and resolver.version_key(version)),
                *(lockfile.checksums.get(package), own and own["kind"]),
                crate and hazards.suspect_dependencies(crate, version),
                None if own else depths[locked].get(package),
                bool(locked.project.lockfile) and lockfile is locked.graph.lockfile,
                place,
            )
        )
    return pa.table(list(zip(*rows, strict=True)), schema=_COLUMNS) if rows else _COLUMNS.empty_table()


def found_in(db: Connection, resolver: Resolver, packages: pa.Table) -> Iterator[Row]:
    """Yields the rows of `findings.sql` for a result of `table_of`. Each has the `place` of its package."""
    crates = packages["crate"].drop_null().unique().to_pylist()
    parts = {"releases": resolver.releases_sql(crates), "unreadable": shipped.query("audit/unreadable_advisories")}
    sql = Template(shipped.query("projects/findings")).safe_substitute(parts)
    for row in query_on(db, sql, {"unknown": UNKNOWN}, packages=packages).to_pylist():
        yield {name: value for name, value in row.items() if value is not None}
