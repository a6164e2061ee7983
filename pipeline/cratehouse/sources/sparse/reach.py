"""Decides which crates a sparse crawl needs: all that resolution could ask for, whichever versions it picks.

It starts from every release and feature of the named crates, and from the default release of each other crate, which
gets a lockfile too. A requirement leads to every release that Cargo may pick for it, because a date or a conflict can
rule out the highest. An optional dependency is followed only if a feature that is reached names it.
"""

import re
from collections.abc import Iterable

from cratehouse.common.database import open_database
from cratehouse.models.sql_files import create_macros
from cratehouse.parsing.document import Document
from cratehouse.parsing.releases import take_apart
from cratehouse.parsing.scanner import Scanner

# A node is a crate, a version or `req:` and a requirement, and a feature. The feature '' is what is always on.
_TABLES = """
    CREATE TABLE releases (crate VARCHAR, version VARCHAR, version_key VARCHAR, can_pick BOOLEAN, rank VARCHAR);
    CREATE TABLE edges (
        crate VARCHAR, node VARCHAR, feature VARCHAR, to_crate VARCHAR, to_node VARCHAR, to_feature VARCHAR
    );
    CREATE TABLE requirements AS SELECT '' AS crate, '' AS node, internal.req_bounds('*') AS bounds LIMIT 0;
"""
_ADD = """
    INSERT INTO releases
    SELECT lower(crate), version, version_key, internal.is_candidate(invalid_reason, yanked),
        internal.default_rank(invalid_reason, yanked, prerelease, version_key, version)
    FROM versions;

    CREATE OR REPLACE TEMP TABLE needs AS
    SELECT *, '' AS dependency_registry FROM dependencies WHERE kind <> 'dev' AND registry IS NULL;

    INSERT INTO requirements
    SELECT crate, 'req:' || req, bounds
    FROM (SELECT DISTINCT lower(dependency) AS crate, req FROM needs) AS wanted
    JOIN (SELECT req, internal.req_bounds(req) AS bounds FROM (SELECT DISTINCT req FROM needs)) USING (req)
    WHERE NOT EXISTS (FROM requirements AS old WHERE old.crate = wanted.crate AND old.node = 'req:' || wanted.req);

    INSERT INTO edges
    SELECT DISTINCT
        lower(crate), version, feature, lower(coalesce(dependency, crate)), coalesce('req:' || req, version), enables
    FROM internal.feature_steps('needs', 'feature_values');
"""
_REACHED = """
    WITH RECURSIVE matches AS MATERIALIZED (
        SELECT crate, node, version
        FROM requirements JOIN releases USING (crate)
        WHERE can_pick AND internal.within(version_key, bounds.low, bounds.high, bounds.prerelease_numbers)
    ),

    reached (crate, node, feature) AS (
        (
            SELECT crate, node, feature FROM edges WHERE list_contains($roots, crate)
            UNION
            SELECT crate, arg_max(version, rank), unnest(['', 'default']) FROM releases GROUP BY crate
        )
        UNION
        (
            SELECT to_crate, to_node, to_feature FROM reached JOIN edges USING (crate, node, feature)
            UNION ALL
            SELECT crate, version, feature FROM reached JOIN matches USING (crate, node)
        )
    )

    SELECT DISTINCT crate FROM reached
"""


def is_crate_name(name: str) -> bool:
    """Any other text could lead out of the registry's address, or out of the folder of fetched files."""
    return bool(re.fullmatch(r"[\w-]+", name)) and len(name.encode()) <= 200


class Reach:
    """Crate names are in lower case here, as in the registry's paths."""

    def __init__(self, roots: list[str]) -> None:
        self.roots = roots
        self.added: set[str] = set()
        self.db = create_macros(
            open_database(), "semver", "index/default_rank.sql", "index/is_candidate.sql", "features/feature_steps.sql"
        )
        self.db.execute(_TABLES)

    def close(self) -> None:
        self.db.close()

    def missing(self) -> list[str]:
        reached = {crate for (crate,) in self.db.execute(_REACHED, {"roots": self.roots}).fetchall()}
        return sorted(filter(is_crate_name, reached.union(self.roots) - self.added))

    def add(self, crates: list[str], documents: Iterable[Document]) -> None:
        self.added.update(crates)
        for batch in Scanner().batches((0, document) for document in documents):
            records, _, pieces = batch.scan()
            if records.is_empty():
                continue
            releases = take_apart(records.unique(["crate", "version"], keep="last", maintain_order=True), pieces)
            self.db.register("versions", releases.versions.to_arrow())
            self.db.register("dependencies", releases.table(releases.dependencies))
            self.db.register("feature_values", releases.table(releases.feature_values))
            self.db.execute(_ADD)
