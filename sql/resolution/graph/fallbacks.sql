-- For each requirement, the lower packages in its pick's compatible range that satisfy it too.
-- It takes one of them when another requirement holds the range down.
CREATE MACRO internal.fallbacks(packages, declarations) AS TABLE
WITH picked AS MATERIALIZED (
    SELECT DISTINCT requirement, target FROM query_table(declarations) WHERE live_count > 1
),

candidates AS (
    SELECT requirement, target, unnest(candidates) AS release FROM internal.matches JOIN picked USING (requirement)
)

SELECT requirement, lower.package
FROM candidates
JOIN query_table(packages) AS lower USING (release)
JOIN query_table(packages) AS higher ON higher.package = target
WHERE lower.slot = higher.slot AND lower.package < higher.package;
