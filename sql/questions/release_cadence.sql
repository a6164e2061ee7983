-- How often the crate releases: one row, over the releases that have a publish time. It is an error if none has.
-- Columns: `crate, release_count, first_published_at, last_published_at, median_gap_days, longest_gap_days`.
CREATE MACRO release_cadence(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name)
),

gaps AS (
    SELECT crate, published_at, epoch(published_at - lag(published_at) OVER (ORDER BY published_at)) / 86400 AS gap_days
    FROM versions
    JOIN args ON crate = arg_name
)

SELECT
    crate,
    count(published_at)::INTEGER AS release_count,
    min(published_at) AS first_published_at,
    max(published_at) AS last_published_at,
    round(median(gap_days), 1) AS median_gap_days,
    round(max(gap_days), 1) AS longest_gap_days
FROM gaps
GROUP BY crate
HAVING CASE WHEN count(published_at) > 0 THEN true ELSE internal.no_publish_times('`' || crate || '`') END;
