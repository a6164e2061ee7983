-- How the crate's direct dependents spread over its versions: one row per compatible range in use, newest first.
-- Columns: `version_range, dependent_count, behind`. The range is NULL for requirements that no release matches.
CREATE MACRO dependents_by_version(name) AS TABLE
SELECT version_range, count(DISTINCT crate)::INTEGER AS dependent_count, behind
FROM dependent_versions(name)
GROUP BY version_range, behind
ORDER BY string_split(version_range, '.')::UBIGINT[] DESC NULLS LAST;
