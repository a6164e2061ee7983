-- How many of today's crates and releases had been published by the end of each month.
SELECT
    date_trunc('month', published_at)::DATE AS month,
    (sum(count(DISTINCT crate) FILTER (published_at = first_published_at)) OVER so_far)::BIGINT AS crates,
    (sum(count(*)) OVER so_far)::BIGINT AS releases
FROM versions
JOIN crates USING (crate)
WHERE published_at IS NOT NULL
GROUP BY month
WINDOW so_far AS (ORDER BY month)
ORDER BY month DESC;
