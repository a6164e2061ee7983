-- How many other crates depended on this one directly at the end of each month, each judged by what was then its default
-- version, with today's yanks. Releases without a publish time are left out, and it is an error if none has one.
-- Columns: `month, dependent_count`, from the first dependent to the index's latest release.
CREATE MACRO dependents_by_month(name) AS TABLE
WITH args AS MATERIALIZED (
    SELECT arg_name, latest
    FROM internal.named_crate(name, or_dependency := true), (SELECT max(last_published_at) AS latest FROM crates)
    WHERE CASE WHEN latest IS NOT NULL THEN true ELSE internal.no_publish_times('any release') END
),

depending AS MATERIALIZED (
    SELECT DISTINCT crate, version
    FROM dependencies
    JOIN args ON dependency = arg_name
    WHERE dependency_registry IS NOT NULL AND crate <> dependency
),

-- The last character says whether the release depends on the crate. The blank before it sorts below any rank's text.
monthly AS (
    SELECT
        crate,
        date_trunc('month', published_at)::DATE AS month,
        max(
            internal.default_rank(invalid_reason, yanked, prerelease, version_key, version)
            || CASE WHEN depending.crate IS NULL THEN ' 0' ELSE ' 1' END
        ) AS best
    FROM versions
    LEFT JOIN depending USING (crate, version)
    WHERE published_at IS NOT NULL AND crate IN (SELECT crate FROM depending)
    GROUP BY crate, month
),

states AS (
    SELECT crate, month, ends_with(max(best) OVER so_far, '1')::INTEGER AS depends
    FROM monthly
    WINDOW so_far AS (PARTITION BY crate ORDER BY month ROWS UNBOUNDED PRECEDING)
),

moves AS MATERIALIZED (
    SELECT month, depends - lag(depends, 1, 0) OVER (PARTITION BY crate ORDER BY month) AS move
    FROM states
    QUALIFY move <> 0
),

months AS (
    SELECT unnest(generate_series((SELECT min(month) FROM moves), latest, INTERVAL 1 MONTH))::DATE AS month FROM args
)

SELECT month, (sum(coalesce(sum(move), 0)) OVER (ORDER BY month))::INTEGER AS dependent_count
FROM months
LEFT JOIN moves USING (month)
GROUP BY month
ORDER BY month;
