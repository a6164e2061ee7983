-- One row per dependency on a brand-new crate that an established crate's newest release adds, the latest first.
-- An established crate is at least a year old at that release, and a brand-new one at most 30 days. A new crate with
-- one of the same owners, or without the dump one whose name starts with the same word, is left out.
-- column version: The crate's most recently published release.
-- column previous_version: The next lower release, which does not have the dependency.
-- column published_at: When the release was published, or else when the warehouse saw it appear, in UTC.
-- column dependency_published_at: When the dependency's first release was published, or else seen, in UTC.
-- column dependent_count: How many other crates depend directly on the established crate.
CREATE VIEW new_crate_adoptions AS
WITH newest AS (
    SELECT crate, max(appeared_at) AS appeared_at FROM internal.recent_releases(TIMESTAMP '1970-01-01') GROUP BY crate
)

SELECT
    crate,
    version,
    previous_version,
    appeared_at AS published_at,
    yanked,
    dependency,
    req,
    dependency_appeared_at AS dependency_published_at,
    dependent_count
FROM internal.adoptions(TIMESTAMP '1970-01-01')
SEMI JOIN newest USING (crate, appeared_at)
JOIN crates USING (crate)
ORDER BY published_at DESC, crate, version, dependency, req;
