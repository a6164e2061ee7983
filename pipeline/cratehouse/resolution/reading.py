"""Reads what the solver needs of some crates from the warehouse's tables."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple
from weakref import WeakSet

import msgspec
import numpy as np
import pyarrow as pa

from cratehouse.common.database import Connection, literal
from cratehouse.common.parallel import threaded
from cratehouse.resolution.kernel import index
from cratehouse.resolution.registry import UNDATED
from cratehouse.resolution.scans import Scan
from cratehouse.warehouse.registries import is_in_warehouse

# The memory of reading grows with this, and its time with the number of reads.
_CRATES_AT_ONCE = 5_000
# Up to this many names are written into a query, where they spare it the files that hold none of them.
# Listing 400 popular crates nearly halves the time, and at 1,500 it saves nothing.
MOST_NAMES_LISTED = 1_500

_TABLES = ("versions", "dependencies", "features")
_RELEASES = f"""
    SELECT
        crate, version, version_key, links, rust_version, invalid_reason,
        CASE WHEN prerelease IS NOT NULL THEN split_part(version_key, '-', 1) END AS prerelease,
        compatible_range(major, minor, patch) AS compatible_range,
        yanked::INTEGER * {index.YANKED} + (invalid_reason IS NOT NULL)::INTEGER * {index.INVALID} AS flags,
        coalesce(epoch_us(published_at), {UNDATED}) AS published
    FROM {{versions}}
    JOIN given USING (crate)
    WHERE only_version IS NULL OR version = only_version
    ORDER BY crate, version_key NULLS FIRST, version"""
# The digest is equal where Cargo takes two declarations for the same dependency. It is never stored.
_DECLARATIONS = f"""
    SELECT
        release, position, dependency, alias, req, kind, target, features,
        optional::INTEGER * {index.OPTIONAL} + default_features::INTEGER * {index.DEFAULT_FEATURES}
            + (NOT ({{is_in_warehouse}}))::INTEGER * {index.FOREIGN} AS flags,
        hash(dependency, req, kind, target, features, flags, nullif(alias, dependency)) AS digest
    FROM {{dependencies}}
    JOIN given USING (crate, version)
    WHERE kind <> 'dev'"""
_FEATURES = "SELECT release, feature, enables FROM {features} JOIN given USING (crate, version)"

# Planning this takes several times as long as running it for the few requirements that a search meets at a time.
_PREPARE_BOUNDS = """
    PREPARE requirement_bounds AS
    SELECT unnest(internal.req_bounds(req))
    FROM (
        SELECT unnest(reqs) AS req, generate_subscripts(reqs, 1) AS place
        FROM (SELECT from_json($1::TEXT, '["TEXT"]') AS reqs)
    )
    ORDER BY place"""
_prepared: "WeakSet[Connection]" = WeakSet()


class Crates(NamedTuple):
    names: list[str]
    # The columns are those of the queries above. Releases come by crate, and then in version order.
    releases: pa.Table
    # In no order. Their `release` is a row of `releases`.
    declarations: pa.Table
    features: pa.Table


def read_in_chunks(db: Connection, names: list[str], scan: Scan, only_versions: Mapping[str, str]) -> Iterator[Crates]:
    """`names` are sorted. The next chunk is read while the caller works on this one."""

    in_warehouse = is_in_warehouse(db) if names else ""

    def read(start: int) -> Crates:
        some = names[start : start + _CRATES_AT_ONCE]
        spelled = [literal(name) for name in some]
        if len(some) <= MOST_NAMES_LISTED:
            condition = f"crate IN ({', '.join(spelled)})"
        else:
            condition = f"crate BETWEEN {spelled[0]} AND {spelled[-1]} AND crate IN (SELECT crate FROM given)"
        tables = {table: f"(FROM {scan(table, some)} WHERE {condition})" for table in _TABLES}
        with db.cursor() as cursor:
            return _read_crates(cursor, some, tables | {"is_in_warehouse": in_warehouse}, only_versions)

    return threaded(read, range(0, len(names), _CRATES_AT_ONCE), 1)


def _read_crates(db: Connection, names: list[str], tables: dict[str, str], only_versions: Mapping[str, str]) -> Crates:
    only = pa.array(map(only_versions.get, names), pa.string())
    releases = _query(db, _RELEASES.format(**tables), pa.table({"crate": names, "only_version": only}))
    numbered = releases.select(["crate", "version"]).append_column("release", pa.array(np.arange(len(releases))))
    # Cargo never reads the dependencies or the features of a release that it refuses.
    valid = numbered.filter(releases["invalid_reason"].is_null())
    return Crates(names, releases, *(_query(db, query.format(**tables), valid) for query in (_DECLARATIONS, _FEATURES)))


def read_locked_crates(db: Connection, roots: list[str], scan: Scan) -> pa.Table:
    """Each `crate` in the stored lockfiles of these."""
    query = f"SELECT DISTINCT crate FROM {scan('lockfiles', roots)} SEMI JOIN given USING (root)"
    return _query(db, query, pa.table({"root": roots}))


def read_dependency_names(db: Connection, crates: list[str]) -> pa.Table:
    """Each `crate` that any release of these depends on, other than for its tests."""
    query = """
        SELECT DISTINCT dependency AS crate FROM internal.uses SEMI JOIN given USING (crate)
        WHERE kind_bits <> internal.kind_bit('dev')"""
    return _query(db, query, pa.table({"crate": crates}))


def read_bounds(db: Connection, reqs: list[str]) -> pa.Table:
    """The columns of `internal.req_bounds`, with a row for each requirement in turn."""
    if db not in _prepared:
        db.execute(_PREPARE_BOUNDS)
        _prepared.add(db)
    return db.sql(f"EXECUTE requirement_bounds({literal(msgspec.json.encode(reqs).decode())})").to_arrow_table()


def _query(db: Connection, query: str, given: pa.Table) -> pa.Table:
    db.register("given", given)
    try:
        return db.sql(query).to_arrow_table()
    finally:
        db.unregister("given")
