-- Who holds back the move to the crate's newest compatible range: one row per default version and requirement that
-- keeps an older range in lockfiles, the most depended-on first. Dev-dependencies hold nobody back. Columns: `crate,
-- version, req, version_range, dependent_count`, where the count is the holdout's own.
CREATE MACRO holdouts(name) AS TABLE
WITH lagging AS (
    SELECT crate, version, req, version_range FROM dependent_versions(name) WHERE behind AND kinds <> ['dev']
)

SELECT crate, version, req, version_range, dependent_count
FROM lagging
JOIN crates USING (crate)
ORDER BY dependent_count DESC, crate, req;
