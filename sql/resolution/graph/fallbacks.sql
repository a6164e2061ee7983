-- For each requirement, the lower packages in its pick's compatible range that satisfy it too.
-- It takes one of them when another requirement holds the range down.
CREATE MACRO internal.fallbacks(packages, declarations) AS TABLE
WITH picked AS MATERIALIZED (
    SELECT DISTINCT requirement, target FROM query_table(declarations) WHERE live_count > 1
),

candidates AS (
    SELECT requirement, target, release
    FROM internal.matches
    JOIN picked USING (requirement)
    JOIN (SELECT rank, release FROM internal.wanted_releases) USING (rank)
    WHERE usable
)

SELECT requirement, lower.package
FROM candidates
JOIN query_table(packages) AS lower USING (release)
JOIN query_table(packages) AS higher ON higher.package = target
WHERE lower.slot = higher.slot AND lower.package < higher.package;
