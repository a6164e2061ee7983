-- How many findings were open at the end of each day with a change. An unwatched one was not fixed.
SELECT
    observed_at::DATE AS day,
    (sum(sum(if(kind = 'vulnerability', step, 0))) OVER so_far)::BIGINT AS vulnerabilities,
    (sum(sum(if(kind = 'vulnerability', 0, step))) OVER so_far)::BIGINT AS warnings,
    count(*) FILTER (step = 1) AS opened,
    count(*) FILTER (event = 'closed') AS closed,
    count(*) FILTER (event = 'unwatched') AS unwatched
FROM (SELECT observed_at, kind, event, if(event = 'opened', 1, -1) AS step FROM project_events)
GROUP BY day
WINDOW so_far AS (ORDER BY day)
ORDER BY day DESC;
