-- One row per crate.
-- key: crate
-- references: (crate, default_version) -> versions (crate, version)
-- column dependent_count: How many other crates depend on it directly, by any kind, in their default version.
-- column all_time_dependent_count: How many other crates depend on it directly in any release.
CREATE TABLE crates AS
WITH pairs AS (
    SELECT dependency, crate, bool_or(in_default) AS in_default
    FROM internal.uses
    WHERE dependency <> crate
    GROUP BY dependency, crate
),

counts AS (
    SELECT dependency AS crate, count_if(in_default) AS dependent_count, count(*) AS all_time_dependent_count
    FROM pairs
    GROUP BY dependency
)

SELECT
    crate,
    default_version,
    version_count,
    yanked_count,
    first_published_at,
    last_published_at,
    coalesce(dependent_count, 0)::INTEGER AS dependent_count,
    coalesce(all_time_dependent_count, 0)::INTEGER AS all_time_dependent_count,
    registry
FROM internal.crate_summaries
LEFT JOIN counts USING (crate);
