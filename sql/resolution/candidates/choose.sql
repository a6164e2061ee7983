-- Cargo's pick for each requirement among the releases in `offered`, which has `rank` and `release`.
-- It is the highest candidate that is no dead end. `live_count` says how many such there are, and `problem` what
-- stands in the way of the highest.
CREATE MACRO internal.choose(offered) AS TABLE
WITH best AS (
    SELECT
        requirement,
        max(rank) AS highest,
        max(CASE WHEN cause IS NULL THEN rank END) AS highest_live,
        (count(*) - count(cause))::INTEGER AS live_count
    FROM internal.matches
    JOIN (SELECT rank, cause FROM query_table(offered) LEFT JOIN internal.dead_releases USING (rank)) USING (rank)
    WHERE usable
    GROUP BY requirement
),

dead_ends AS (
    SELECT rank, dependency || ' ' || req || ' is needed, and ' || shortage AS explanation
    FROM internal.dead_releases
    JOIN internal.supply ON requirement = cause
    WHERE candidate_count = 0
)

SELECT
    supply.requirement,
    supply.dependency,
    picked.release,
    coalesce(best.live_count, 0) AS live_count,
    CASE
        WHEN best.highest IS NULL THEN coalesce(supply.shortage, 'no candidate was published by then')
        WHEN best.live_count = 0 THEN 'every candidate is unresolvable: ' || dead_ends.explanation
        ELSE 'its newest candidate is unresolvable: ' || dead_ends.explanation
    END AS problem
FROM internal.supply
LEFT JOIN best USING (requirement)
LEFT JOIN query_table(offered) AS picked ON picked.rank = coalesce(best.highest_live, best.highest)
LEFT JOIN dead_ends ON dead_ends.rank = best.highest;
