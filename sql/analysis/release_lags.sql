-- One row per release with a valid version number, and how far it is behind its crate's default version.
-- partitioned: true
-- by crate: true
-- column releases_behind: How many releases are above it and up to the default version, without yanked ones and pre-releases.
-- column seconds_behind: The time from it to the default version, and never negative. NULL without both publish times.
CREATE TABLE internal.release_lags AS
WITH ranked AS (
    SELECT
        crate,
        version,
        published_at,
        count(*) FILTER (NOT yanked AND prerelease IS NULL) OVER (PARTITION BY crate ORDER BY version_key) AS rank
    FROM versions
    WHERE version_key IS NOT NULL
),

compared AS (
    SELECT
        crate,
        picked.version,
        newest.rank - picked.rank AS releases,
        epoch_ms(newest.published_at) // 1000 - epoch_ms(picked.published_at) // 1000 AS seconds
    FROM ranked AS picked
    JOIN (FROM ranked SEMI JOIN (SELECT crate, default_version AS version FROM internal.crate_summaries) USING (crate, version))
        AS newest USING (crate)
)

-- `greatest` would turn an unknown time into 0.
SELECT
    crate,
    version,
    greatest(releases, 0)::INTEGER AS releases_behind,
    CASE WHEN seconds < 0 THEN 0 ELSE seconds END AS seconds_behind
FROM compared;
