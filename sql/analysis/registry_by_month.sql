-- One row per month, from the first release to the latest, with what was published in it. Yanked releases count.
-- Releases without a publish time are left out, and reading the view is an error if none has one.
-- column month: The month's first day, in UTC.
-- column new_crate_count: How many crates had their first release in the month.
-- column release_count: How many releases were published in the month.
-- column active_crate_count: How many crates had a release in the month.
-- column median_dependency_count: The median number of rows that the month's releases have in `dependencies`, of any
--   kind. NULL for a month without a release.
-- column median_feature_count: The median number of rows that the month's releases have in `features`, implicit ones
--   included. NULL for a month without a release.
CREATE VIEW registry_by_month AS
WITH months AS (
    SELECT unnest(CASE
        WHEN count(last_published_at) = 0 THEN internal.no_publish_times('any release')
        ELSE generate_series(date_trunc('month', min(first_published_at)), max(last_published_at), INTERVAL 1 MONTH)
    END)::DATE AS month
    FROM crates
),

new_crates AS (
    SELECT date_trunc('month', first_published_at)::DATE AS month, count(*) AS new_crate_count FROM crates GROUP BY month
),

-- A number is quicker to group and to join by than two texts.
dependency_counts AS (
    SELECT hash(crate, version) AS release, count(*) AS dependency_count FROM dependencies GROUP BY release
),

feature_counts AS (
    SELECT hash(crate, version) AS release, count(*) AS feature_count FROM features GROUP BY release
),

published AS (
    SELECT
        date_trunc('month', published_at)::DATE AS month,
        count(*) AS release_count,
        count(DISTINCT crate) AS active_crate_count,
        median(coalesce(dependency_count, 0)) AS median_dependency_count,
        median(coalesce(feature_count, 0)) AS median_feature_count
    FROM (SELECT crate, hash(crate, version) AS release, published_at FROM versions WHERE published_at IS NOT NULL)
    LEFT JOIN dependency_counts USING (release)
    LEFT JOIN feature_counts USING (release)
    GROUP BY month
)

SELECT
    month,
    coalesce(new_crate_count, 0)::INTEGER AS new_crate_count,
    coalesce(release_count, 0)::INTEGER AS release_count,
    coalesce(active_crate_count, 0)::INTEGER AS active_crate_count,
    median_dependency_count,
    median_feature_count
FROM months
LEFT JOIN new_crates USING (month)
LEFT JOIN published USING (month)
ORDER BY month;
