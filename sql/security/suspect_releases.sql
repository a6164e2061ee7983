-- The releases of the 30 days before `now` that depend on a brand-new crate which their established crate has just
-- added. Columns: `crate, version, dependency`.
CREATE MACRO internal.suspect_releases(now) AS TABLE
WITH adopted AS MATERIALIZED (
    SELECT DISTINCT crate, dependency FROM internal.adoptions(now - INTERVAL 30 DAY)
)

-- A second release that keeps the dependency is no safer than the one that added it.
SELECT DISTINCT crate, version, dependency
FROM dependencies
JOIN adopted USING (crate, dependency)
SEMI JOIN internal.recent_releases(now - INTERVAL 30 DAY) USING (crate, version)
WHERE kind <> 'dev' AND dependency_registry IS NOT NULL;
