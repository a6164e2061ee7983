"""Reads what the solver needs from the warehouse's tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec
import numpy as np
import pyarrow as pa

from cratehouse.common.database import Connection, literal, quoted, scalar
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.parallel import threaded
from cratehouse.resolution.kernel import index
from cratehouse.resolution.model import Partitions, Published
from cratehouse.resolution.store.arrays import UNDATED, Crates, Listed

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
_DECLARATION = f"""
    dependency, alias, req, kind, target, features,
    optional::INTEGER * {index.OPTIONAL} + default_features::INTEGER * {index.DEFAULT_FEATURES}
        + (dependency_registry IS NULL)::INTEGER * {index.FOREIGN} AS flags,
    hash(dependency, req, kind, target, features, flags, nullif(alias, dependency)) AS digest"""
_DECLARATIONS = f"""
    SELECT release, position, {_DECLARATION} FROM {{dependencies}} JOIN given USING (crate, version)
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
_DEPENDENCY_NAMES = """
    SELECT DISTINCT dependency FROM internal.uses SEMI JOIN given USING (crate)
    WHERE kind_bits <> internal.kind_bit('dev')"""


class Reader:
    def __init__(self, db: Connection, partitions: Partitions | None) -> None:
        # It has a cursor of its own, because it reads while the caller's query runs. That one needs no solver.
        self._use = f"USE {quoted(scalar(db, 'SELECT current_database()'))}"
        self.db = self._cursor(db)
        self._partitions = partitions or Partitions.of(self.db)
        self._is_prepared = False

    def crates(self, names: list[str], only_versions: Mapping[str, str]) -> Iterator[Crates]:
        """`names` are sorted. The next chunk is read while the caller works on this one."""

        def read(start: int) -> Crates:
            some = names[start : start + _CRATES_AT_ONCE]
            tables = {table: self._rows_about(table, some) for table in _TABLES}
            only = pa.array(map(only_versions.get, some), pa.string())
            with self._cursor(self.db) as db:
                releases = _query(db, _RELEASES.format(**tables), pa.table({"crate": some, "only_version": only}))
                numbered = releases.select(["crate", "version"]).append_column("release", [np.arange(len(releases))])
                # Cargo never reads the dependencies or the features of a release that it refuses.
                valid = numbered.filter(releases["invalid_reason"].is_null())
                more = self._handed_over(db, some, valid) or [
                    Listed.of(_query(db, query.format(**tables), valid)) for query in (_DECLARATIONS, _FEATURES)
                ]
            return Crates(some, releases, *more)

        return threaded(read, range(0, len(names), _CRATES_AT_ONCE), 1)

    def bounds(self, reqs: list[str]) -> pa.Table:
        """The columns of `internal.req_bounds`, with a row for each requirement in turn."""
        if not self._is_prepared:
            self._is_prepared = bool(self.db.execute(_PREPARE_BOUNDS))
        return self.db.sql(
            f"EXECUTE requirement_bounds({literal(msgspec.json.encode(reqs).decode())})"
        ).to_arrow_table()

    def version_keys(self, versions: list[str]) -> list[str]:
        """The key of a version that Cargo would refuse is empty."""
        return self._column("SELECT coalesce(semver_key(version), '') FROM given", "version", versions)

    def published(self, releases: Collection[tuple[str, str]]) -> dict[tuple[str, str], Published]:
        """By crate and version, for those that the warehouse holds."""
        if not releases:
            return {}
        crates, versions = map(list, zip(*sorted(releases), strict=True))
        query = f"""
            SELECT crate, version, registry, yanked, checksum FROM {self._table("versions", crates)}
            SEMI JOIN given USING (crate, version) WHERE version_key IS NOT NULL"""
        found = _query(self.db, query, pa.table({"crate": crates, "version": versions}))
        rows = zip(*(column.to_pylist() for column in found.columns), strict=True)
        return {(crate, version): Published(*rest) for crate, version, *rest in rows}

    def crates_of_other_registries(self) -> dict[str, str]:
        """The registry of each crate that is not crates.io's."""
        return dict(
            self.db.execute("SELECT DISTINCT crate, registry FROM versions WHERE registry <> ?", [OFFICIAL]).fetchall()
        )

    def every_crate(self) -> list[str]:
        return list(self.db.sql("SELECT crate FROM crates").to_arrow_table()["crate"].to_pylist())

    def crates_locked_by(self, roots: list[str]) -> list[str]:
        """Those in the stored lockfiles of these crates."""
        query = "SELECT DISTINCT crate FROM {} SEMI JOIN given USING (root)"
        return self._column(query.format(self._table("lockfiles", roots)), "root", roots) if roots else []

    def crates_used_by(self, crates: list[str]) -> list[str]:
        """Those that any release of these depends on, other than for its tests."""
        return self._column(_DEPENDENCY_NAMES, "crate", crates)

    def _handed_over(self, db: Connection, crates: list[str], releases: pa.Table) -> list[Listed] | None:
        """Their declarations and features, if this build has just parsed all of these crates."""
        if not (found := self._partitions and self._partitions.handed_over(self._partitions.holding(crates), releases)):
            return None
        declarations, features = map(Listed._make, found)
        return [
            declarations._replace(rows=_query(db, f"SELECT {_DECLARATION} FROM given", declarations.rows)),
            features,
        ]

    def _cursor(self, db: Connection) -> Connection:
        """A new cursor forgets which of the attached databases is in use."""
        return Connection.cursor(db).execute(self._use)

    def _table(self, table: str, crates: Sequence[str]) -> str:
        return self._partitions.files(table, crates) if self._partitions else table

    def _rows_about(self, table: str, crates: list[str]) -> str:
        if len(crates) <= MOST_NAMES_LISTED:
            condition = f"crate IN ({', '.join(map(literal, crates))})"
        else:
            condition = (
                f"crate BETWEEN {literal(crates[0])} AND {literal(crates[-1])} AND crate IN (SELECT crate FROM given)"
            )
        return f"(FROM {self._table(table, crates)} WHERE {condition})"

    def _column(self, query: str, name: str, given: list[str]) -> list[str]:
        return list(_query(self.db, query, pa.table({name: pa.array(given, pa.string())}))[0].to_pylist())


def _query(db: Connection, query: str, given: pa.Table) -> pa.Table:
    db.register("given", given)
    try:
        return db.sql(query).to_arrow_table()
    finally:
        db.unregister("given")
