-- How many findings were open at the end of each day with a change. An unwatched one was not fixed. A finding also
-- closes when its package becomes `unused`, and opens when that is built again.
WITH scopes AS (
    -- A release that is locked from two sources is unused only if both are.
    SELECT
        project, crate, version, changed_at AS observed_at,
        CASE WHEN bool_and(scope = 'unused') THEN 'unused' ELSE 'built' END AS scope
    FROM (
        SELECT DISTINCT project, crate, version, unnest([valid_from, valid_to]) AS changed_at
        FROM project_packages_history
        SEMI JOIN project_events USING (project, crate, version)
    )
    JOIN project_packages_history USING (project, crate, version)
    WHERE valid_from <= changed_at AND changed_at < coalesce(valid_to, 'infinity')
    GROUP BY project, crate, version, changed_at
),

moments AS (
    SELECT
        project, crate, version, kind, advisory, observed_at,
        count(*) FILTER (event = 'opened') AS opened,
        count(*) FILTER (event = 'closed') AS closed,
        count(*) FILTER (event = 'unwatched') AS unwatched,
        any_value(scope) AS scope
    FROM (
        FROM project_events
        UNION ALL BY NAME
        FROM (SELECT DISTINCT project, crate, version, kind, advisory FROM project_events)
        JOIN scopes USING (project, crate, version)
    )
    GROUP BY ALL
),

-- Before its history begins, a package is taken to have had the first scope that is known.
judged AS (
    SELECT
        * REPLACE (coalesce(last_value(scope IGNORE NULLS) OVER so_far, arg_min(scope, observed_at) OVER ever) AS scope),
        sum(opened - closed - unwatched) OVER so_far - opened AS stayed_open
    FROM moments
    WINDOW
        ever AS (PARTITION BY project, crate, version, kind, advisory),
        so_far AS (ever ORDER BY observed_at)
),

counted AS (
    SELECT
        *,
        lag(counts, 1, counts) OVER (PARTITION BY project, crate, version, kind, advisory ORDER BY observed_at) AS did
    FROM (SELECT *, internal.can_fail(kind, advisory, scope) AS counts FROM judged)
),

steps AS (
    SELECT
        observed_at, kind,
        if(counts, opened, 0) + if(counts AND NOT did, stayed_open, 0) AS opens,
        if(did, closed, 0) + if(did AND NOT counts, stayed_open, 0) AS closes,
        if(did, unwatched, 0) AS unwatches,
        opens - closes - unwatches AS step
    FROM counted
)

SELECT
    observed_at::DATE AS day,
    (sum(sum(if(kind = 'vulnerability', step, 0))) OVER so_far)::BIGINT AS vulnerabilities,
    (sum(sum(if(kind = 'vulnerability', 0, step))) OVER so_far)::BIGINT AS warnings,
    sum(opens)::BIGINT AS opened,
    sum(closes)::BIGINT AS closed,
    sum(unwatches)::BIGINT AS unwatched
FROM steps
WHERE opens <> 0 OR closes <> 0 OR unwatches <> 0
GROUP BY day
WINDOW so_far AS (ORDER BY day)
ORDER BY day DESC;
