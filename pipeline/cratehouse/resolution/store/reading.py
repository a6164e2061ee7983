"""Reads what the solver needs from the warehouse's tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from string import Template

import msgspec
import numpy as np
import pyarrow as pa

from cratehouse.common.database import Connection, literal, query_on, quoted, scalar
from cratehouse.common.parallel import threaded
from cratehouse.common.shipped import query
from cratehouse.resolution.kernel import index
from cratehouse.resolution.model import Partitions, Published
from cratehouse.resolution.store.arrays import UNDATED, Crates, ReleaseRows

# Larger chunks take more memory, and smaller ones take more queries.
_CRATES_AT_ONCE = 5_000
# Up to this many names are written into a query, so that DuckDB can skip the files that hold none of them.
# Listing 400 popular crates nearly halves the time, and at 1,500 it saves nothing.
MOST_NAMES_LISTED = 1_500

# The kernel's constants, as the queries name them.
_CONSTANTS = {
    "yanked": index.YANKED,
    "invalid": index.INVALID,
    "undated": UNDATED,
    "optional": index.OPTIONAL,
    "default_features": index.DEFAULT_FEATURES,
    "foreign": index.FOREIGN,
    "build": index.BUILD,
}


class Reader:
    """Runs the queries by which the solver reads the warehouse."""

    def __init__(self, db: Connection, partitions: Partitions | None) -> None:
        # The reader needs a cursor of its own, because it reads while a query of `db` runs.
        self._use = f"USE {quoted(scalar(db, 'SELECT current_database()'))}"
        self.db = self._cursor(db).execute(query("resolution/prepare_bounds"))
        self._partitions = partitions or Partitions.of(self.db)

    def crates(self, names: list[str], only_versions: Mapping[str, str]) -> Iterator[Crates]:
        """Yields the releases, dependencies and features of the sorted crates `names`, in chunks.

        The next chunk is read while the caller works on this one. Of a crate in `only_versions` only that release is
        read.
        """
        chunks = (names[start : start + _CRATES_AT_ONCE] for start in range(0, len(names), _CRATES_AT_ONCE))
        return threaded(lambda chunk: self._read_chunk(chunk, only_versions), chunks, 1)

    def bounds(self, reqs: list[str]) -> pa.Table:
        """Returns the versions that each requirement accepts, as one row of `internal.req_bounds` for each."""
        return self.db.sql(
            f"EXECUTE requirement_bounds({literal(msgspec.json.encode(reqs).decode())})"
        ).to_arrow_table()

    def version_keys(self, versions: list[str]) -> list[str]:
        """Returns `semver_key` of each version, or an empty text for a version that Cargo would refuse."""
        return self._column("SELECT coalesce(semver_key(version), '') FROM given", "version", versions)

    def published(self, releases: Collection[tuple[str, str]]) -> dict[tuple[str, str], Published]:
        """Returns what the index says of each pair of a crate and a version. Unknown releases are left out."""
        if not releases:
            return {}
        crates, versions = map(list, zip(*sorted(releases), strict=True))
        sql = _on_rows("published", f"FROM {self._table('versions', crates)}")
        found = query_on(self.db, sql, given=pa.table({"crate": crates, "version": versions}))
        rows = zip(*(column.to_pylist() for column in found.columns), strict=True)
        return {(crate, version): Published(*rest) for crate, version, *rest in rows}

    def versions_sql(self, crates: list[str]) -> str:
        return self._rows_about_listed("versions", crates) if crates else "FROM versions LIMIT 0"

    def every_crate(self) -> list[str]:
        return list(self.db.sql("SELECT crate FROM crates").to_arrow_table()["crate"].to_pylist())

    def crates_locked_by(self, roots: list[str]) -> list[str]:
        """Returns the crates that the stored lockfiles of `roots` hold."""
        sql = "SELECT DISTINCT crate FROM {} SEMI JOIN given USING (root)"
        return self._column(sql.format(self._table("lockfiles", roots)), "root", roots) if roots else []

    def crates_used_by(self, crates: list[str]) -> list[str]:
        """Returns the crates that any release of `crates` has a normal or a build-dependency on."""
        return self._column(query("resolution/crates_used_by"), "crate", crates)

    def _read_chunk(self, crates: list[str], only_versions: Mapping[str, str]) -> Crates:
        given = pa.table({"crate": crates, "only_version": pa.array(map(only_versions.get, crates), pa.string())})
        with self._cursor(self.db) as db:
            releases = query_on(db, _on_rows("releases", self._rows_about("versions", crates)), given=given)
            numbered = releases.select(["crate", "version"]).append_column("release", [np.arange(len(releases))])
            # Cargo never reads the dependencies or the features of a release that it refuses.
            valid = numbered.filter(releases["invalid_reason"].is_null())
            # A build that has just parsed all of these crates still has their rows, which saves reading the files.
            if found := self._partitions and self._partitions.handed_over(self._partitions.holding(crates), valid):
                declarations, features = map(ReleaseRows._make, found)
                rows = query_on(db, _on_rows("declarations", "FROM given"), given=declarations.rows)
                return Crates(crates, releases, declarations._replace(rows=rows), features)
            declared, offered = (
                f"FROM ({self._rows_about(table, crates)}) JOIN given USING (crate, version)"
                for table in ("dependencies", "features")
            )
            rows = query_on(db, _on_rows("declarations", f"{declared} WHERE kind <> 'dev'"), given=valid)
            feature_rows = query_on(db, f"SELECT release, feature, enables {offered}", given=valid)
        return Crates(crates, releases, ReleaseRows.of(rows), ReleaseRows.of(feature_rows))

    def _cursor(self, db: Connection) -> Connection:
        """Returns a cursor without the solver's macros that uses the warehouse's database.

        A new cursor would otherwise forget which of the attached databases is in use.
        """
        return Connection.cursor(db).execute(self._use)

    def _table(self, table: str, crates: Sequence[str]) -> str:
        if not self._partitions:
            return table
        with self._cursor(self.db) as db:
            return self._partitions.files(db, table, crates)

    def _rows_about(self, table: str, crates: list[str]) -> str:
        """Returns a query for the rows of `table` about the sorted `crates`.

        A long list is not spelled out in the SQL, so the caller must also register the names as the table `given`.
        """
        if len(crates) <= MOST_NAMES_LISTED:
            return self._rows_about_listed(table, crates)
        in_range = f"crate BETWEEN {literal(crates[0])} AND {literal(crates[-1])}"
        return f"FROM {self._table(table, crates)} WHERE {in_range} AND crate IN (SELECT crate FROM given)"

    def _rows_about_listed(self, table: str, crates: list[str]) -> str:
        return f"FROM {self._table(table, crates)} WHERE crate IN ({', '.join(map(literal, crates))})"

    def _column(self, sql: str, name: str, given: list[str]) -> list[str]:
        """Returns the first column of a query, whose table `given` has these texts in the column `name`."""
        return list(query_on(self.db, sql, given=pa.table({name: pa.array(given, pa.string())}))[0].to_pylist())


def _on_rows(name: str, rows: str) -> str:
    """Returns the SQL in `sql/queries/resolution/NAME.sql`, after a CTE `chosen` that stands for the query `rows`."""
    # The constants go into the text, because DuckDB copies the rows of a query with parameters once more.
    sql = Template(query(f"resolution/{name}")).safe_substitute(_CONSTANTS)
    return f"WITH chosen AS NOT MATERIALIZED ({rows})\n{sql}"
