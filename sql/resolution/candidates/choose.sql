-- Cargo's pick for each requirement among the releases in `offered`, which has `release` and `version_key`.
-- It is the highest candidate that is no dead end. `live_count` says how many such there are, and `problem` what
-- stands in the way of the highest.
CREATE MACRO internal.choose(offered) AS TABLE
WITH ranked AS MATERIALIZED (
    SELECT release, cause, (row_number() OVER (ORDER BY version_key))::INTEGER AS rank
    FROM query_table(offered)
    LEFT JOIN internal.dead_releases USING (release)
),

best AS (
    SELECT
        requirement,
        max(rank) AS highest,
        max(CASE WHEN cause IS NULL THEN rank END) AS highest_live,
        count_if(cause IS NULL)::INTEGER AS live_count
    FROM (SELECT requirement, unnest(candidates) AS release FROM internal.matches)
    JOIN ranked USING (release)
    GROUP BY requirement
),

causes AS (
    SELECT requirement AS cause, dependency || ' ' || req || ' is needed, and ' || shortage AS explanation
    FROM internal.matches
    WHERE shortage IS NOT NULL
)

SELECT
    matches.requirement,
    matches.dependency,
    picked.release,
    coalesce(best.live_count, 0) AS live_count,
    CASE
        WHEN best.highest IS NULL THEN coalesce(matches.shortage, 'no candidate was published by then')
        WHEN best.live_count = 0 THEN 'every candidate is unresolvable: ' || causes.explanation
        ELSE 'its newest candidate is unresolvable: ' || causes.explanation
    END AS problem
FROM internal.matches
LEFT JOIN best USING (requirement)
LEFT JOIN ranked AS picked ON picked.rank = coalesce(best.highest_live, best.highest)
LEFT JOIN (SELECT rank, explanation FROM ranked JOIN causes USING (cause)) AS causes ON causes.rank = best.highest;
