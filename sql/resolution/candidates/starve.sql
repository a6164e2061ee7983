-- The releases in `lost`, and those that are lost with them: a release is lost when a dependency that it always
-- needs has only lost candidates.
-- `lost` has `release` and `cause`; `choices` has `requirement`, `release` and `choice_count`.
-- Returns rows of `release` and `cause`.
CREATE MACRO internal.starve(lost, choices) AS TABLE
WITH RECURSIVE
-- Only a release that is some requirement's candidate can pass the loss on.
firm_needs AS MATERIALIZED (
    SELECT release, unnest(required) AS requirement
    FROM internal.needs
    WHERE release IN (SELECT release FROM query_table(choices))
),

gone(release, cause) USING KEY (release) AS (
    SELECT release, min(cause) FROM query_table(lost) GROUP BY release
    UNION
    SELECT firm_needs.release, min(starved.cause)
    FROM (
        SELECT choice.requirement, min(known.cause) AS cause
        FROM query_table(choices) AS choice
        JOIN recurring.gone AS known USING (release)
        LEFT JOIN gone AS fresh USING (release)
        GROUP BY choice.requirement
        HAVING count(*) = min(choice.choice_count) AND count(fresh.cause) > 0
    ) AS starved
    JOIN firm_needs USING (requirement)
    ANTI JOIN recurring.gone AS known ON known.release = firm_needs.release
    GROUP BY firm_needs.release
)

SELECT release, cause FROM gone;
