-- The releases in `lost`, and those that are lost with them: a release is lost when a dependency that it always
-- needs has only lost candidates. `lost` and the result have `rank` and `cause`.
-- Each round reads `matches`, `supply` and `firm_needs`: the internal tables of those names, or copies in memory.
CREATE MACRO internal.starve(lost, matches, supply, firm_needs) AS TABLE
WITH RECURSIVE gone(rank, cause) USING KEY (rank) AS (
    SELECT rank, min(cause) FROM query_table(lost) GROUP BY rank
    UNION
    -- The smaller side of each join stands on its right.
    SELECT firm.rank, min(starved.cause)
    FROM query_table(firm_needs) AS firm
    JOIN (
        SELECT requirement, cause
        FROM query_table(supply)
        JOIN (
            SELECT requirement, min(known.cause) AS cause, count(*) AS lost_count
            FROM query_table(matches)
            JOIN recurring.gone AS known USING (rank)
            LEFT JOIN gone AS fresh USING (rank)
            WHERE usable
            GROUP BY requirement
            HAVING count(fresh.cause) > 0
        ) USING (requirement)
        WHERE candidate_count = lost_count
    ) AS starved USING (requirement)
    ANTI JOIN recurring.gone AS known ON known.rank = firm.rank
    GROUP BY firm.rank
)

SELECT rank, cause FROM gone;
