-- Which direct dependents declare an older range than the crate's newest: one row per default version and requirement,
-- the most depended-on first. Columns: `crate, version, req, version_range, dependent_count, optional`, where the count
-- is the holdout's own, and `optional` says that only a feature turns the requirement on. Dev-dependencies are not
-- counted, and neither are older releases that lockfiles still hold: `lockfile_holdouts` has those.
CREATE MACRO holdouts(name) AS TABLE
WITH lagging AS (
    SELECT crate, version, req, version_range FROM dependent_versions(name) WHERE behind
),

declared AS (
    SELECT crate, req, bool_and(optional) AS optional FROM dependents(name) WHERE kind <> 'dev' GROUP BY crate, req
)

SELECT crate, version, req, version_range, dependent_count, optional
FROM lagging
JOIN declared USING (crate, req)
JOIN crates USING (crate)
ORDER BY dependent_count DESC, crate, req;
