-- One row per crate, with its default version, its counts of releases, and its first and last publish time.
-- key: crate
-- partitioned: true
-- by crate: true
CREATE TABLE internal.crate_summaries AS
SELECT
    crate,
    arg_max(version, internal.default_rank(invalid_reason, yanked, prerelease, version_key, version))
        AS default_version,
    count(*)::INTEGER AS version_count,
    count_if(yanked)::INTEGER AS yanked_count,
    min(published_at) AS first_published_at,
    max(published_at) AS last_published_at,
    any_value(registry) AS registry
FROM versions
GROUP BY crate;
