-- The releases in `lost`, and those that are lost with them: a release is lost when a dependency that it always
-- needs has only lost candidates. `lost` and the result have `rank` and `cause`.
CREATE MACRO internal.starve(lost) AS TABLE
WITH RECURSIVE
firm AS MATERIALIZED (FROM internal.firm_needs),
choices AS MATERIALIZED (SELECT requirement, rank FROM internal.matches WHERE usable),
counts AS MATERIALIZED (SELECT requirement, candidate_count FROM internal.supply),

gone(rank, cause) USING KEY (rank) AS (
    SELECT rank, min(cause)
    FROM query_table(lost)
    WHERE internal.computed((SELECT count(*) FROM firm) + (SELECT count(*) FROM choices))
    GROUP BY rank
    UNION
    -- The smaller side of each join stands on its right.
    SELECT firm.rank, min(starved.cause)
    FROM firm
    JOIN (
        SELECT requirement, cause
        FROM counts
        JOIN (
            SELECT requirement, min(known.cause) AS cause, count(*) AS lost_count
            FROM choices
            JOIN recurring.gone AS known USING (rank)
            LEFT JOIN gone AS fresh USING (rank)
            GROUP BY requirement
            HAVING count(fresh.cause) > 0
        ) USING (requirement)
        WHERE candidate_count = lost_count
    ) AS starved USING (requirement)
    ANTI JOIN recurring.gone AS known ON known.rank = firm.rank
    GROUP BY firm.rank
)

SELECT rank, cause FROM gone;
