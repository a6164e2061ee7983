-- The crates on which the most default versions have a requirement that keeps them behind the newest release.
SELECT
    dependency,
    newest_version,
    count(DISTINCT crate) FILTER (releases_behind > 0) AS dependents_behind,
    count(DISTINCT crate) AS dependents,
    round(median(days_behind) FILTER (releases_behind > 0))::INTEGER AS median_days_behind
FROM requirement_lag
GROUP BY dependency, newest_version
HAVING dependents_behind > 0
ORDER BY dependents_behind DESC, dependency
LIMIT 15;
